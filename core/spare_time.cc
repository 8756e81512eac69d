#include "core/spare_time.h"

namespace tensorwire {
namespace {

thread_local SpareTime* this_threads_spare_time = nullptr;

}  // namespace

bool SpareTime::Until::await_ready() const { return this_threads_spare_time == nullptr; }

void SpareTime::Until::await_suspend(std::coroutine_handle<> waiter) {
  waiter_ = waiter;
  this_threads_spare_time->waits_.push_back(this);
}

SpareTime::SpareTime() { this_threads_spare_time = this; }

SpareTime::~SpareTime() {
  this_threads_spare_time = nullptr;
  for (const Until* wait : waits_) wait->waiter_.resume();
}

bool SpareTime::ResumeOneIfReady() {
  for (auto place = waits_.begin(); place != waits_.end(); ++place) {
    Until& wait = **place;
    wait.was_ready_ = wait.ready_();
    if (!wait.was_ready_ && std::chrono::steady_clock::now() < wait.give_up_) continue;
    waits_.erase(place);
    wait.waiter_.resume();
    return true;
  }
  return false;
}

}  // namespace tensorwire
