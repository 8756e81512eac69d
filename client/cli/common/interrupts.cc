#include "client/cli/common/interrupts.h"

#include <pthread.h>

namespace tensorwire::cli {
namespace {

// Wakes the watcher. It is ignored by default, so a stray one does no harm.
constexpr int kWakeSignal = SIGURG;

}  // namespace

Interrupts::Interrupts() {
  sigemptyset(&watched_);
  sigaddset(&watched_, kWakeSignal);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&watched_, signal);  // Ignored under nohup.
  }
  pthread_sigmask(SIG_BLOCK, &watched_, &old_mask_);
  watcher_ = std::thread(&Interrupts::Watch, this);
}

Interrupts::~Interrupts() {
  leaving_ = true;
  pthread_kill(watcher_.native_handle(), kWakeSignal);
  watcher_.join();
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  if (received_ != 0) std::raise(received_);
}

void Interrupts::Watch() {
  while (!leaving_) {
    int signal = 0;
    if (sigwait(&watched_, &signal) != 0 || signal == kWakeSignal) continue;
    if (received_ != 0) {  // The first did not end it, perhaps because the server is frozen.
      pthread_sigmask(SIG_UNBLOCK, &watched_, nullptr);
      std::raise(signal);
    }
    received_ = signal;
    stop_.request_stop();
  }
}

}  // namespace tensorwire::cli
