#include "client/src/grpc_connection.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "client/src/destinations.h"
#include "client/src/evaluate.h"
#include "client/src/exchange.h"
#include "client/src/grpc_stream.h"
#include "client/src/methods.h"
#include "client/src/transport.h"
#include "core/status.h"
#include "core/wait_group.h"

namespace tensorwire::client {
namespace {

class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const std::string& server, const ClientOptions& options)
      : transport_(server, options) {}

  ~GrpcConnection() override { async_calls_.Wait(); }

  bool OwnsThisThread() const { return transport_.OwnsThisThread(); }

  absl::StatusOr<Result> Evaluate(const Request& request, const CallOptions& options) override {
    return Block<Result>(options, [&](const Scope& scope) {
      return client::Evaluate(transport_, request, options, scope);
    });
  }

  void EvaluateAsync(Request request, CallOptions options, ResultCallback done) override {
    RunAsync(std::move(request), std::move(options), std::move(done), async_calls_.Join());
  }

  std::unique_ptr<Stream> OpenStream(const StreamOptions& options) override {
    // The default stream passes on each request to Evaluate, which gives the error.
    if (!transport_.status().ok()) return Connection::OpenStream(options);
    return OpenGrpcStream(transport_, options);
  }

  absl::StatusOr<Description> Describe(const Request& request,
                                       const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckRequest(request));
    TW_ASSIGN_OR_RETURN(DescribeResponse response,
                        Block<DescribeResponse>(options, [&](const Scope& scope) {
                          return client::Describe(transport_, request, scope);
                        }));
    return std::move(response.description);
  }

  absl::StatusOr<std::vector<OpInfo>> ListOps(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                        Ask(&Transport::Call, methods::kListOps, options));
    return DecodeListOps(message);
  }

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                        Ask(&Transport::Call, methods::kGetServerInfo, options));
    return DecodeServerInfo(message);
  }

  absl::Status CheckHealth(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                        Ask(&Transport::CallOnce, methods::kCheckHealth, options));
    TW_ASSIGN_OR_RETURN(const bool serving, DecodeHealth(message));
    return serving ? absl::OkStatus() : absl::UnavailableError("the server is not serving");
  }

 private:
  Scope ScopeOf(const CallOptions& options, grpc::CompletionQueue& queue) const {
    const bool limited = options.timeout || options.deadline;
    const Clock::time_point timed_out =
        DeadlineAfter(limited ? options.timeout : transport_.options().timeout);
    return {&queue, std::min(timed_out, options.deadline.value_or(timed_out)), options.stop};
  }

  // Runs a task on a queue that the calling thread polls, so a small call changes threads nowhere.
  template <class T>
  absl::StatusOr<T> Block(const CallOptions& options,
                          absl::FunctionRef<Task<absl::StatusOr<T>>(const Scope&)> begin) {
    TW_RETURN_IF_ERROR(transport_.status());
    if (OwnsThisThread()) {
      return absl::FailedPreconditionError(
          "a blocking call from a callback would stall the client's other calls; use "
          "EvaluateAsync");
    }
    grpc::CompletionQueue queue;
    const Scope scope = ScopeOf(options, queue);
    const auto start = std::chrono::steady_clock::now();
    std::optional<absl::StatusOr<T>> result;
    Start(begin(scope), [&](absl::StatusOr<T> value) {
      result.emplace(std::move(value));
      queue.Shutdown();
    });
    // Spinning is wasted on a distant server, and would take cores from other callers.
    const std::chrono::microseconds spin = transport_.options().spin;
    const bool alone = ++blocked_callers_ == 1;
    wire::Poll(queue, alone && last_call_was_quick_ ? spin : spin.zero());
    --blocked_callers_;
    last_call_was_quick_ = std::chrono::steady_clock::now() - start < 2 * spin;
    return *std::move(result);
  }

  // Calls a method whose request is empty.
  absl::StatusOr<grpc::ByteBuffer> Ask(decltype(&Transport::Call) call, const char* method,
                                       const CallOptions& options) {
    const grpc::Slice nothing;
    const grpc::ByteBuffer request(&nothing, 1);
    return Block<grpc::ByteBuffer>(options, [&](const Scope& scope) {
      return (transport_.*call)(method, request, Traffic::kCalls, scope);
    });
  }

  Detached RunAsync(Request request, CallOptions options, ResultCallback done,
                    WaitGroup::Member /*unfinished*/) {
    const Scope scope = ScopeOf(options, transport_.shared_queue());
    absl::StatusOr<Result> result;
    if (transport_.status().ok()) {
      result = co_await client::Evaluate(transport_, request, options, scope);
    } else {
      result = transport_.status();
    }
    // A callback that starts the next call must not nest without end when calls fail at once.
    if (!result.ok()) {
      wire::MoveTo pool(*scope.queue);
      co_await pool;
    }
    done(std::move(result));
  }

  Transport transport_;
  WaitGroup async_calls_;
  std::atomic<int> blocked_callers_ = 0;
  std::atomic<bool> last_call_was_quick_ = false;
};

}  // namespace

std::shared_ptr<Connection> NewGrpcConnection(const std::string& server,
                                              const ClientOptions& options) {
  // A callback may hold the last copy of its client, and a thread cannot wait for its own end.
  const auto destroy = [](GrpcConnection* connection) {
    if (connection->OwnsThisThread()) {
      std::thread([connection] { delete connection; }).detach();
    } else {
      delete connection;
    }
  };
  return {new GrpcConnection(server, options), destroy};
}

}  // namespace tensorwire::client
