// Measures each op's worst error on a backend against an oracle that shares no code with the ops,
// and compares its bits with the CPU backend's. Unary ops see all float32 and 16-bit inputs; the
// rest is sampled. Exits with 1 if an error is past its bound or any bit differs.
//
// That is for the five core ops. With --ops, it samples any ops against MPFR, which is far slower.

#include <fnmatch.h>

#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>

#include "bench/support.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/thread_pool.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/ops/samples.h"
#include "tests/ops/survey.h"
#include "tests/support/elements.h"
#include "tests/support/local.h"
#include "tests/support/oracle.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu");
ABSL_FLAG(std::uint32_t, step, 1, "Takes only every so many of the 2^32 float32 inputs");
ABSL_FLAG(std::int64_t, samples, 1 << 24, "Inputs for each case that cannot be exhaustive");
ABSL_FLAG(std::string, ops, "", "A shell pattern for the ops to sample against MPFR, such as '*'");
ABSL_FLAG(std::int64_t, mpfr_samples, 1 << 15, "Inputs for each op and dtype, with --ops");

namespace tensorwire::bench {
namespace {

constexpr std::int64_t kBatch = 1 << 18;

struct Findings {
  void Add(const Findings& other) {
    inputs += other.inputs;
    differing_batches += other.differing_batches;
    if (other.worst_ulp <= worst_ulp) return;
    worst_ulp = other.worst_ulp;
    worst_x = other.worst_x;
    worst_y = other.worst_y;
  }

  std::int64_t inputs = 0;
  std::int64_t differing_batches = 0;
  double worst_ulp = 0;
  double worst_x = 0;
  double worst_y = 0;
};

// The inputs whose bits are first * step, (first + 1) * step and so on.
Tensor BitPatterns(DType dtype, std::int64_t first, std::int64_t count, std::uint32_t step) {
  Tensor tensor = Must(Tensor::Allocate(dtype, {count}));
  std::byte* const to = tensor.bytes().data();
  const std::size_t size = SizeOf(dtype);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = static_cast<std::uint32_t>((first + i) * step);
    std::memcpy(to + i * size, &bits, size);
  }
  return tensor;
}

// Batches take turns: any bits; the useful range; values near zero; values crowding towards the
// ends of the useful range; and the range in which exp2 is finite in float64.
Tensor Sample(const ir::Op& op, DType dtype, std::int64_t batch, std::int64_t count, int operand) {
  const std::uint64_t seed = 2 * batch + operand;
  const ops::Range range = op.traits.useful_range;
  switch (batch % 5) {
    case 0:
      return testing::RandomBits(dtype, {count}, seed);
    case 1:
      return testing::RandomTensor(dtype, {count}, range.low, range.high, seed);
    case 2:
      return testing::RandomTensor(dtype, {count}, range.low / 8, range.high / 8, seed);
    case 3: {
      const Tensor digits = testing::RandomTensor(DType::kFloat64, {count}, 0, 54, seed);
      Tensor tensor = Must(Tensor::Allocate(dtype, {count}));
      for (std::int64_t i = 0; i < count; ++i) {
        const double end = i % 2 == 0 ? range.low : range.high;
        testing::WriteElement(dtype, end * (1 - std::exp2(-digits.values<double>()[i])),
                              &tensor.bytes()[i * SizeOf(dtype)]);
      }
      return tensor;
    }
    default:
      return testing::RandomTensor(dtype, {count}, -1100, 1100, seed);
  }
}

class Sweep {
 public:
  Sweep()
      : tested_(NewEngine(Must(testing::NewBackend(absl::GetFlag(FLAGS_backend))))),
        // Each core has a batch of its own already.
        reference_(NewEngine(cpu::NewBackend({.threads = 1}))),
        helpers_("sweep", UsableCores() + UsableCores() / 4) {}

  // Prints one row, and gives whether it is within its bound.
  bool Run(const ir::Op& op, DType dtype) {
    const bool one_operand = op.traits.arity == 1 && KindOf(dtype) == DTypeKind::kFloat;
    const bool exhaustive = one_operand && SizeOf(dtype) <= 4;
    const std::uint32_t step = dtype == DType::kFloat32 ? absl::GetFlag(FLAGS_step) : 1;
    const std::int64_t total =
        exhaustive ? DivideUp<std::int64_t>(std::int64_t{1} << (8 * SizeOf(dtype)), step)
                   : absl::GetFlag(FLAGS_samples);
    const std::int64_t batch_size = exhaustive ? kBatch : std::min(kBatch, DivideUp(total, 5L));

    std::mutex mutex;
    Findings all;
    helpers_.ParallelFor(DivideUp(total, batch_size), [&](std::int64_t batch) {
      const std::int64_t count = std::min(batch_size, total - batch * batch_size);
      std::vector<Tensor> operands;
      operands.reserve(op.traits.arity);
      for (int i = 0; i < op.traits.arity; ++i) {
        operands.push_back(exhaustive ? BitPatterns(dtype, batch * batch_size, count, step)
                                      : Sample(op, dtype, batch, count, i));
      }
      const Findings findings = Examine(op, operands);
      const std::lock_guard lock(mutex);
      all.Add(findings);
    });

    const double bound = ir::MaxUlp(op, dtype);
    absl::PrintF("| %s | %s | %d | %.4f | %g | %a, %a | %s |\n", op.traits.name, NameOf(dtype),
                 all.inputs, all.worst_ulp, bound, all.worst_x, all.worst_y,
                 all.differing_batches == 0 ? "same" : "DIFFERENT");
    return all.worst_ulp <= bound && all.differing_batches == 0;
  }

