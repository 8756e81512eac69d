// The keys of a call's metadata. service.proto describes their values.

#pragma once

namespace tensorwire {

// Of a request.
inline constexpr char kMessageBytesKey[] = "tensorwire-message-bytes";
inline constexpr char kMakerKey[] = "tensorwire-maker";
inline constexpr char kOwnerKey[] = "tensorwire-owner";

// Of a failed call's trailers.
inline constexpr char kReasonKey[] = "tensorwire-reason";
inline constexpr char kRetryHintKey[] = "grpc-retry-pushback-ms";

// Of both.
inline constexpr char kRequestIdKey[] = "x-request-id";

}  // namespace tensorwire
