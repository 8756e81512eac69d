#include "server/rpc/services/handles.h"

#include <chrono>

#include "core/status.h"
#include "core/wire/convert.h"

namespace tensorwire::rpc {

absl::StatusOr<engine::Lease> ReadLease(std::int64_t ttl_millis, bool held) {
  if (ttl_millis < 0 || ttl_millis > engine::kMaxTtl.count()) {
    return InvalidArgument("a ttl of %d ms is not from 0 to the limit of %d days", ttl_millis,
                           engine::kMaxTtl / std::chrono::days(1));
  }
  return engine::Lease{ttl_millis == 0 ? engine::kDefaultTtl : engine::Ttl(ttl_millis), held};
}

void ToProto(const engine::TensorListing& listing, v1::ResidentTensor& proto) {
  proto.set_handle(listing.handle);
  wire::ToProto(listing.type, proto);
  proto.set_ttl_millis(listing.lease.ttl.count());
  proto.set_held(listing.lease.held);
  proto.set_expires_in_millis(listing.expires_in.count());
}

absl::Status CheckCallerStillWaits(const engine::CallContext& context) {
  const absl::StatusCode code = context.CheckActive().code();
  return {code, "the call ended before its tensors were ready, so they were freed"};
}

}  // namespace tensorwire::rpc
