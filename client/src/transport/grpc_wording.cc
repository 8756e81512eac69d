#include "client/src/transport/grpc_wording.h"

#include <algorithm>
#include <initializer_list>

#include <absl/strings/match.h>

namespace tensorwire::client {
namespace {

bool SaysAnyOf(const absl::Status& failure, std::initializer_list<const char*> phrases) {
  return std::ranges::any_of(
      phrases, [&](const char* phrase) { return absl::StrContains(failure.message(), phrase); });
}

}  // namespace

bool IsPastGrpcMessageLimit(const absl::Status& failure) {
  return SaysAnyOf(failure, {"larger than max"});
}

ConnectFailure ConnectFailureOf(const absl::Status& failure) {
  using enum ConnectFailure;
  if (!SaysAnyOf(failure, {"failed to connect"})) return kOther;
  if (SaysAnyOf(failure, {"not in peer certificate", "Hostname Verification"})) return kWrongName;
  if (SaysAnyOf(failure, {"wrong version number", "WRONG_VERSION_NUMBER"})) return kNotTls;
  if (SaysAnyOf(failure, {"certificate verify failed", "CERTIFICATE_VERIFY_FAILED"})) {
    return kUntrusted;
  }
  if (SaysAnyOf(failure, {"andshake failed", "andshake read failed"})) return kHandshakeFailed;
  const bool hung_up = SaysAnyOf(
      failure, {"Socket closed", "reset by peer", "Broken pipe", "End of TCP stream", "alert"});
  return hung_up ? kHungUp : kOther;
}

}  // namespace tensorwire::client
