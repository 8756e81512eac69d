// Fourier transforms, against their definition in long double.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "core/layout.h"
#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

using Wide = std::complex<long double>;

// Row-major.
struct Signal {
  Shape shape;
  std::vector<Wide> values;
};

Signal SignalOf(const Tensor& tensor) {
  Signal signal = {tensor.shape(), {}};
  for (std::size_t at = 0; at < tensor.bytes().size(); at += SizeOf(tensor.dtype())) {
    signal.values.emplace_back(ReadElement(tensor.dtype(), &tensor.bytes()[at]));
  }
  return signal;
}

Wide RootOfUnity(std::int64_t k, std::int64_t n) {
  return std::polar(1.0L, -2 * std::numbers::pi_v<long double> * (k % n) / n);
}

// A one-dimensional function, by its name.
struct Definition {
  explicit Definition(std::string_view name)
      : is_inverse(name.starts_with("i")),
        from_real(name == "rfft" || name == "ihfft"),
        to_real(name == "irfft" || name == "hfft") {}

  // Output k, unscaled. `x` gives the inputs, and `roots` are those of the length.
  Wide Term(std::int64_t k, const std::vector<Wide>& roots, const auto& x) const {
    const std::int64_t n = std::ssize(roots);
    Wide sum = 0;
    for (std::int64_t j = 0; j < n; ++j) {
      const Wide input = to_real && j > n / 2 ? std::conj(x(n - j)) : x(j);
      sum += input * roots[(is_inverse ? n - j : j) * k % n];
    }
    return to_real ? sum.real() : sum;
  }

  Signal Apply(const Signal& x, std::int64_t axis, std::int64_t n, std::string_view norm) const {
    long double scale = (norm == "backward") == is_inverse ? 1.0L / n : 1;
    if (norm == "ortho") scale = 1 / std::sqrt(static_cast<long double>(n));
    std::vector<Wide> roots(n);
    for (std::int64_t k = 0; k < n; ++k) roots[k] = RootOfUnity(k, n);
    Signal y = {x.shape, {}};
    y.shape[axis] = from_real ? n / 2 + 1 : n;
    Strides strides = RowMajorStrides(x.shape);
    const std::int64_t stride = std::exchange(strides[axis], 0);
    Odometer at(y.shape);
    do {
      const Wide* const line = &x.values[at.Offset(strides)];
      const auto input = [&](std::int64_t j) { return j < x.shape[axis] ? line[j * stride] : 0; };
      y.values.push_back(scale * Term(at.index()[axis], roots, input));
    } while (at.Advance());
    return y;
  }

  bool is_inverse;
  bool from_real;
  bool to_real;
};

// `name` is that of the one-dimensional function. The axes are taken in NumPy's order.
Signal ApplyAlong(std::string_view name, Signal x, const Shape& axes, const Shape& lengths,
                  std::string_view norm) {
  const Definition last(name);
  const Definition other(last.is_inverse ? "ifft" : "fft");
  for (std::size_t turn = 0; turn < axes.size(); ++turn) {
    const std::size_t i = last.to_real ? turn : axes.size() - 1 - turn;
    x = (i + 1 == axes.size() ? last : other).Apply(x, axes[i], lengths[i], norm);
  }
  return x;
}

