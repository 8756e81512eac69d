// How fast the kernels run on memory that is already on the backend, beside a plain copy there.
// Prints one JSON object a line; parts/kernels.py runs the peers too.

#include <fnmatch.h>

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "bench/on_stream.h"
#include "bench/support.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/thread_pool.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/run.h"
#include "tests/support/elements.h"
#include "tests/support/local.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu");
ABSL_FLAG(std::string, bytes, "512MiB", "The size of an operand");
ABSL_FLAG(std::string, filter, "*", "A shell pattern for cases, which are named OP/DTYPE/LAYOUT");
ABSL_FLAG(bool, every_op, false,
          "Takes the cases from all listed ops, not only the five core ones");
ABSL_FLAG(int, repeats, 25, "Timed launches of each case; the median counts");
ABSL_FLAG(int, cpu_threads, 0, "Threads of the CPU backend; 0 is all");
ABSL_FLAG(int, threads, tensorwire::cuda::Tuning{}.threads, "See cuda::Tuning");
ABSL_FLAG(int, load_bytes, tensorwire::cuda::Tuning{}.load_bytes, "See cuda::Tuning");
ABSL_FLAG(int, tile_bytes, tensorwire::cuda::Tuning{}.tile_bytes, "See cuda::Tuning");
ABSL_FLAG(int, tile_threads, tensorwire::cuda::Tuning{}.tile_threads, "See cuda::Tuning");

namespace tensorwire::bench {
namespace {

struct Case {
  const ir::Op* op;
  DType dtype;
  std::string layout;
  plan::Plan plan = {};
  double bytes = 0;  // Read and written, each once.
  std::optional<PlanRunner> runner = {};
};

// The last operand has the case's layout, and any other is contiguous. Only the views' shapes are
// used, so they point nowhere in particular.
void Lower(Case& test, std::size_t bytes, const std::byte* somewhere) {
  const auto count = static_cast<std::int64_t>(bytes / SizeOf(test.dtype));
  std::int64_t columns = std::int64_t{1} << (std::ilogb(count) / 2);
  std::int64_t rows = count / columns;
  if (test.layout.ends_with("-odd")) {
    --rows;
    --columns;
  }
  const TensorView matrix(test.dtype, somewhere, {rows, columns});
  TensorView last = matrix;
  if (test.layout.starts_with("row")) last = {test.dtype, somewhere, {columns}};
  if (test.layout.starts_with("transposed"))
    last = {test.dtype, somewhere, {rows, columns}, {1, rows}};

  const ops::Traits& traits = test.op->traits;
  const TensorView condition(DType::kBool, somewhere, {rows, columns});
  std::vector<std::string> names;
  std::vector<Input> inputs;
  for (int k = 0; k < traits.arity; ++k) {
    const TensorView& other = k < traits.conditions ? condition : matrix;
    names.push_back(absl::StrFormat("x%d", k));
    inputs.push_back({names.back(), k + 1 == traits.arity ? last : other});
  }
  const std::string program = absl::StrFormat("%s(%s)", traits.name, absl::StrJoin(names, ", "));
  test.plan = Must(testing::LowerLocal(program, inputs)).plan;
  for (const plan::Plan::Buffer& buffer : test.plan.buffers) {
    test.bytes += static_cast<double>(buffer.bytes);
  }
}

std::vector<Case> Cases() {
  const std::string filter = absl::GetFlag(FLAGS_filter);
  std::vector<Case> cases;
  for (const ir::Op& op : absl::GetFlag(FLAGS_every_op) ? ir::Catalogue() : ir::CoreOps()) {
    for (const DType dtype :
         {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex64}) {
      for (const std::string layout :
           {"contiguous", "row", "transposed", "row-odd", "transposed-odd"}) {
        const std::string name = absl::StrFormat("%s/%s/%s", op.traits.name, NameOf(dtype), layout);
        const bool exists = op.result(dtype) && (op.traits.arity > 1 || !layout.starts_with("row"));
        if (exists && fnmatch(filter.c_str(), name.c_str(), 0) == 0)
          cases.push_back({&op, dtype, layout});
      }
    }
  }
  return cases;
}

class Bench {
 public:
  Bench(Backend& backend, std::size_t bytes)
      : bytes_(bytes),
        stream_(Must(backend.NewStream(Backend::Priority::kNormal))),
        out_(Must(stream_->Allocate(bytes))) {
    for (Memory& operand : operands_) operand = Must(stream_->Allocate(bytes));
  }

