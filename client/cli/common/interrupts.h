#pragma once

#include <atomic>
#include <csignal>
#include <stop_token>
#include <thread>

namespace tensorwire::cli {

// While it lives, SIGINT, SIGTERM and SIGHUP request a stop instead of ending the process, so that
// a call can be cancelled and cleaned up after. A second one ends it at once. Make it on the main
// thread, before any other.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  // Raises the signal that came, if one did: a shell leaves its loop only when the signal is what
  // ended the command.
  ~Interrupts();

  std::stop_token token() const { return stop_.get_token(); }

 private:
  void Watch();

  sigset_t watched_;
  sigset_t old_mask_;
  std::stop_source stop_;
  std::atomic<bool> leaving_ = false;
  int received_ = 0;
  std::thread watcher_;
};

}  // namespace tensorwire::cli