// The bound of docs/functions/fft.md, for transforms of `n` points.
::testing::AssertionResult IsWithinBound(const Tensor& got, const Signal& want, std::int64_t n) {
  if (got.shape() != want.shape) {
    return ::testing::AssertionFailure()
           << ToString(got.shape()) << " for " << ToString(want.shape);
  }
  const Signal wide = SignalOf(got);
  long double error = 0;
  long double size = 0;
  for (std::size_t i = 0; i < want.values.size(); ++i) {
    error += std::norm(wide.values[i] - want.values[i]);
    size += std::norm(want.values[i]);
  }
  const bool is_single = got.dtype() == DType::kFloat32 || got.dtype() == DType::kComplex64;
  const double bound = 2 * std::log2(2 * n) * (is_single ? 0x1p-23 : 0x1p-52);
  if (std::sqrt(error) <= bound * std::sqrt(size)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << std::sqrt(error / size) << " is over " << bound;
}

DType InputDType(std::string_view name, bool is_single) {
  if (Definition(name).from_real) return is_single ? DType::kFloat32 : DType::kFloat64;
  return is_single ? DType::kComplex64 : DType::kComplex128;
}

class Fourier : public OnEachBackend {
 protected:
  // The results of each kind of plan that the backend can run.
  std::vector<std::vector<Tensor>> EvaluateEachWay(const std::string& program,
                                                   const std::vector<Input>& inputs) {
    std::vector<std::vector<Tensor>> ways;
    for (const bool suit_cufft : {true, false}) {
      if (!suit_cufft && engine_->backend().info().has_device_memory) break;
      LocalPlan plan = LowerLocal(program, inputs, {}, {.suit_cufft = suit_cufft}).value();
      ways.push_back(StartFuture(RunLocal(*engine_, std::move(plan))).get().value());
    }
    return ways;
  }

  // In both precisions, of the same random values.
  void ExpectDefinition(const std::string& program, std::string_view name, const Shape& shape,
                        const Shape& axes, const Shape& lengths,
                        std::string_view norm = "backward") {
    const Tensor x = RandomTensor(InputDType(name, true), shape, -1, 1, ++seed_);
    const Tensor wider = Evaluate("x", {{"x", x}}, InputDType(name, false));
    const Signal want = ApplyAlong(name, SignalOf(x), axes, lengths, norm);
    for (const Tensor* input : {&x, &wider}) {
      for (const auto& results : EvaluateEachWay(program, {{"x", *input}})) {
        EXPECT_TRUE(IsWithinBound(results[0], want, ElementCount(lengths)))
            << program << " of " << input->dtype() << ToString(shape);
      }
    }
  }

  absl::Status StatusFor(const std::string& program) {
    return EvaluateLocal(*engine_, program, {}).status();
  }

  std::uint64_t seed_ = 0;
};
TW_ON_EACH_BACKEND(Fourier);

TEST_P(Fourier, OfEveryKindOfShortLengthMeetsTheBound) {
  // Each radix, alone and after others, and primes on both sides of the largest.
  for (const std::int64_t n : {1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 30, 64, 77, 127, 131, 169, 262}) {
    for (const char* name : {"fft", "ifft", "rfft", "irfft"}) {
      const Shape shape = {n < 16 ? 11 : 1, Definition(name).to_real ? n / 2 + 1 : n};
      ExpectDefinition(absl::StrFormat("%s(x, %d)", name, n), name, shape, {1}, {n});
    }
  }
}

TEST_P(Fourier, OfLongLinesMeetsTheBound) {
  // A power of two, an odd length, a prime, a product of large primes, and twice a prime.
  for (const std::int64_t n : {1 << 16, 19683, 16411, 131 * 137, 2 * 8209}) {
    // The transform of a few spikes is known everywhere, and the inverse then has a dense input.
    std::vector<double> spikes(n);
    Signal want = {{n}, std::vector<Wide>(n)};
    for (const std::int64_t j : {std::int64_t{1}, n / 3 + 5, n - 130}) {
      spikes[j] = static_cast<double>(j % 7) - 2.5;
      for (std::int64_t k = 0; k < n; ++k)
        want.values[k] += Wide(spikes[j]) * RootOfUnity(j * k, n);
    }
    const Signal half = {{n / 2 + 1}, {want.values.begin(), want.values.begin() + n / 2 + 1}};
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensor x = Evaluate("x", {{"x", spikes}}, dtype);
      const Tensor spectrum = Evaluate("rfft(x)", {{"x", x}});
      EXPECT_TRUE(IsWithinBound(Evaluate("fft(x)", {{"x", x}}), want, n)) << n;
      EXPECT_TRUE(IsWithinBound(spectrum, half, n)) << n;
      EXPECT_TRUE(
          IsWithinBound(Evaluate("irfft(y, n)", {{"y", spectrum}, {"n", n}}), SignalOf(x), n))
          << n;
    }
  }
}

TEST_P(Fourier, PadsCutsAndScalesAlongAnyAxis) {
  const Shape shape = {5, 6, 3};
  std::int64_t turn = 0;
  for (const char* name : {"fft", "ifft", "rfft", "irfft", "hfft", "ihfft"}) {
    for (const char* norm : {"backward", "ortho", "forward"}) {
      for (const std::int64_t n : {3, 12}) {
        const std::int64_t axis = turn++ % 3;
        ExpectDefinition(absl::StrFormat("%s(x, %d, %d, '%s')", name, n, axis - 3, norm), name,
                         shape, {axis}, {n}, norm);
      }
    }
    const std::int64_t n = Definition(name).to_real ? 4 : 3;
    ExpectDefinition(absl::StrFormat("%s(x)", name), name, shape, {2}, {n});
  }
}

