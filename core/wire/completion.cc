#include "core/wire/completion.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace tensorwire::wire {

void Poll(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) static_cast<Operation*>(tag)->Complete(ok);
}

Pollers::Pollers(const std::string& name, grpc::CompletionQueue& queue, int threads)
    : queue_(queue) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([name, &queue] {
      NameThisThread(name);
      Poll(queue);
    });
  }
}

Pollers::~Pollers() {
  queue_.Shutdown();
  for (std::thread& thread : threads_) thread.join();
}

bool Pollers::OwnThisThread() const {
  return std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id) !=
         threads_.end();
}

}  // namespace tensorwire::wire
