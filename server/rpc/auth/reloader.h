#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <absl/status/statusor.h>

#include "core/mutex.h"
#include "core/status.h"
#include "server/log.h"

namespace tensorwire::rpc {

// A value made from files, which follows them. It compares their contents, so it does not matter
// how they are replaced. Thread-safe, once started.
template <class Contents, class Value>
class Reloader {
 public:
  using Read = std::function<absl::StatusOr<Contents>()>;
  using Parse = std::function<absl::StatusOr<Value>(const Contents&)>;
  // What is to remain of the last value while the files are bad. Unreadable ones count as empty.
  using Salvage = std::function<Value(const Value& last, const Contents&)>;

  // `what` is for the log, such as "tokens". Without `salvage`, the last good value stays whole.
  absl::Status Start(std::string what, Read read, Parse parse, Salvage salvage = {}) {
    what_ = std::move(what);
    read_ = std::move(read);
    parse_ = std::move(parse);
    salvage_ = std::move(salvage);
    tried_ = read_();
    TW_RETURN_IF_ERROR(Load());
    thread_ = std::jthread(std::bind_front(&Reloader::Follow, this));
    return absl::OkStatus();
  }

  std::shared_ptr<const Value> Get() const {
    const MutexLock lock(mutex_);
    return value_;
  }

 private:
  absl::Status Load() {
    TW_RETURN_IF_ERROR(tried_.status());
    TW_ASSIGN_OR_RETURN(Value value, parse_(*tried_));
    last_good_ = std::make_shared<const Value>(std::move(value));
    Set(last_good_);
    return absl::OkStatus();
  }

  void Set(std::shared_ptr<const Value> value) {
    const MutexLock lock(mutex_);
    value_.swap(value);
  }

  // Reloads only when two reads in a row agree, because a half-written file may be valid by itself.
  void Follow(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kPeriod{500};
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any stopped;
    absl::StatusOr<Contents> seen = tried_;
    while (!stopped.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
      const absl::StatusOr<Contents> before = std::exchange(seen, read_());
      if (seen != before || seen == tried_) continue;
      tried_ = seen;
      if (const absl::Status status = Load(); status.ok()) {
        server::Log(server::LogLevel::kInfo, "reloaded the " + what_);
      } else if (salvage_) {
        Set(std::make_shared<const Value>(salvage_(*last_good_, tried_.value_or(Contents()))));
        server::Log(server::LogLevel::kWarning,
                    absl::StrFormat("keeping only those of the %s that are still in the file: %s",
                                    what_, status.message()));
      } else {
        server::Log(server::LogLevel::kWarning,
                    absl::StrFormat("keeping the last good %s: %s", what_, status.message()));
      }
    }
  }

  std::string what_;
  Read read_;
  Parse parse_;
  Salvage salvage_;
  absl::StatusOr<Contents> tried_;
  std::shared_ptr<const Value> last_good_;
  mutable Mutex mutex_;
  std::shared_ptr<const Value> value_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace tensorwire::rpc
