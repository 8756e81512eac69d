#include "client/cli/commands/replica_commands.h"

#include <iostream>
#include <set>
#include <utility>
#include <vector>

#include "client/cli/commands/each_replica.h"
#include "client/cli/commands/report.h"
#include "client/cli/common/printable.h"

namespace tensorwire::cli {
namespace {

void SayLeftOut(const std::string& address, const absl::Status& why) {
  std::cerr << absl::StrFormat("tensorwire: leaving out %s: %s\n", Printable(address),
                               Printable(std::string(why.message())));
}

struct Inventory {
  std::vector<TensorInfo> tensors;
  absl::Status completeness;
};

absl::StatusOr<Inventory> TakeInventory(const Client& client, bool as_owner) {
  Inventory inventory;
  const auto leave_out = [&](const std::string& address, const absl::Status& why) {
    SayLeftOut(address, why);
    inventory.completeness = absl::UnavailableError("the list of tensors is partial");
  };
  TW_ASSIGN_OR_RETURN(inventory.tensors,
                      client.ListTensors({.as_owner = as_owner, .on_left_out = leave_out}));
  return inventory;
}

}  // namespace

absl::Status RunLs(const Client& client, bool as_owner, Style style) {
  TW_ASSIGN_OR_RETURN(const Inventory inventory, TakeInventory(client, as_owner));
  const std::vector<TensorInfo>& tensors = inventory.tensors;
  if (style == Style::kQuiet) {
    for (const TensorInfo& tensor : tensors) std::cout << Printable(tensor.handle) << '\n';
  } else {
    std::cout << (style == Style::kJson ? TensorsJson(tensors) : TensorsText(tensors));
  }
  return inventory.completeness;
}

absl::Status RemoveAll(const Client& client) {
  TW_ASSIGN_OR_RETURN(const Inventory inventory, TakeInventory(client, /*as_owner=*/true));
  for (const TensorInfo& tensor : inventory.tensors) {
    const absl::Status status = client.Release(tensor.handle, {.as_owner = true});
    if (!absl::IsNotFound(status)) TW_RETURN_IF_ERROR(status);
  }
  return inventory.completeness;
}

absl::Status RunInfo(const Client& client, const std::string& server, Style style) {
  TW_ASSIGN_OR_RETURN(auto answers, AskEachReplica(client, &Client::GetServerInfo));
  if (answers.size() == 1) {
    TW_RETURN_IF_ERROR(answers.front().outcome.status());
    answers.front().address = server;
  }
  std::vector<ReplicaAnswer<ServerInfo>> servers;
  std::vector<std::string> unanswered;
  std::set<std::string> seen;  // One server may be behind two addresses.
  for (const auto& [address, info] : answers) {
    if (!info.ok()) {
      SayLeftOut(address, info.status());
      unanswered.push_back(address);
    } else if (seen.insert(info->instance_id).second) {
      servers.push_back({address, *info});
    }
  }
  if (servers.empty()) return absl::UnavailableError("no replica answered");
  if (style == Style::kJson) {
    std::cout << InfoJson(servers, unanswered);
    return absl::OkStatus();
  }
  const char* gap = "";
  for (const auto& [address, info] : servers) {
    std::cout << std::exchange(gap, "\n") << InfoText(address, info);
  }
  return absl::OkStatus();
}

absl::Status RunHealth(const Client& client, bool needs_all) {
  TW_ASSIGN_OR_RETURN(const auto answers, AskEachReplica(client, &Client::CheckHealth));
  if (answers.size() == 1) {
    if (answers.front().outcome.ok()) std::cout << "serving\n";
    return answers.front().outcome;
  }
  std::size_t serving = 0;
  for (const auto& [address, health] : answers) {
    serving += health.ok() ? 1 : 0;
    std::cout << Printable(address) << ": "
              << (health.ok() ? "serving" : Printable(std::string(health.message()))) << '\n';
  }
  if (serving >= (needs_all ? answers.size() : 1)) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrFormat("%d of the %d replicas are serving", serving, answers.size()));
}

}  // namespace tensorwire::cli
