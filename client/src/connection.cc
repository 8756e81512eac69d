// What a Connection does unless it is overridden.

#include "tensorwire/connection.h"

#include <atomic>
#include <utility>

#include "core/status.h"
#include "core/wait_group.h"

namespace tensorwire {
namespace {

absl::Status NotOverridden(const char* method) {
  return absl::UnimplementedError(absl::StrFormat("this Connection does not override %s", method));
}

// Makes each request a call of its own.
class CallStream final : public Stream {
 public:
  CallStream(Connection& connection, StreamOptions options)
      : connection_(connection), options_(std::move(options)) {}

  ~CallStream() override { calls_.Wait(); }

  void Submit(Request request, ResultCallback done) override {
    if (stopped_) return done(absl::AbortedError("not run: an earlier request failed"));
    const std::shared_ptr<WaitGroup> unfinished = calls_.Join();
    connection_.EvaluateAsync(
        std::move(request), {.timeout = options_.timeout, .stop = options_.stop},
        [this, unfinished, done = std::move(done)](absl::StatusOr<Result> result) {
          if (!result.ok() && options_.stop_on_error) stopped_ = true;
          done(std::move(result));
        });
  }

  absl::Status Finish() override {
    calls_.Wait();
    return absl::OkStatus();
  }

 private:
  Connection& connection_;
  const StreamOptions options_;
  WaitGroup calls_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace

absl::StatusOr<Result> Connection::Evaluate(const Request& /*request*/,
                                            const CallOptions& /*options*/) {
  return NotOverridden("Evaluate");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides keep the arguments.
void Connection::EvaluateAsync(Request request, CallOptions options, ResultCallback done) {
  done(Evaluate(request, options));
}

std::unique_ptr<Stream> Connection::OpenStream(const StreamOptions& options) {
  return std::make_unique<CallStream>(*this, options);
}

absl::StatusOr<Description> Connection::Describe(const Request& /*request*/,
                                                 const CallOptions& /*options*/) {
  return NotOverridden("Describe");
}

absl::StatusOr<std::vector<OpInfo>> Connection::ListOps(const CallOptions& /*options*/) {
  return NotOverridden("ListOps");
}

absl::StatusOr<ServerInfo> Connection::GetServerInfo(const CallOptions& /*options*/) {
  return NotOverridden("GetServerInfo");
}

absl::Status Connection::CheckHealth(const CallOptions& /*options*/) {
  return NotOverridden("CheckHealth");
}

}  // namespace tensorwire
