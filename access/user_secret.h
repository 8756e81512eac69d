// The secret that tells one user of a machine from another, and the proofs made from it.

#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace tensorwire::access {

// 256 random bits, as 64 hexadecimal digits.
absl::StatusOr<std::string> RandomSecret();

// This user's secret, which is made on first use and is the same in all of the user's processes.
// It is kept in $XDG_STATE_HOME/tensorwire, by default ~/.local/state/tensorwire. Where that cannot
// be used it is in /tmp/tensorwire-UID, or else in /dev/shm/tensorwire-UID.
absl::StatusOr<std::string> UserSecret();

// The secret in the first of `folders` that has one or can be given one. A folder or file is passed
// over if it is a link, is another user's, or is open to other users.
absl::StatusOr<std::string> SecretInFirstOf(std::span<const std::filesystem::path> folders);

// The values of `tensorwire-owner` and `tensorwire-maker`. Neither reveals the secret or the other,
// and a proof is good for one server, so what a server is sent gives no power over another.
std::string OwnerProof(std::string_view user_secret, std::string_view instance_id);
std::string MakerSecret(std::string_view user_secret);

}  // namespace tensorwire::access
