#include "client/src/grpc_connection.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include <absl/strings/ascii.h>

#include "client/src/destinations.h"
#include "client/src/evaluate.h"
#include "client/src/exchange.h"
#include "client/src/grpc_stream.h"
#include "client/src/listing.h"
#include "client/src/methods.h"
#include "client/src/replicas.h"
#include "client/src/resident_messages.h"
#include "client/src/routed_stream.h"
#include "client/src/transfer.h"
#include "core/status.h"
#include "core/wait_group.h"

namespace tensorwire::client {
namespace {

// Protobuf would refuse, with a line on standard error, a string that is not UTF-8.
absl::Status CheckHandle(const std::string& handle) {
  if (std::ranges::all_of(handle, absl::ascii_isprint)) return absl::OkStatus();
  return WithReason(
      Reason::kNotFound,
      absl::NotFoundError("no such tensor: a handle has printable ASCII characters only"));
}

Task<absl::StatusOr<RemoteTensor>> AttachOn(Replica& replica, const std::string& handle,
                                            const Scope& scope) {
  const grpc::ByteBuffer request = EncodeRenew({&handle, 1});
  TW_CO_ASSIGN_OR_RETURN(
      grpc::ByteBuffer message,
      co_await replica.transport.Call(methods::kRenew, request, Traffic::kCalls, scope));
  TW_CO_ASSIGN_OR_RETURN(const TensorInfo info, DecodeRenew(message));
  co_return replica.Hold(info, Ownership::kBorrowed);
}

Task<absl::StatusOr<grpc::ByteBuffer>> ReleaseOn(Replica& replica, const std::string& handle,
                                                 const CallOptions& options, const Scope& scope) {
  TW_CO_ASSIGN_OR_RETURN(const std::string proof, co_await OwnerProofFor(replica, options, scope));
  const Method method = methods::kRelease.AsOwner(proof);
  const grpc::ByteBuffer request = EncodeRelease({&handle, 1});
  co_return co_await replica.transport.Call(method, request, Traffic::kCalls, scope);
}

// Never false: that is an error.
Task<absl::StatusOr<bool>> CheckServing(Replica& replica, const Scope& scope) {
  const grpc::ByteBuffer request = EmptyMessage();
  TW_CO_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                         co_await replica.transport.Call(methods::kCheckHealth, request,
                                                         Traffic::kCalls, scope, Repeat::kNever));
  TW_CO_ASSIGN_OR_RETURN(const bool serving, DecodeHealth(message));
  if (!serving) co_return absl::UnavailableError("the server is not serving");
  co_return true;
}

Task<absl::StatusOr<bool>> CheckAnyServing(Replicas& replicas, const Scope& scope) {
  TW_CO_ASSIGN_OR_RETURN(const auto roster, co_await replicas.AwaitRoster(scope));
  const auto check = [](Replica& replica, const Scope& there) -> Task<absl::Status> {
    const absl::StatusOr<bool> serving = co_await CheckServing(replica, there);
    co_return serving.status();
  };
  Task<absl::Status> asking = replicas.AskAll(roster->listed(), 1, check, scope);
  const absl::Status status = co_await asking;
  if (status.ok()) co_return true;
  if (roster->listed_count == 1) co_return status;
  co_return Within(absl::StrFormat("none of the %d replicas is serving", roster->listed_count),
                   status);
}

class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const std::string& server, const ClientOptions& options)
      : replicas_(server, options) {}

  ~GrpcConnection() override { async_calls_.Wait(); }

  bool OwnsThisThread() { return replicas_.workers().OwnThisThread(); }

  absl::StatusOr<Result> Evaluate(const Request& request, const CallOptions& options) override {
    // A small request on resident tensors may keep a GPU busy for a millisecond or two.
    const int patience = InvolvesResident(request) ? 8 : 1;
    return Block<Result>(
        options,
        [&](const Scope& scope) { return client::Evaluate(replicas_, request, options, scope); },
        patience);
  }

  void EvaluateAsync(Request request, CallOptions options, ResultCallback done) override {
    RunAsync(std::move(request), std::move(options), std::move(done), async_calls_.Join());
  }

  std::unique_ptr<Stream> OpenStream(const StreamOptions& options) override {
    // The default stream passes on each request to Evaluate, which gives the error.
    if (!replicas_.status().ok()) return Connection::OpenStream(options);
    if (replicas_.only() == nullptr) return OpenRoutedStream(replicas_, options);
    return OpenGrpcStream(*replicas_.only(), options, DeadlineAfter(options.timeout));
  }

  absl::StatusOr<RemoteTensor> Put(const TensorView& tensor, const CallOptions& options) override {
    return Block<RemoteTensor>(options, [&](const Scope& scope) {
      return client::Put(replicas_, tensor, options, scope);
    });
  }

  absl::StatusOr<RemoteTensor> Allocate(const TensorType& type,
                                        const CallOptions& options) override {
    return BlockOn<RemoteTensor>(WishFor(options, Wish::Kind::kNewTensor), options,
                                 [&](Replica& replica, const Scope& scope) {
                                   return client::Allocate(replica, type, scope);
                                 });
  }

  absl::Status GetInto(const RemoteTensor& tensor, const Destination& out,
                       const CallOptions& options) override {
    const auto get = [&](const Scope& scope) {
      return client::GetInto(replicas_, tensor, out, options, scope);
    };
    return Block<Result>(options, get).status();
  }

  absl::StatusOr<RemoteTensor> Attach(const std::string& handle,
                                      const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckHandle(handle));
    return BlockOn<RemoteTensor>(
        WishFor(handle, options), options,
        [&](Replica& replica, const Scope& scope) { return AttachOn(replica, handle, scope); });
  }

  absl::Status Detach(const RemoteTensor& tensor, std::chrono::milliseconds ttl,
                      const CallOptions& options) override {
    if (ttl.count() <= 0) return InvalidArgument("a ttl must be positive, not %d ms", ttl.count());
    TW_RETURN_IF_ERROR(Ask(WishFor(tensor.handle(), options), methods::kRenew, options,
                           EncodeRenew({&tensor.handle(), 1}, ttl))
                           .status());
    if (tensor.lease() != nullptr) tensor.lease()->Disown(ttl);
    return absl::OkStatus();
  }

  absl::Status Release(const std::string& handle, const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckHandle(handle));
    const auto release = [&](Replica& replica, const Scope& scope) {
      return ReleaseOn(replica, handle, options, scope);
    };
    return BlockOn<grpc::ByteBuffer>(WishFor(handle, options), options, release).status();
  }

  absl::StatusOr<std::vector<TensorInfo>> ListTensors(const CallOptions& options) override {
    using Tensors = std::vector<TensorInfo>;
    const Wish wish = WishFor(options);
    const auto list = [&](Replica& replica, const Scope& scope) {
      return ListTensorsOn(replica, options, scope);
    };
    if (wish.IsForOneReplica()) return BlockOn<Tensors>(wish, options, list);
    return Block<Tensors>(
        options, [&](const Scope& scope) { return ListAllTensors(replicas_, options, scope); });
  }

  absl::StatusOr<Description> Describe(const Request& request,
                                       const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckRequest(request));
    TW_ASSIGN_OR_RETURN(DescribeResponse response,
                        BlockOn<DescribeResponse>(WishFor(request, options).ForQuestion(), options,
                                                  [&](Replica& replica, const Scope& scope) {
                                                    return client::Describe(replica.transport,
                                                                            request, scope);
                                                  }));
    return std::move(response.description);
  }

  absl::StatusOr<std::vector<OpInfo>> ListOps(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kListOps, options));
    return DecodeListOps(message);
  }

  absl::StatusOr<std::vector<FunctionInfo>> ListFunctions(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kListOps, options));
    return DecodeFunctions(message);
  }

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kGetServerInfo, options));
    return DecodeServerInfo(message);
  }

  absl::Status CheckHealth(const CallOptions& options) override {
    const Wish wish = WishFor(options);
    if (wish.IsForOneReplica()) return BlockOn<bool>(wish, options, &CheckServing).status();
    const auto check = [&](const Scope& scope) { return CheckAnyServing(replicas_, scope); };
    return Block<bool>(options, check).status();
  }

  absl::StatusOr<std::vector<ReplicaInfo>> ListReplicas(const CallOptions& options) override {
    TW_RETURN_IF_ERROR(replicas_.status());
    std::shared_ptr<const Replicas::Roster> roster = replicas_.ReadyRoster();
    if (roster == nullptr) {
      const auto await = [&](const Scope& scope) { return replicas_.AwaitRoster(scope); };
      TW_ASSIGN_OR_RETURN(roster, Block<decltype(roster)>(options, await));
    }
    std::vector<ReplicaInfo> replicas;
    for (const std::shared_ptr<Replica>& replica : roster->all) {
      const bool listed = replicas.size() < roster->listed_count;
      replicas.push_back({replica->address(), listed, replica->evaluated});
    }
    for (const Unreached& name : roster->unresolved) replicas.push_back({name.address});
    return replicas;
  }

 private:
  Clock::time_point DeadlineOf(const CallOptions& options) const {
    const bool limited = options.timeout || options.deadline;
    const Clock::time_point timed_out =
        DeadlineAfter(limited ? options.timeout : replicas_.options().timeout);
    return std::min(timed_out, options.deadline.value_or(timed_out));
  }

  // Runs a task on a queue that the calling thread polls, so a small call changes threads nowhere.
  // The thread may spin for `patience` times the usual.
  template <class T>
  absl::StatusOr<T> Block(const CallOptions& options,
                          absl::FunctionRef<Task<absl::StatusOr<T>>(const Scope&)> begin,
                          int patience = 1) {
    TW_RETURN_IF_ERROR(replicas_.status());
    if (OwnsThisThread()) {
      return absl::FailedPreconditionError(
          "a blocking call from a callback would stall the client's other calls; use "
          "EvaluateAsync");
    }
    grpc::CompletionQueue queue;
    const Scope scope{&queue, DeadlineOf(options), options.stop};
    const auto start = std::chrono::steady_clock::now();
    std::optional<absl::StatusOr<T>> result;
    Start(begin(scope), [&](absl::StatusOr<T> value) {
      result.emplace(std::move(value));
      queue.Shutdown();
    });
    // Spinning is wasted on a distant server, and would take cores from other callers.
    const std::chrono::microseconds spin = patience * replicas_.options().spin;
    const bool alone = ++blocked_callers_ == 1;
    const bool spins = alone && last_call_took_.load() < 2 * spin;
    if (spins) replicas_.workers().StandAside(spin);
    wire::Poll(queue, spins ? spin : spin.zero());
    --blocked_callers_;
    last_call_took_ = std::chrono::steady_clock::now() - start;
    return *std::move(result);
  }

  template <class T, class Call>
  absl::StatusOr<T> BlockOn(const Wish& wish, const CallOptions& options, Call call) {
    return Block<T>(options, [&](const Scope& scope) { return replicas_.Run(wish, scope, call); });
  }

  absl::StatusOr<grpc::ByteBuffer> Ask(const Wish& wish, const Method& method,
                                       const CallOptions& options,
                                       const grpc::ByteBuffer& request) {
    return BlockOn<grpc::ByteBuffer>(wish, options, [&](Replica& replica, const Scope& scope) {
      return replica.transport.Call(method, request, Traffic::kCalls, scope);
    });
  }

  absl::StatusOr<grpc::ByteBuffer> Ask(const Method& method, const CallOptions& options) {
    return Ask(WishFor(options).ForQuestion(), method, options, EmptyMessage());
  }

  Detached RunAsync(Request request, CallOptions options, ResultCallback done,
                    WaitGroup::Member /*unfinished*/) {
    const Scope scope{&replicas_.workers().queue(), DeadlineOf(options), options.stop};
    absl::StatusOr<Result> result;
    if (replicas_.status().ok()) {
      result = co_await client::Evaluate(replicas_, request, options, scope);
    } else {
      result = replicas_.status();
    }
    // A callback that starts the next call must not nest without end when calls fail at once.
    if (!result.ok()) {
      wire::MoveTo pool(*scope.queue);
      co_await pool;
    }
    done(std::move(result));
  }

  Replicas replicas_;
  WaitGroup async_calls_;
  std::atomic<int> blocked_callers_ = 0;
  std::atomic<std::chrono::nanoseconds> last_call_took_ = std::chrono::nanoseconds::max();
};

}  // namespace

std::shared_ptr<Connection> NewGrpcConnection(const std::string& server,
                                              const ClientOptions& options) {
  // A callback may hold the last copy of its client, and a thread cannot wait for its own end.
  const auto destroy = [](GrpcConnection* connection) {
    if (connection->OwnsThisThread()) {
      std::thread([connection] { delete connection; }).detach();
    } else {
      delete connection;
    }
  };
  return {new GrpcConnection(server, options), destroy};
}

}  // namespace tensorwire::client
