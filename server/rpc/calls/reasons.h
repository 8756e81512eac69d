#pragma once

#include <absl/status/status.h>
#include <tensorwire/reason.h>

namespace tensorwire::rpc {

// What a caller is told of a failure: the reason that the status has, or else the most general one
// of its code.
inline Reason ReasonToReport(const absl::Status& failure) {
  if (const std::optional<Reason> reason = ReasonOf(failure)) return *reason;
  switch (failure.code()) {
    case absl::StatusCode::kInvalidArgument:
      return Reason::kInvalidRequest;
    case absl::StatusCode::kResourceExhausted:
      return Reason::kLimitExceeded;
    case absl::StatusCode::kNotFound:
      return Reason::kNotFound;
    case absl::StatusCode::kUnauthenticated:
      return Reason::kTokenRefused;
    case absl::StatusCode::kPermissionDenied:
      return Reason::kNotOwner;
    case absl::StatusCode::kUnavailable:
      return Reason::kDeviceLost;
    case absl::StatusCode::kAborted:
      return Reason::kEarlierRequestFailed;
    case absl::StatusCode::kUnimplemented:
      return Reason::kUnsupported;
    case absl::StatusCode::kDeadlineExceeded:
      return Reason::kDeadlinePassed;
    case absl::StatusCode::kCancelled:
      return Reason::kCancelled;
    default:
      return Reason::kInternal;
  }
}

}  // namespace tensorwire::rpc
