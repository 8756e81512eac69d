#include "client/src/grpc_connection.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include <absl/strings/ascii.h>

#include "client/src/destinations.h"
#include "client/src/evaluate.h"
#include "client/src/exchange.h"
#include "client/src/grpc_stream.h"
#include "client/src/methods.h"
#include "client/src/peer.h"
#include "client/src/resident_messages.h"
#include "client/src/transfer.h"
#include "core/status.h"
#include "core/wait_group.h"

namespace tensorwire::client {
namespace {

// Protobuf would refuse, with a line on standard error, a string that is not UTF-8.
absl::Status CheckHandle(const std::string& handle) {
  if (std::ranges::all_of(handle, absl::ascii_isprint)) return absl::OkStatus();
  return absl::NotFoundError("no such tensor: a handle has printable ASCII characters only");
}

class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const std::string& server, const ClientOptions& options)
      : peer_(server, options) {}

  ~GrpcConnection() override { async_calls_.Wait(); }

  bool OwnsThisThread() const { return transport_.OwnsThisThread(); }

  absl::StatusOr<Result> Evaluate(const Request& request, const CallOptions& options) override {
    // A small request on resident tensors may keep a GPU busy for a millisecond or two.
    const int patience = InvolvesResident(request) ? 8 : 1;
    return Block<Result>(
        options,
        [&](const Scope& scope) { return client::Evaluate(peer_, request, options, scope); },
        patience);
  }

  void EvaluateAsync(Request request, CallOptions options, ResultCallback done) override {
    RunAsync(std::move(request), std::move(options), std::move(done), async_calls_.Join());
  }

  std::unique_ptr<Stream> OpenStream(const StreamOptions& options) override {
    // The default stream passes on each request to Evaluate, which gives the error.
    if (!transport_.status().ok()) return Connection::OpenStream(options);
    return OpenGrpcStream(peer_, options);
  }

  absl::StatusOr<RemoteTensor> Put(const TensorView& tensor, const CallOptions& options) override {
    return Block<RemoteTensor>(
        options, [&](const Scope& scope) { return client::Put(peer_, tensor, options, scope); });
  }

  absl::StatusOr<RemoteTensor> Allocate(const TensorType& type,
                                        const CallOptions& options) override {
    return Block<RemoteTensor>(
        options, [&](const Scope& scope) { return client::Allocate(peer_, type, scope); });
  }

  absl::Status GetInto(const RemoteTensor& tensor, const Destination& out,
                       const CallOptions& options) override {
    const auto get = [&](const Scope& scope) {
      return client::GetInto(peer_, tensor, out, options, scope);
    };
    return Block<Result>(options, get).status();
  }

