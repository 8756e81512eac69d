// Whether the executor pool overlaps copies with kernels: eight callers each run 64 MiB jobs from
// pinned memory, beside the bus's own limit for copying both ways at once. GB/s is one way.
// Prints one JSON object a line.

#include <thread>
#include <vector>

#include <absl/strings/str_format.h>

#include "bench/support.h"
#include "core/memory.h"
#include "tests/support/elements.h"
#include "tests/support/local.h"

namespace tensorwire::bench {
namespace {

constexpr std::size_t kBytes = 64_MiB;
constexpr int kCallers = 8;
constexpr int kJobsEach = 32;
constexpr double kGigabytes = 1e-9 * kBytes * kCallers * kJobsEach;

// One stream copies up while another copies down.
double TwoWayCeiling() {
  const std::unique_ptr<Backend> backend = Must(testing::NewBackend("cuda"));
  const auto up = Must(backend->NewStream(Backend::Priority::kNormal));
  const auto down = Must(backend->NewStream(Backend::Priority::kNormal));
  const Memory host = Must(backend->AllocateHost(2 * kBytes));
  const Memory up_device = Must(up->Allocate(kBytes));
  const Memory down_device = Must(down->Allocate(kBytes));
  const auto copy = [&](int count) {
    for (int i = 0; i < count; ++i) {
      Must(up->Copy(host.get(), up_device.get(), kBytes));
      Must(down->Copy(down_device.get(), host.get() + kBytes, kBytes));
    }
    Must(up->Wait(DeviceStream::WaitMode::kSpin));
    Must(down->Wait(DeviceStream::WaitMode::kSpin));
  };
  copy(4);
  return kGigabytes / SecondsOf([&] { copy(kCallers * kJobsEach); });
}

void MeasurePool(int executors, double ceiling) {
  const auto engine =
      Must(engine::Engine::Create(Must(testing::NewBackend("cuda")), {.executors = executors}));
  const Tensor x = testing::RandomTensor(DType::kFloat32, {kBytes / sizeof(float)}, -1, 1, 1);
  const plan::Plan plan = Must(testing::LowerLocal("erfinv(x)", {{"x", x}})).plan;
  const engine::CallContext context;
  std::vector<engine::Job> jobs;
  for (int i = 0; i < kCallers; ++i) {
    // One party may hold only a share of the host's memory.
    const engine::CallContext own{.connection = static_cast<engine::Tenant>(i)};
    jobs.push_back(Must(StartFuture(engine->Admit(plan, own)).get()));
    std::ranges::copy(x.bytes(), jobs.back().buffers.front().data.get());
  }

  std::atomic<std::int64_t> busy_nanos = 0;
  const auto run = [&](int count) {
    busy_nanos = 0;
    std::vector<std::jthread> callers;
    callers.reserve(jobs.size());
    for (const engine::Job& job : jobs) {
      callers.emplace_back([&] {
        for (int i = 0; i < count; ++i) {
          const engine::JobTimes times = Must(StartFuture(engine->Run(job, context)).get());
          busy_nanos += (times.copy + times.kernel).count();
        }
      });
    }
  };
  run(2);
  const double seconds = SecondsOf([&] { run(kJobsEach); });
  absl::PrintF("{\"executors\": %d, \"gb_s\": %g, \"bus_gb_s\": %g, \"jobs_at_once\": %g}\n",
               executors, kGigabytes / seconds, ceiling,
               1e-9 * static_cast<double>(busy_nanos) / seconds);
}

}  // namespace
}  // namespace tensorwire::bench

int main() {
  const double ceiling = tensorwire::bench::TwoWayCeiling();
  for (const int executors : {1, 2, 4, 8}) tensorwire::bench::MeasurePool(executors, ceiling);
}
