#include "server/engine/time_slicer.h"

#include <algorithm>
#include <utility>

namespace tensorwire::engine {
namespace {

constexpr double kSliceSeconds = std::chrono::duration<double>(kSliceTime).count();
// What the slices on the device may take together if their data turns from the best to the worst.
constexpr double kWorstCaseSeconds = 6 * kSliceSeconds;
// Limits on one correction of a kernel's speed. A short launch says little about a long one, and
// one late slice may be another process's doing.
constexpr double kMostGrowth = 16;
constexpr double kMostShrinkage = 8;
// The limit on growth that no measurement has proved, since several new kernels may each take
// credit for the same spare time.
constexpr double kMostGrowthOnTrust = 1.5;

}  // namespace

TimeSlicer::Slice::Slice(TimeSlicer& slicer) : slicer_(slicer) {
  const MutexLock lock(slicer_.mutex_);
  others_ = slicer_.load_;
  ++slicer_.load_.slices;
}

TimeSlicer::Slice::~Slice() {
  const MutexLock lock(slicer_.mutex_);
  Load& load = slicer_.load_;
  load.seconds = --load.slices == 0 ? 0 : load.seconds - seconds_in_load_;
  if (may_overrun_) --load.overrunning;
}

void TimeSlicer::Slice::AllowOverrun() {
  if (std::exchange(may_overrun_, true)) return;
  const MutexLock lock(slicer_.mutex_);
  ++slicer_.load_.overrunning;
  ++slicer_.load_.overruns_begun;
}

std::chrono::nanoseconds TimeSlicer::Slice::TakeRest() {
  const std::chrono::duration<double> rest(std::max(1 - filled_, 0.0) * kSliceSeconds);
  seconds_in_load_ += rest.count();
  const MutexLock lock(slicer_.mutex_);
  slicer_.load_.seconds += rest.count();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(rest);
}

bool TimeSlicer::Slice::HasMetAnOverrun() const {
  const MutexLock lock(slicer_.mutex_);
  const std::uint64_t begun_since = slicer_.load_.overruns_begun - others_.overruns_begun;
  return others_.overrunning > 0 || begun_since > (may_overrun_ ? 1U : 0U);
}

double TimeSlicer::Slice::ShareThatFits(const plan::Cost& cost, const Speed& speed) const {
  return (1 - filled_) * SecondsAllowed(cost) * speed.work_per_second / cost.work;
}

void TimeSlicer::Slice::Add(const plan::Cost& cost, Speed& speed, double share) {
  const Launch launch{&speed, speed.work_per_second, share * cost.work, SecondsAllowed(cost)};
  launches_.push_back(launch);
  const double seconds = launch.work / launch.assumed_speed;
  expected_seconds_ += seconds;
  filled_ += seconds / launch.seconds_allowed;
  if (may_overrun_) return;
  seconds_in_load_ += seconds;
  const MutexLock lock(slicer_.mutex_);
  slicer_.load_.seconds += seconds;
}

// The measured time includes an unknown part of the other slices' time. So it gives only bounds on
// this slice's own, and a speed moves only if it is outside them. Otherwise slices that wait for
// each other would shrink without end.
void TimeSlicer::Slice::Learn(std::chrono::duration<double> measured) const {
  constexpr double kShortest = 1e-6;
  const double at_most = std::max(measured.count(), kShortest);
  const double at_least = std::max(at_most - others_.seconds, kShortest);
  const double slowdown = at_most / (expected_seconds_ + others_.seconds);
  // A slice with little in it that ends late has waited for something else.
  const bool is_disturbed = HasMetAnOverrun();
  const bool is_representative = filled_ > 0.25 && !is_disturbed;
  const bool too_long = is_representative && at_least > 2 * kSliceSeconds && slowdown > 1;

  for (const auto& [speed, assumed, work, seconds_allowed] : launches_) {
    if (too_long) {
      speed->work_per_second = assumed / std::min(slowdown, kMostShrinkage);
      speed->is_known = false;
      continue;
    }
    // On a busy device a new kernel would never be proved fast, so it gets the benefit of the
    // doubt.
    const double possible = expected_seconds_ / at_least;
    const double on_trust =
        speed->is_known || is_disturbed ? 0 : std::min(possible, kMostGrowthOnTrust);
    const double speedup = std::max(expected_seconds_ / at_most, on_trust);
    const double most = kMostGrowth * work / seconds_allowed;
    const double shown = std::min(assumed * speedup, most);
    if (shown > assumed) speed->work_per_second = shown;
    if (is_representative && shown < most && speedup >= possible) speed->is_known = true;
  }
}

double TimeSlicer::Slice::SecondsAllowed(const plan::Cost& cost) const {
  const double worst_slowdown = cost.worst_work / cost.work;
  if (worst_slowdown <= 1) return kSliceSeconds;
  return std::min(kSliceSeconds, kWorstCaseSeconds / (others_.slices + 1) / worst_slowdown);
}

}  // namespace tensorwire::engine
