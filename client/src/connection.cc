// What a Connection does unless it is overridden.

#include "tensorwire/connection.h"

#include <atomic>
#include <utility>

#include "core/status.h"

namespace tensorwire {
namespace {

absl::Status NotOverridden(const char* method) {
  return absl::UnimplementedError(absl::StrFormat("this Connection does not override %s", method));
}

class ImmediateStream final : public Stream {
 public:
  ImmediateStream(Connection& connection, StreamOptions options)
      : connection_(connection), options_(std::move(options)) {}

  void Submit(Request request, ResultCallback done) override {
    if (stopped_) return done(absl::AbortedError("not run: an earlier request failed"));
    absl::StatusOr<Result> result =
        connection_.Evaluate(request, {.timeout = options_.timeout, .stop = options_.stop});
    if (!result.ok() && options_.stop_on_error) stopped_ = true;
    done(std::move(result));
  }

  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  Connection& connection_;
  const StreamOptions options_;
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
  return std::make_unique<ImmediateStream>(*this, options);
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
