// What `tensorwire info` and `ls` print. Each text ends with a newline.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/cli/commands/each_replica.h"
#include "tensorwire/remote_tensor.h"
#include "tensorwire/server_info.h"

namespace tensorwire::cli {

// `address` is where `info` came from.
std::string InfoText(const std::string& address, const ServerInfo& info);
// The object of the first server, with those of all of them as its "replicas", and the addresses
// that gave none as "unanswered".
std::string InfoJson(std::span<const ReplicaAnswer<ServerInfo>> servers,
                     const std::vector<std::string>& unanswered);

// A line for each tensor, under a heading if there are any.
std::string TensorsText(std::span<const TensorInfo> tensors);
std::string TensorsJson(std::span<const TensorInfo> tensors);

}  // namespace tensorwire::cli
