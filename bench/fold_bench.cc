// How fast reductions and scans run over float32 that is already on the backend, beside a plain
// copy there. Prints one JSON object a line.

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>

#include "bench/on_stream.h"
#include "bench/support.h"
#include "core/memory.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/run.h"
#include "tests/support/elements.h"
#include "tests/support/local.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu");
ABSL_FLAG(std::string, bytes, "1GiB", "The size of x, a square matrix or half of one");
ABSL_FLAG(std::string, dtype, "float32", "Of x");
ABSL_FLAG(std::string, program, "", "One to time in place of the usual ones");
ABSL_FLAG(int, repeats, 25, "Timed runs of each program; the median counts");
ABSL_FLAG(int, fold_threads, tensorwire::cuda::Tuning{}.fold_threads, "See cuda::Tuning");
ABSL_FLAG(int, fold_bytes, tensorwire::cuda::Tuning{}.fold_bytes, "See cuda::Tuning");
ABSL_FLAG(int, fold_cost, tensorwire::cuda::Tuning{}.fold_cost, "See cuda::Tuning");
ABSL_FLAG(int, fold_blocks, tensorwire::cuda::Tuning{}.fold_blocks, "See cuda::Tuning");
ABSL_FLAG(int, scan_bytes, tensorwire::cuda::Tuning{}.scan_bytes, "See cuda::Tuning");

namespace tensorwire::bench {
namespace {

constexpr std::array kPrograms = {"sum(x)",          "argmax(x)",
                                  "logsumexp(x)",    "mean(x), var(x), min(x), max(x), argmax(x)",
                                  "cumsum(x)",       "prod(x)",
                                  "argmax(x, 0)",    "argmax(x, 1)",
                                  "logsumexp(x, 0)", "logsumexp(x, 1)",
                                  "cumsum(x, 0)",    "cumsum(x, 1)"};

std::unique_ptr<Backend> NewBackend() {
  if (absl::GetFlag(FLAGS_backend) == "cpu") return cpu::NewBackend();
  return Must(cuda::NewBackend({.tuning = {.fold_threads = absl::GetFlag(FLAGS_fold_threads),
                                           .fold_bytes = absl::GetFlag(FLAGS_fold_bytes),
                                           .scan_bytes = absl::GetFlag(FLAGS_scan_bytes),
                                           .fold_cost = absl::GetFlag(FLAGS_fold_cost),
                                           .fold_blocks = absl::GetFlag(FLAGS_fold_blocks)}}));
}

void Main() {
  const std::unique_ptr<Backend> backend = NewBackend();
  const std::unique_ptr<DeviceStream> stream = Must(backend->NewStream(Backend::Priority::kNormal));
  const std::size_t bytes = Must(ParseBytes(absl::GetFlag(FLAGS_bytes)));
  const DType dtype = DTypeNamed(absl::GetFlag(FLAGS_dtype)).value();
  const auto count = static_cast<std::int64_t>(bytes / SizeOf(dtype));
  const std::int64_t columns = std::int64_t{1} << (std::ilogb(count) / 2);
  const Memory x = Must(stream->Allocate(bytes));
  // A prime number of values, so that no thread meets the same one at every step.
  FillByRepeating(
      *stream, testing::RandomTensor(dtype, {std::min<std::int64_t>(count, 4'194'301)}, -10, 10, 1),
      {x.get(), bytes});
  const int repeats = absl::GetFlag(FLAGS_repeats);
  const double copy = [&] {
    const Memory other = Must(stream->Allocate(bytes));
    return MedianSecondsOn(*stream, repeats,
                           [&] { return stream->Copy(x.get(), other.get(), bytes); });
  }();

  std::vector<std::string> programs(kPrograms.begin(), kPrograms.end());
  if (!absl::GetFlag(FLAGS_program).empty()) programs = {absl::GetFlag(FLAGS_program)};
  for (const std::string& program : programs) {
    const TensorView view(dtype, x.get(), {count / columns, columns});
    const plan::Plan plan = Must(testing::LowerLocal(program, {{"x", view}})).plan;
    std::vector<Memory> owned;
    std::vector<std::byte*> buffers = {x.get()};
    std::size_t moved = bytes;
    for (const plan::Plan::Buffer& buffer : std::span(plan.buffers).subspan(1)) {
      buffers.push_back(nullptr);
      if (buffer.role != plan::Plan::Buffer::Role::kOutput) continue;
      buffers.back() = owned.emplace_back(Must(stream->Allocate(buffer.bytes))).get();
      moved += buffer.bytes;
    }
    PlanRunner runner = Must(PlanRunner::Compile(*backend, plan));
    Must(runner.Bind(*stream, buffers));
    const double seconds = MedianSecondsOn(*stream, repeats, [&] { return runner.Launch(); });
    // `gb_s` counts x and the results once each, however many passes there are.
    absl::PrintF(
        R"({"program": "%s", "shape": %s, "passes": %d, "ms": %.4f, "gb_s": %.1f, "copy_gb_s": %.1f})"
        "\n",
        program, ToString(view.shape()), plan.Stages().size(), 1e3 * seconds,
        static_cast<double>(moved) / seconds / 1e9, 2 * static_cast<double>(bytes) / copy / 1e9);
  }
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  tensorwire::bench::Main();
}
