// The two shapes of RPC. A driver accepts calls of one method, moves their messages, and leaves
// what the messages mean to a handler.

#pragma once

#include <functional>
#include <memory>

#include <absl/status/statusor.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include "core/task.h"
#include "core/wait_group.h"
#include "core/wire/completion.h"
#include "server/engine/call_context.h"

namespace tensorwire::rpc {

// What the calls on one completion queue share.
struct Site {
  grpc::ServerCompletionQueue& queue;
  WaitGroup&
      calls;  // Each call is a member, from before it is accepted until gRPC is done with it.
};

// What every call has, whatever its shape.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(const Site& site);

  // To be called once gRPC has accepted the call. From then on the context follows its fate.
  void Begin();

  grpc::ServerContext& grpc_context() { return grpc_context_; }
  const engine::CallContext& context() const { return context_; }

 private:
  static Detached StopWhenCancelled(std::shared_ptr<Call> call);

  const WaitGroup::Member member_;
  grpc::ServerContext grpc_context_;
  wire::Operation ended_;
  std::stop_source stop_;
  engine::CallContext context_;
};

struct UnaryMethod {
  using Responder = grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>;

  const char* name;
  // The generated RequestXxx.
  std::function<void(grpc::ServerContext*, grpc::ByteBuffer*, Responder*, grpc::CompletionQueue*,
                     grpc::ServerCompletionQueue*, void*)>
      accept;
  std::function<Task<absl::StatusOr<grpc::ByteBuffer>>(grpc::ByteBuffer&,
                                                       const engine::CallContext&)>
      handle;
};

// A stream reads its next request only when the handler of the last one has passed its turn, which
// at the latest is when that handler ends.
class Turn {
 public:
  explicit Turn(std::coroutine_handle<> reader) : reader_(reader) {}

  // `response_bytes` is what the request's response will hold until the client has read it.
  void Pass(std::size_t response_bytes = 0) {
    if (!reader_) return;
    response_bytes_ = response_bytes;
    std::exchange(reader_, nullptr).resume();
  }

  std::size_t response_bytes() const { return response_bytes_; }

 private:
  std::coroutine_handle<> reader_;
  std::size_t response_bytes_ = 0;
};

// Answers each request of one stream with one response. Several may be running at once.
using StreamHandler =
    std::function<Task<grpc::ByteBuffer>(grpc::ByteBuffer&, const engine::CallContext&, Turn&)>;

struct StreamMethod {
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  std::function<void(grpc::ServerContext*, Stream*, grpc::CompletionQueue*,
                     grpc::ServerCompletionQueue*, void*)>
      accept;
  std::function<StreamHandler()> new_handler;
  // A stream is not read while its unanswered requests and their responses add up to more.
  std::size_t most_unanswered_bytes;
};

// Each keeps one request for a call open until the server shuts down. `method` outlives the calls.
Detached ServeUnary(Site site, const UnaryMethod& method);
Detached ServeStream(Site site, const StreamMethod& method);

// Logs a failure: the caller's own mistakes quietly, and the server's as errors.
void LogFailure(const char* method, const absl::Status& status);

}  // namespace tensorwire::rpc