// The inputs of irfftn are not Hermitian, so this also shows that it ignores what NumPy ignores.
TEST_P(Fourier, OverRandomAxesMeetsTheBound) {
  std::mt19937 random(20);
  const auto below = [&](std::size_t n) { return static_cast<std::int64_t>(random() % n); };
  for (int i = 0; i < 120; ++i) {
    Shape shape(1 + below(5));
    for (std::int64_t& extent : shape) extent = 1 + below(shape.size() > 3 ? 3 : 7);
    Shape axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::shuffle(axes, random);
    axes.resize(1 + below(axes.size()));
    if (i % 10 == 0) axes.push_back(Shape(axes)[0]);
    Shape lengths;
    for (const std::int64_t axis : axes) lengths.push_back(i % 3 == 0 ? shape[axis] : 1 + below(5));
    const char* const name = std::array{"fft", "ifft", "rfft", "irfft"}[i % 4];
    const char* const norm = std::array{"backward", "ortho", "forward"}[below(3)];
    ExpectDefinition(absl::StrFormat("%sn(x, [%s], [%s], '%s')", name, absl::StrJoin(lengths, ","),
                                     absl::StrJoin(axes, ","), norm),
                     name, shape, axes, lengths, norm);
  }
}

TEST_P(Fourier, HasNumPysDefaultAxesAndLengths) {
  const Shape shape = {2, 3, 4, 5};
  ExpectDefinition("fft2(x)", "fft", shape, {2, 3}, {4, 5});
  ExpectDefinition("ifft2(x, axes=None)", "ifft", shape, {0, 1, 2, 3}, shape);
  ExpectDefinition("rfft2(x, (-1, 6))", "rfft", shape, {2, 3}, {4, 6});
  ExpectDefinition("irfft2(x)", "irfft", shape, {2, 3}, {4, 8});
  ExpectDefinition("fftn(x, s=(2, 7))", "fft", shape, {2, 3}, {2, 7});
  ExpectDefinition("rfftn(x)", "rfft", shape, {0, 1, 2, 3}, shape);
  ExpectDefinition("irfftn(x)", "irfft", shape, {0, 1, 2, 3}, {2, 3, 4, 8});
  ExpectDefinition("irfftn(x, (-1, -1), (3, 1))", "irfft", shape, {3, 1}, {5, 3});
  ExpectAll({{"fftn(arange(3), axes=())", {3}, {0, 1, 2}}, {"real(fftn(float64(7)))", {}, {7}}});
}

TEST_P(Fourier, HasNumPysDTypes) {
  using enum DType;
  const std::vector<std::array<DType, 3>> dtypes = {
      {kBool, kComplex128, kFloat64},     {kInt8, kComplex128, kFloat64},
      {kFloat16, kComplex64, kFloat16},   {kBFloat16, kComplex64, kFloat32},
      {kFloat32, kComplex64, kFloat32},   {kFloat64, kComplex128, kFloat64},
      {kComplex32, kComplex64, kFloat32}, {kComplex128, kComplex128, kFloat64}};
  for (const auto& [given, complex, real] : dtypes) {
    const std::string x = absl::StrFormat("(%s(full(3, 1)))", NameOf(given));
    EXPECT_EQ(Evaluate("ifft" + x).dtype(), complex) << x;
    const Tensor reals = Evaluate("hfft" + x);
    EXPECT_EQ(reals.dtype(), real) << x;
    EXPECT_EQ(SignalOf(reals).values, (std::vector<Wide>{4, 0, 0, 0})) << x;
  }
}

TEST_P(Fourier, OfNoElementsIsEmptyOrZeros) {
  ExpectAll({{"abs(fft(full((0, 4), 1)))", {0, 4}, {}},
             {"abs(rfft2(full((0, 3, 4), 1)))", {0, 3, 3}, {}},
             {"irfft(full((3, 0), 1), axis=0)", {4, 0}, {}},
             {"abs(fft(full((2, 0), 1), 2))", {2, 2}, {0, 0, 0, 0}},
             {"irfft(full(0, 1), 3)", {3}, {0, 0, 0}}});
}

