#include "client/src/resident/listing.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "access/user_secret.h"
#include "client/src/messages/resident_messages.h"
#include "client/src/transport/methods.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

using TensorList = absl::StatusOr<std::vector<TensorInfo>>;

// A name's IPv4 and IPv6 addresses are those of the same servers, which often listen on only one
// family. So nothing is missing if every address of the name's other family has answered.
bool AnsweredInOtherFamily(const Endpoint& silent, SomeReplicas replicas,
                           std::span<const TensorList> lists) {
  bool has_other_family = false;
  for (std::size_t i = 0; i < replicas.size() && !silent.name.empty(); ++i) {
    const Endpoint& other = replicas[i]->transport.endpoint();
    const bool same_family = other.address.starts_with('[') == silent.address.starts_with('[');
    if (other.name != silent.name || same_family) continue;
    if (!lists[i].ok()) return false;
    has_other_family = true;
  }
  return has_other_family;
}

// A replica that has left DNS and does not answer has gone, and its tensors with it.
std::vector<UnresolvedName> LeftOut(const Replicas::Membership& members,
                                    std::span<const TensorList> lists) {
  std::vector<UnresolvedName> left_out = members.unresolved;
  for (std::size_t i = 0; i < members.listed_count; ++i) {
    const Endpoint& endpoint = members.all[i]->transport.endpoint();
    if (lists[i].ok() || AnsweredInOtherFamily(endpoint, members.listed(), lists)) continue;
    left_out.push_back({endpoint.address, lists[i].status()});
  }
  return left_out;
}

std::vector<TensorInfo> MergeLists(std::span<TensorList> lists) {
  std::vector<TensorInfo> tensors;
  std::set<std::string> seen;  // One server may be behind two addresses.
  for (TensorList& list : lists) {
    if (!list.ok()) continue;
    for (TensorInfo& tensor : *list) {
      if (seen.insert(tensor.handle).second) tensors.push_back(std::move(tensor));
    }
  }
  return tensors;
}

}  // namespace

Task<absl::StatusOr<std::string>> OwnerProofFor(Replica& replica, const CallOptions& options,
                                                const CallContext& context) {
  if (!options.as_owner) co_return std::string();
  const Transport& transport = replica.transport;
  TW_CO_RETURN_IF_ERROR(
      CheckLinkIsPrivate(transport.endpoint(), transport.options(), "the owner's proof"));
  TW_CO_ASSIGN_OR_RETURN(const std::string secret, access::UserSecret());
  TW_CO_ASSIGN_OR_RETURN(const std::string instance, co_await replica.Identify(context));
  co_return access::OwnerProof(secret, instance);
}

Task<TensorList> ListTensorsOn(Replica& replica, const CallOptions& options,
                               const CallContext& context) {
  TW_CO_ASSIGN_OR_RETURN(const std::string proof,
                         co_await OwnerProofFor(replica, options, context));
  const Method method = methods::kListTensors.AsOwner(proof);
  std::vector<TensorInfo> tensors;
  std::string token;
  do {
    const grpc::ByteBuffer request = EncodeListTensors(token);
    TW_CO_ASSIGN_OR_RETURN(
        grpc::ByteBuffer message,
        co_await replica.transport.Call(method, request, Traffic::kCalls, context));
    TW_CO_ASSIGN_OR_RETURN(token, DecodeListTensors(message, tensors));
  } while (!token.empty());
  co_return tensors;
}

Task<TensorList> ListAllTensors(Replicas& replicas, const CallOptions& options,
                                const CallContext& context) {
  TW_CO_ASSIGN_OR_RETURN(const auto members, co_await replicas.AwaitMembership(context));
  std::vector<TensorList> lists(members->all.size());
  const auto list = [&](Replica& replica, const CallContext& there) -> Task<absl::Status> {
    const auto index =
        std::ranges::find(members->all, replica.shared_from_this()) - members->all.begin();
    lists[index] = co_await ListTensorsOn(replica, options, there);
    co_return lists[index].status();
  };
  Task<absl::Status> asking = replicas.AskAll(members->all, lists.size(), list, context);
  const absl::Status asked = co_await asking;
  if (!asked.ok()) co_return lists.size() == 1 ? asked : Within("no replica answered", asked);
  for (const UnresolvedName& each : LeftOut(*members, lists)) {
    if (!options.on_left_out) {
      co_return Within("the list would lack the tensors of " + each.address, each.failure);
    }
    options.on_left_out(each.address, each.failure);
  }
  co_return MergeLists(lists);
}

}  // namespace tensorwire::client
