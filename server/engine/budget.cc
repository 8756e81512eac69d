#include "server/engine/budget.h"

#include "core/memory.h"
#include "core/overload.h"
#include "core/status.h"

namespace tensorwire::engine {

absl::StatusOr<Budget::Share> Budget::Take(std::size_t bytes, Use use, const CallContext& context) {
  const auto check = [&](const Account& account, std::size_t limit, const char* name) {
    if (bytes <= limit && account.used <= limit - bytes) return absl::OkStatus();
    const std::string message = absl::StrFormat(
        "the call needs %s on the backend, where %s of the limit of %s (%s) is in use",
        FormatBytes(bytes), FormatBytes(account.used), FormatBytes(limit), name);
    const bool fits_later = bytes <= limit && account.used - account.scratch <= limit - bytes;
    return fits_later ? Overloaded(message) : absl::ResourceExhaustedError(message);
  };
  const std::lock_guard lock(mutex_);
  Account& own = callers_[context.caller];
  if (context.memory_quota) {
    TW_RETURN_IF_ERROR(check(own, *context.memory_quota, "the token's quota"));
  }
  TW_RETURN_IF_ERROR(check(total_, limit_, "--memory-limit"));
  for (Account* account : {&own, &total_}) {
    account->used += bytes;
    if (use == Use::kScratch) account->scratch += bytes;
  }
  return Share(this, Refund{&own, bytes, use});
}

void Budget::Refund::operator()(Budget* budget) const {
  const std::lock_guard lock(budget->mutex_);
  for (Account* each : {account, &budget->total_}) {
    each->used -= bytes;
    if (use == Use::kScratch) each->scratch -= bytes;
  }
}

std::size_t Budget::used() const {
  const std::lock_guard lock(mutex_);
  return total_.used;
}

std::size_t Budget::UsedBy(const std::string& caller) const {
  const std::lock_guard lock(mutex_);
  const auto account = callers_.find(caller);
  return account != callers_.end() ? account->second.used : 0;
}

}  // namespace tensorwire::engine
