// What `tensorwire ops`, `info` and `ls` print. Each text ends with a newline.

#pragma once

#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "tensorwire/remote_tensor.h"
#include "tensorwire/server_info.h"

namespace tensorwire::cli {

// By name or alias. NOT_FOUND lists the names that there are.
absl::StatusOr<OpInfo> FindOp(std::span<const OpInfo> ops, const std::string& name);

// The catalogue in brief, and one op with a line for each dtype.
std::string OpsText(std::span<const OpInfo> ops);
std::string OpText(const OpInfo& op);

std::string OpsMarkdown(std::span<const OpInfo> ops);

// An array of objects, and one such object.
std::string OpsJson(std::span<const OpInfo> ops);
std::string OpJson(const OpInfo& op);

// `address` is where `info` came from.
std::string InfoText(const std::string& address, const ServerInfo& info);
std::string InfoJson(const std::string& address, const ServerInfo& info);

// A line for each tensor, under a heading if there are any.
std::string TensorsText(std::span<const TensorInfo> tensors);
std::string TensorsJson(std::span<const TensorInfo> tensors);

}  // namespace tensorwire::cli
