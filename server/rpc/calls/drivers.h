// The two shapes of RPC. A driver moves a call's messages, and leaves what they mean to a handler.

#pragma once

#include <functional>

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "core/task.h"
#include "server/rpc/calls/call.h"

namespace tensorwire::rpc {

using Reply = Task<absl::StatusOr<grpc::ByteBuffer>>;

Method UnaryMethod(const char* name, std::function<Reply(Exchange&)> handle);

// A stream reads its next request only when the handler of the last one has opened its gate, which
// at the latest is when that handler ends.
class ReadGate {
 public:
  explicit ReadGate(std::coroutine_handle<> reader) : reader_(reader) {}

  // `response_bytes` is what the request's response will hold until the client has read it.
  void Open(std::size_t response_bytes = 0) {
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
using StreamHandler = std::function<Task<grpc::ByteBuffer>(Exchange&, ReadGate&)>;
using NewStreamHandler = std::function<StreamHandler(const Call&)>;

// A stream is not read while its unanswered requests and their responses add up to more than
// `most_unanswered_bytes`. When the server drains, it ends once what has been read is answered.
Method StreamMethod(const char* name, NewStreamHandler new_handler,
                    std::size_t most_unanswered_bytes);

// What suits a stream of tensors.
std::size_t MostUnansweredBytes(const ServerState& state);

}  // namespace tensorwire::rpc
