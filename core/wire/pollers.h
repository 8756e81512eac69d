// Threads that complete a queue's operations, whose tags are all Operations.

#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include <grpcpp/completion_queue.h>

namespace tensorwire::wire {

// Polls on this thread until the queue is shut down and empty. Does not sleep for the first `spin`.
void Poll(grpc::CompletionQueue& queue, std::chrono::microseconds spin = {});

// One leader polls alone while it can keep up, and calls in the others when it cannot.
//
// gRPC hands the sockets to another polling thread at every event. Under load that spreads the
// work, but a lone call is passed between sleeping threads, which takes longer than the call
// itself. So spare threads wait outside gRPC. After an event the leader also looks for the next one
// for `spin` before it sleeps, and while it is alone it lends its SpareTime. With nothing to do,
// every thread sleeps for good.
class Pollers {
 public:
  // Whether the handlers that run when operations complete may block. Under load, the first
  // operation that a non-blocking handler starts may end at once, as when it reads a message that
  // came with its call. That completion then stays on the handler's thread, so that no other thread
  // has to be woken, and is delivered only after the handler returns. A handler that blocked on it
  // would therefore wait for ever, and must be declared kMayBlock.
  enum class Handlers { kNonBlocking, kMayBlock };

  Pollers(const std::string& name, grpc::CompletionQueue& queue, int threads,
          std::chrono::microseconds spin, Handlers handlers);
  // Shuts the queue down, and waits until it is empty.
  ~Pollers();

  bool OwnThisThread() const;

  // For a thread that is about to poll a queue of its own for up to `time`. gRPC lets one thread at
  // a time watch the sockets, so a leader asleep there would have to be woken for that thread's
  // events too. Until a little after `time`, an idle leader naps outside gRPC instead.
  void StandAside(std::chrono::microseconds time);

 private:
  enum class Mode { kAlone, kTogether, kShutDown };

  void Lead();
  // These two give false once the queue is shut down and empty.
  bool PollAloneUntilOverloaded();
  bool PollTogetherUntilQuiet();
  void Follow();
  void SetMode(Mode mode);
  std::chrono::nanoseconds CpuTime();

  grpc::CompletionQueue& queue_;
  const std::chrono::microseconds spin_;
  // How many operations a thread completes in a row while all threads poll.
  const int run_;
  std::atomic<Mode> mode_ = Mode::kAlone;
  std::atomic<std::chrono::steady_clock::time_point> aside_until_ = {};
  std::atomic<bool> leader_sleeps_ = false;
  std::vector<std::thread> followers_;
  std::thread leader_;
};

}  // namespace tensorwire::wire
