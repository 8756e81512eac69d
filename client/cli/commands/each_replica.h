#pragma once

#include <future>
#include <string>
#include <vector>

#include "core/status.h"
#include "tensorwire/client.h"

namespace tensorwire::cli {

template <class Outcome>
struct ReplicaAnswer {
  std::string address;
  Outcome outcome;
};

// Calls a method such as &Client::GetServerInfo on each replica, side by side so that their
// timeouts do not add up. There is at least one.
template <class Outcome>
absl::StatusOr<std::vector<ReplicaAnswer<Outcome>>> AskEachReplica(
    const Client& client, Outcome (Client::*method)(const CallOptions&) const,
    CallOptions options = {}) {
  TW_ASSIGN_OR_RETURN(const std::vector<ReplicaInfo> replicas, client.ListReplicas(options));
  const auto launch = replicas.size() > 1 ? std::launch::async : std::launch::deferred;
  std::vector<std::future<Outcome>> outcomes;
  for (const ReplicaInfo& replica : replicas) {
    options.replica = replica.address;
    outcomes.push_back(std::async(launch, method, &client, options));
  }
  std::vector<ReplicaAnswer<Outcome>> answers;
  answers.reserve(replicas.size());
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    answers.push_back({replicas[i].address, outcomes[i].get()});
  }
  return answers;
}

}  // namespace tensorwire::cli
