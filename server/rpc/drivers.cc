#include "server/rpc/drivers.h"

#include <deque>
#include <mutex>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/wire/convert.h"

namespace tensorwire::rpc {
namespace {

// One stream: a reader, a handler for each request, and at most one writer at a time.
class StreamCall : public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(const Site& site, const StreamMethod& method)
      : method_(method), call_(std::make_shared<Call>(site)), stream_(&call_->grpc_context()) {}

  void Accept(const Site& site, wire::Operation& accepted) {
    method_.accept(&call_->grpc_context(), &stream_, &site.queue, &site.queue, &accepted);
  }

  // Gives whether the client heard the end of the stream.
  Task<bool> Run() {
    handler_ = method_.new_handler();
    call_->Begin();
    while (true) {
      grpc::ByteBuffer request;
      wire::Operation read;
      stream_.Read(&request, &read);
      const bool more = co_await read;
      if (!more) break;
      // Suspended before the handler starts, so that passing the turn begins the next read at once.
      Answering answering{{}, this, &request};
      co_await answering;
      AddUnanswered(0, answering.turn->response_bytes());
      Event room;
      SetWhen(kMostUnanswered - 1, room);
      co_await room;
    }
    Event all_answered;
    SetWhen(0, all_answered);
    co_await all_answered;
    wire::Operation finished;
    stream_.Finish(grpc::Status::OK, &finished);
    co_return co_await finished;
  }

 private:
  static constexpr int kMostUnanswered = 64;

  struct Response {
    grpc::ByteBuffer message;
    std::size_t bytes;  // With those of its request.
  };

  struct Answering : std::suspend_always {
    void await_suspend(std::coroutine_handle<> reader) {
      Answer(call->shared_from_this(), *this, reader);
    }
    StreamCall* call;
    grpc::ByteBuffer* request;
    const Turn* turn = nullptr;  // Alive while the reader runs inside its Pass.
  };

  // `read` is the reader's, and gone once the turn has passed.
  static Detached Answer(std::shared_ptr<StreamCall> self, Answering& read,
                         std::coroutine_handle<> reader) {
    Turn turn(reader);
    read.turn = &turn;
    grpc::ByteBuffer request;
    request.Swap(read.request);
    const std::size_t request_bytes = request.Length();
    self->AddUnanswered(1, request_bytes);
    grpc::ByteBuffer response = co_await self->handler_(request, self->call_->context(), turn);
    const bool writer_was_idle = self->Enqueue(response, request_bytes, turn.response_bytes());
    if (writer_was_idle) WriteAll(self);
    turn.Pass();
  }

  // A failed write means that the client is gone. The rest then fail at once, and so are dropped.
  static Detached WriteAll(std::shared_ptr<StreamCall> self) {
    for (bool more = true; more;) {
      wire::Operation written;
      self->WriteNext(written);
      co_await written;
      more = self->PopResponse();
    }
  }

  void AddUnanswered(int requests, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    unanswered_ += requests;
    unanswered_bytes_ += bytes;
  }

  bool Enqueue(grpc::ByteBuffer& message, std::size_t request_bytes, std::size_t counted_bytes) {
    const std::size_t bytes = message.Length();
    const std::lock_guard lock(mutex_);
    unanswered_bytes_ += bytes - counted_bytes;
    responses_.push_back({{}, request_bytes + bytes});
    responses_.back().message.Swap(&message);
    return responses_.size() == 1;
  }

  void WriteNext(wire::Operation& written) {
    std::unique_lock lock(mutex_);
    const grpc::ByteBuffer& message = responses_.front().message;
    const grpc::WriteOptions options = wire::WriteOptionsFor(responses_.size() > 1);
    lock.unlock();
    stream_.Write(message, options, &written);
  }

  // Gives whether there is another.
  bool PopResponse() {
    std::unique_lock lock(mutex_);
    --unanswered_;
    unanswered_bytes_ -= responses_.front().bytes;
    responses_.pop_front();
    const bool more = !responses_.empty();
    WakeReader(std::move(lock));
    return more;
  }

  // Sets `event` once no more than `count` requests, and not too many bytes, are unanswered.
  void SetWhen(int count, Event& event) {
    std::unique_lock lock(mutex_);
    reader_ = &event;
    reader_waits_for_ = count;
    WakeReader(std::move(lock));
  }

  void WakeReader(std::unique_lock<std::mutex> lock) {
    if (unanswered_ > reader_waits_for_ || unanswered_bytes_ > method_.most_unanswered_bytes)
      return;
    Event* const reader = std::exchange(reader_, nullptr);
    lock.unlock();
    if (reader != nullptr) reader->Set();
  }

  const StreamMethod& method_;
  const std::shared_ptr<Call> call_;
  StreamMethod::Stream stream_;
  StreamHandler handler_;

  std::mutex mutex_;
  std::deque<Response> responses_;  // The first is being written.
  int unanswered_ = 0;
  std::size_t unanswered_bytes_ = 0;
  Event* reader_ = nullptr;
  int reader_waits_for_ = 0;
};

}  // namespace

// gRPC completes `ended_` only for a call that it has accepted.
Call::Call(const Site& site) : member_(site.calls.Join()) {
  grpc_context_.AsyncNotifyWhenDone(&ended_);
}

void Call::Begin() {
  context_.deadline = grpc_context_.deadline();
  context_.stop = stop_.get_token();
  StopWhenCancelled(shared_from_this());
}

Detached Call::StopWhenCancelled(std::shared_ptr<Call> call) {
  Call& self = *call;
  co_await self.ended_;
  if (self.grpc_context_.IsCancelled()) self.stop_.request_stop();
}

Detached ServeUnary(Site site, const UnaryMethod& method) {
  const auto call = std::make_shared<Call>(site);
  UnaryMethod::Responder responder(&call->grpc_context());
  grpc::ByteBuffer request;
  wire::Operation accepted;
  method.accept(&call->grpc_context(), &request, &responder, &site.queue, &site.queue, &accepted);
  const bool serving = co_await accepted;
  if (!serving) co_return;
  ServeUnary(site, method);

  call->Begin();
  const absl::StatusOr<grpc::ByteBuffer> response =
      co_await method.handle(request, call->context());
  wire::Operation finished;
  if (response.ok()) {
    responder.Finish(*response, grpc::Status::OK, &finished);
  } else {
    LogFailure(method.name, response.status());
    responder.FinishWithError(wire::ToGrpc(response.status()), &finished);
  }
  co_await finished;
}

Detached ServeStream(Site site, const StreamMethod& method) {
  const auto call = std::make_shared<StreamCall>(site, method);
  wire::Operation accepted;
  call->Accept(site, accepted);
  const bool serving = co_await accepted;
  if (!serving) co_return;
  ServeStream(site, method);

  Task<bool> running = call->Run();
  co_await running;
}

void LogFailure(const char* method, const absl::Status& status) {
  const auto level = absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug;
  if (spdlog::should_log(level)) spdlog::log(level, "{} failed: {}", method, status.ToString());
}

}  // namespace tensorwire::rpc