  const std::byte* somewhere() const { return out_.get(); }

  void Run(Case& test) {
    std::vector<std::byte*> buffers;
    for (int k = 0; k < test.op->traits.arity; ++k) {
      buffers.push_back(operands_.at(k).get());
      if (test.op != filled_op_ || test.dtype != filled_dtype_) Fill(test, k, buffers.back());
    }
    filled_op_ = test.op;
    filled_dtype_ = test.dtype;
    buffers.push_back(out_.get());
    const double copy = Time([&] { return stream_->Copy(buffers.front(), out_.get(), bytes_); });
    Must(test.runner->Bind(*stream_, buffers));
    const double kernel = Time([&] { return test.runner->Launch(); });
    const Shape& shape = test.plan.outputs.front().type.shape;
    const ops::Range range = test.op->traits.useful_range;
    absl::PrintF(R"({"op": "%s", "dtype": "%s", "layout": "%s", "shape": %s, "range": [%g, %g], )"
                 R"("arity": %d, "conditions": %d, "bytes": %.0f, "gb_s": %.2f, "copy_gb_s": %.2f})"
                 "\n",
                 test.op->traits.name, NameOf(test.dtype), test.layout, ToString(shape), range.low,
                 range.high, test.op->traits.arity, test.op->traits.conditions, test.bytes,
                 test.bytes / kernel / 1e9, 2 * static_cast<double>(bytes_) / copy / 1e9);
  }

 private:
  // Random data over the op's useful range, repeated.
  void Fill(const Case& test, int operand, std::byte* to) {
    // A condition is bytes that are 0 or 1.
    const bool is_condition = operand < test.op->traits.conditions;
    const DType dtype = is_condition ? DType::kUInt8 : test.dtype;
    const ops::Range range = is_condition ? ops::Range{0, 2} : test.op->traits.useful_range;
    const auto count = static_cast<std::int64_t>(std::min(bytes_, 2_MiB) / SizeOf(dtype));
    const Tensor sample = testing::RandomTensor(dtype, {count}, range.low, range.high, operand + 1);
    FillByRepeating(*stream_, sample, {to, bytes_});
  }

  double Time(absl::FunctionRef<absl::Status()> launch) {
    return MedianSecondsOn(*stream_, absl::GetFlag(FLAGS_repeats), launch);
  }

  const std::size_t bytes_;
  const std::unique_ptr<DeviceStream> stream_;
  const Memory out_;
  std::array<Memory, 3> operands_;
  const ir::Op* filled_op_ = nullptr;
  DType filled_dtype_ = DType::kBool;
};

std::unique_ptr<Backend> NewBackend() {
  if (absl::GetFlag(FLAGS_backend) == "cpu") {
    return cpu::NewBackend({.threads = absl::GetFlag(FLAGS_cpu_threads)});
  }
  return Must(cuda::NewBackend({.tuning = {.threads = absl::GetFlag(FLAGS_threads),
                                           .load_bytes = absl::GetFlag(FLAGS_load_bytes),
                                           .tile_bytes = absl::GetFlag(FLAGS_tile_bytes),
                                           .tile_threads = absl::GetFlag(FLAGS_tile_threads)}}));
}

void Main() {
  const std::unique_ptr<Backend> backend = NewBackend();
  const std::size_t bytes = Must(ParseBytes(absl::GetFlag(FLAGS_bytes)));
  Bench bench(*backend, bytes);
  std::vector<Case> cases = Cases();
  ThreadPool("compile", UsableCores() - 1).ParallelFor(std::ssize(cases), [&](std::int64_t i) {
    Lower(cases[i], bytes, bench.somewhere());
    cases[i].runner = Must(PlanRunner::Compile(*backend, cases[i].plan));
  });
  std::cerr << backend->info().device << "\n";
  for (Case& test : cases) bench.Run(test);
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  tensorwire::bench::Main();
}