  // Prints a row for each op that matches, and gives whether all are within their bounds.
  bool RunAgainstMpfr(const std::string& pattern) {
    std::map<int, std::string> rows;  // By op.
    bool within_bounds = true;
    absl::PrintF("| Op | Worst ULP by dtype |\n|---|---|\n");
    for (const DType dtype : AllDTypes()) {
      if (KindOf(dtype) < DTypeKind::kFloat) continue;
      for (std::vector<const ir::Op*> group : testing::OpGroups(dtype)) {
        std::erase_if(group, [&](const ir::Op* op) {
          return fnmatch(pattern.c_str(), op->traits.name, 0) != 0;
        });
        for (const auto& [op, worst_ulp, worst_case, difference] : Survey(group, dtype)) {
          const double bound = ir::MaxUlp(*op, dtype);
          if (bound > 0)
            absl::StrAppendFormat(&rows[op->id], " %s %.3f/%g", NameOf(dtype), worst_ulp, bound);
          if (worst_ulp <= bound && difference.empty()) continue;
          std::cerr << absl::StrFormat("%s: %g ULP: %s %s\n", NameOf(dtype), worst_ulp, worst_case,
                                       difference);
          within_bounds = false;
        }
      }
    }
    for (const auto& [id, row] : rows)
      absl::PrintF("| %s |%s |\n", ir::Catalogue()[id].traits.name, row);
    return within_bounds;
  }

 private:
  std::vector<testing::Finding> Survey(const std::vector<const ir::Op*>& group, DType dtype) {
    constexpr std::int64_t kCount = 1024;
    if (group.empty()) return {};
    std::mutex mutex;
    std::vector<testing::Finding> worst(group.size());
    helpers_.ParallelFor(
        DivideUp(absl::GetFlag(FLAGS_mpfr_samples), kCount), [&](std::int64_t seed) {
          const auto findings =
              Must(testing::Survey(*tested_, *reference_, group, dtype, kCount, seed));
          const std::lock_guard lock(mutex);
          for (std::size_t i = 0; i < group.size(); ++i) {
            const std::string difference = std::max(worst[i].difference, findings[i].difference);
            if (findings[i].worst_ulp >= worst[i].worst_ulp) worst[i] = findings[i];
            worst[i].difference = difference;
          }
        });
    return worst;
  }

  static std::unique_ptr<engine::Engine> NewEngine(std::unique_ptr<Backend> backend) {
    return Must(engine::Engine::Create(std::move(backend),
                                       {.host_memory_limit = 256_MiB, .executors = UsableCores()}));
  }

  Findings Examine(const ir::Op& op, const std::vector<Tensor>& operands) const {
    std::vector<Input> inputs = {{"x", operands.front()}};
    if (operands.size() == 2) inputs.push_back({"y", operands.back()});
    const std::string program = testing::PlainProgram(op);
    const Tensor got = std::move(Must(testing::EvaluateLocal(*tested_, program, inputs)).front());
    const Tensor cpu =
        std::move(Must(testing::EvaluateLocal(*reference_, program, inputs)).front());

    Findings findings{.inputs = got.size()};
    if (const std::optional<std::string> difference = testing::FindDifference(got, cpu)) {
      std::cerr << absl::StrFormat("%s: %s\n", program, *difference);
      findings.differing_batches = 1;
    }
    const testing::Oracle oracle(op.traits.name, testing::FormatOf(got.dtype()));
    const auto measure = [&](double result, double x, double y) {
      const double error = oracle.UlpError(result, x, y);
      if (error > findings.worst_ulp) findings.Add({0, 0, error, x, y});
    };
    const DType dtype = operands.front().dtype();
    if (dtype == DType::kFloat32 && operands.size() == 1) {  // Nearly all of the work.
      const std::span<const float> x = operands.front().values<float>();
      const std::span<const float> results = got.values<float>();
      for (std::size_t i = 0; i < x.size(); ++i) measure(results[i], x[i], 0);
      return findings;
    }
    for (std::int64_t i = 0; i < findings.inputs; ++i) {
      const std::complex<double> x =
          testing::ReadElement(dtype, &operands.front().bytes()[i * SizeOf(dtype)]);
      measure(testing::ValueAt(got, i), x.real(),
              operands.size() == 2 ? testing::ValueAt(operands.back(), i) : x.imag());
    }
    return findings;
  }

  const std::unique_ptr<engine::Engine> tested_;
  const std::unique_ptr<engine::Engine> reference_;
  ThreadPool helpers_;
};

bool Main() {
  Sweep sweep;
  if (!absl::GetFlag(FLAGS_ops).empty()) return sweep.RunAgainstMpfr(absl::GetFlag(FLAGS_ops));
  absl::PrintF("| Op | Dtype | Inputs | Worst ULP | Bound | At x, y | Bits against the CPU |\n");
  absl::PrintF("|---|---|---|---|---|---|---|\n");
  bool within_bounds = true;
  for (const ir::Op& op : ir::CoreOps()) {
    for (const DType dtype : AllDTypes()) {
      if (KindOf(dtype) >= DTypeKind::kFloat && op.result(dtype))
        within_bounds &= sweep.Run(op, dtype);
    }
  }
  return within_bounds;
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  return tensorwire::bench::Main() ? EXIT_SUCCESS : EXIT_FAILURE;
}