TEST_P(Fourier, ReadsStridedAndOverlappingViewsAndLeavesThemAsTheyWere) {
  for (const char* name : {"fft", "rfft", "irfft"}) {
    const Tensor x = RandomTensor(InputDType(name, true), {60}, -1, 1, 1);
    for (const char* view : {"x[1:]", "x[::-3]", "reshape(x, (6, 10)).T", "x[2:][None, :9]",
                             "as_strided(x, (9, 16), (5, 1), 3)", "broadcast_to(x[:7], (3, 7))"}) {
      const std::string program =
          absl::StrFormat("y = %s(%s); y, where(any(y == y), x, 0)", name, view);
      const Signal dense = SignalOf(Evaluate(view, {{"x", x}}));
      const std::int64_t n =
          Definition(name).to_real ? 2 * dense.shape.back() - 2 : dense.shape.back();
      const Signal want = Definition(name).Apply(dense, std::ssize(dense.shape) - 1, n, "backward");
      for (const auto& results : EvaluateEachWay(program, {{"x", x}})) {
        EXPECT_TRUE(IsWithinBound(results[0], want, n)) << program;
        EXPECT_TRUE(Same(results[1], x)) << program;
      }
    }
  }
}

TEST_P(Fourier, OfANonFiniteValueSpoilsOnlyItsOwnLine) {
  for (const char* name : {"fft", "rfft", "irfft"}) {
    for (const std::int64_t n : {8, 15, 30, 131, 254, 262, 4096, 13'122}) {
      const Tensor x = RandomTensor(InputDType(name, n % 3 != 0), {9, n}, -1, 1, n);
      std::vector<Case> cases;
      for (const char* call : {"F(X, n)", "F(X.T, n, 0).T"}) {
        const auto of = [&](const char* operand) {
          return absl::StrReplaceAll(call, {{"F", name}, {"X", operand}});
        };
        cases.push_back({absl::StrFormat("y = x; y[2, 1] = nan; y[5, 3] = inf; a = %s; b = %s;"
                                         "2 * all(a == b, 1) + all(isfinite(b), 1)",
                                         of("x"), of("y")),
                         {9},
                         {3, 3, 0, 3, 3, 0, 3, 3, 3}});
      }
      ExpectAll(cases, {{"x", x}, {"n", n}});
    }
  }
  ExpectAll({{"imag(ifft(full(1, inf)))", {1}, {0}}});
}

TEST_P(Fourier, ToRealsIgnoresImaginaryPartsThatRealsDoNotHave) {
  for (const std::int64_t n : {1, 2, 8, 15, 131}) {
    const std::string program =
        "x = complex(full(n // 2 + 1, 1.), 0); x[::n // (2 - n % 2)] = complex(1., nan); irfft(x, "
        "n)";
    Signal spike = {{n}, std::vector<Wide>(n)};
    spike.values[0] = 1;
    for (const auto& results : EvaluateEachWay(program, {{"n", n}})) {
      EXPECT_TRUE(IsWithinBound(results[0], spike, n)) << n;
    }
  }
}

TEST_P(Fourier, RefusesBadArguments) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"fft(arange(0))", "axis 0 has length 0"},
      {"fft(arange(4), -1)", "has length -1"},
      {"irfft(arange(1))", "has length 0"},
      {"fftn(arange(4), 2**31 + 1)", "from 1 to 2**31"},
      {"fft(arange(4), 2.5)", "n must be an integer"},
      {"fft(3)", "axis -1 is out of range"},
      {"fft2(arange(4))", "axis -2 is out of range"},
      {"rfftn(3)", "at least one dimension"},
      {"irfftn(arange(4), axes=())", "at least one axis"},
      {"fft2(full((2, 2), 1), 3)", "a length in s for each axis: 2, not 1"},
      {"rfft(arange(4) * 1j)", "rfft takes a real operand, not complex128"},
      {"fft(arange(4), norm='unitary')", "ortho"}};
  for (const auto& [program, text] : cases) {
    EXPECT_TRUE(IsInvalid(StatusFor(program), text)) << program;
  }
  for (const char* huge :
       {"fft(arange(4), 2**31)", "fftn(full((1, 1, 1), 1), [2**31, 2**31, 2**31])",
        "irfft2(full((2, 2), 1), (2**31, 2**31))"}) {
    EXPECT_FALSE(StatusFor(huge).ok()) << huge;
  }
}

}  // namespace
}  // namespace tensorwire::testing