  absl::StatusOr<RemoteTensor> Attach(const std::string& handle,
                                      const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckHandle(handle));
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                        Ask(methods::kRenew, options, EncodeRenew({&handle, 1})));
    TW_ASSIGN_OR_RETURN(const TensorInfo info, DecodeRenew(message));
    return peer_.leases->Hold(info, Ownership::kBorrowed);
  }

  absl::Status Detach(const RemoteTensor& tensor, std::chrono::milliseconds ttl,
                      const CallOptions& options) override {
    if (ttl.count() <= 0) return InvalidArgument("a ttl must be positive, not %d ms", ttl.count());
    TW_RETURN_IF_ERROR(
        Ask(methods::kRenew, options, EncodeRenew({&tensor.handle(), 1}, ttl)).status());
    if (tensor.lease() != nullptr) tensor.lease()->Disown(ttl);
    return absl::OkStatus();
  }

  absl::Status Release(const std::string& handle, const CallOptions& options) override {
    TW_RETURN_IF_ERROR(CheckHandle(handle));
    return Ask(methods::kRelease, options, EncodeRelease({&handle, 1})).status();
  }

  absl::StatusOr<std::vector<TensorInfo>> ListTensors(const CallOptions& options) override {
    const CallOptions all_pages{.deadline = DeadlineOf(options), .stop = options.stop};
    std::vector<TensorInfo> tensors;
    std::string token;
    do {
      TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                          Ask(methods::kListTensors, all_pages, EncodeListTensors(token)));
      TW_ASSIGN_OR_RETURN(token, DecodeListTensors(message, tensors));
    } while (!token.empty());
    return tensors;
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
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kListOps, options));
    return DecodeListOps(message);
  }

  absl::StatusOr<std::vector<FunctionInfo>> ListFunctions(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kListOps, options));
    return DecodeFunctions(message);
  }

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message, Ask(methods::kGetServerInfo, options));
    return DecodeServerInfo(message);
  }

  absl::Status CheckHealth(const CallOptions& options) override {
    TW_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                        Ask(methods::kCheckHealth, options, EmptyMessage(), Repeat::kNever));
    TW_ASSIGN_OR_RETURN(const bool serving, DecodeHealth(message));
    return serving ? absl::OkStatus() : absl::UnavailableError("the server is not serving");
  }

 private:
  Clock::time_point DeadlineOf(const CallOptions& options) const {
    const bool limited = options.timeout || options.deadline;
    const Clock::time_point timed_out =
        DeadlineAfter(limited ? options.timeout : transport_.options().timeout);
    return std::min(timed_out, options.deadline.value_or(timed_out));
  }

  // Runs a task on a queue that the calling thread polls, so a small call changes threads nowhere.
  // The thread may spin for `patience` times the usual.
  template <class T>
  absl::StatusOr<T> Block(const CallOptions& options,
                          absl::FunctionRef<Task<absl::StatusOr<T>>(const Scope&)> begin,
                          int patience = 1) {
    TW_RETURN_IF_ERROR(transport_.status());
    if (OwnsThisThread()) {
      return absl::FailedPreconditionError(
          "a blocking call from a callback would stall the client's other calls; use "
          "EvaluateAsync");
    }
    grpc::CompletionQueue queue;
    const Scope scope{&queue, DeadlineOf(options), options.stop};
    const auto start = std::chrono::steady_clock::now();
    std::optional<absl::StatusOr<T>> result;
    Start(begin(scope), [&](absl::StatusOr<T> value) {
      result.emplace(std::move(value));
      queue.Shutdown();
    });
    // Spinning is wasted on a distant server, and would take cores from other callers.
    const std::chrono::microseconds spin = patience * transport_.options().spin;
    const bool alone = ++blocked_callers_ == 1;
    const bool spins = alone && last_call_took_.load() < 2 * spin;
    if (spins) transport_.StandAside(spin);
    wire::Poll(queue, spins ? spin : spin.zero());
    --blocked_callers_;
    last_call_took_ = std::chrono::steady_clock::now() - start;
    return *std::move(result);
  }

  absl::StatusOr<grpc::ByteBuffer> Ask(const char* method, const CallOptions& options,
                                       const grpc::ByteBuffer& request = EmptyMessage(),
                                       Repeat repeat = Repeat::kSafe) {
    return Block<grpc::ByteBuffer>(options, [&](const Scope& scope) {
      return transport_.Call(method, request, Traffic::kCalls, scope, repeat);
    });
  }

  Detached RunAsync(Request request, CallOptions options, ResultCallback done,
                    WaitGroup::Member /*unfinished*/) {
    const Scope scope{&transport_.shared_queue(), DeadlineOf(options), options.stop};
    absl::StatusOr<Result> result;
    if (transport_.status().ok()) {
      result = co_await client::Evaluate(peer_, request, options, scope);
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

  Peer peer_;
  Transport& transport_ = peer_.transport;
  WaitGroup async_calls_;
  std::atomic<int> blocked_callers_ = 0;
  std::atomic<std::chrono::nanoseconds> last_call_took_ = std::chrono::nanoseconds::max();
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
