#include "tests/support/model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/support/elements.h"

namespace tensorwire::testing {
namespace {

using Line = std::vector<long double>;

// Kahan's sum, so that the model is well within an ULP of float64.
long double TotalOf(const Line& line, const std::function<long double(long double)>& term) {
  long double total = 0;
  long double lost = 0;
  for (const long double value : line) {
    const long double next = term(value) - lost;
    const long double sum = total + next;
    lost = std::isfinite(sum) ? (sum - total) - next : 0;
    total = sum;
  }
  return total;
}

// The first NaN, or else the first of the least or greatest.
std::size_t PlaceOfExtreme(const Line& line, bool greatest) {
  auto place = std::ranges::find_if(line, [](long double x) { return std::isnan(x); });
  if (place == line.end()) {
    place = greatest ? std::ranges::max_element(line) : std::ranges::min_element(line);
  }
  return place - line.begin();
}

long double ReduceLine(const std::string& name, const Line& line) {
  const auto count = static_cast<long double>(line.size());
  const auto zeros = static_cast<long double>(std::count(line.begin(), line.end(), 0));
  if (name == "any") return zeros < count ? 1 : 0;
  if (name == "all") return zeros == 0 ? 1 : 0;
  if (name == "prod") return std::accumulate(line.begin(), line.end(), 1.0L, std::multiplies());
  if (name == "min" || name == "max") return line[PlaceOfExtreme(line, name == "max")];
  if (name.starts_with("arg")) return PlaceOfExtreme(line, name == "argmax");
  if (name == "logsumexp")
    return std::log(TotalOf(line, [](long double x) { return std::exp(x); }));
  const long double sum = TotalOf(line, [](long double x) { return x; });
  if (name == "sum") return sum;
  const long double mean = sum / count;
  if (name == "mean") return mean;
  const long double variance =
      TotalOf(line, [&](long double x) { return (x - mean) * (x - mean); }) / count;
  return name == "var" ? variance : std::sqrt(variance);
}

int FractionBits(DType dtype) {
  if (dtype == DType::kFloat16) return 10;
  if (dtype == DType::kBFloat16) return 7;
  return dtype == DType::kFloat32 ? 23 : 52;
}

}  // namespace

Model Model::Of(const TensorView& view) {
  return Generate(view.shape(), [&](const Shape& index) {
    const std::int64_t offset =
        std::inner_product(index.begin(), index.end(), view.strides().begin(), std::int64_t{0});
    const auto size = static_cast<std::int64_t>(SizeOf(view.dtype()));
    return ReadElement(view.dtype(), view.data() + offset * size).real();
  });
}

Model Model::Generate(const Shape& shape, const std::function<long double(const Shape&)>& element) {
  Model model{shape, Line(ElementCount(shape))};
  Shape index(shape.size(), 0);
  for (long double& value : model.values) {
    value = element(index);
    for (std::size_t d = shape.size(); d-- > 0; index[d] = 0) {
      if (++index[d] < shape[d]) break;
    }
  }
  return model;
}

long double Model::At(const Shape& index) const {
  const std::int64_t* at = index.data() + (index.size() - shape.size());
  std::int64_t position = 0;
  for (const std::int64_t extent : shape) position = position * extent + *at++ % extent;
  return values[position];
}

Model ReduceModel(const std::string& name, const Model& x, const Shape& axes) {
  Shape kept = x.shape;
  for (const std::int64_t axis : axes) kept[axis] = 1;
  const Model numbering{kept, [&] {
                          Line numbers(ElementCount(kept));
                          std::iota(numbers.begin(), numbers.end(), 0);
                          return numbers;
                        }()};
  std::vector<Line> lines(numbering.values.size());
  const bool running = name == "cumsum";
  const long double* next = x.values.data();
  Model result = Model::Generate(x.shape, [&](const Shape& index) {
    Line& line = lines[static_cast<std::size_t>(numbering.At(index))];
    return line.emplace_back(*next++ + (running && !line.empty() ? line.back() : 0));
  });
  if (running) return result;
  result = {kept, {}};
  for (const Line& line : lines) result.values.push_back(ReduceLine(name, line));
  return result;
}

::testing::AssertionResult Agrees(const Tensor& got, const Model& want, double ulps, double scale) {
  if (got.shape() != want.shape) {
    return ::testing::AssertionFailure()
           << "shape " << ToString(got.shape()) << " is not " << ToString(want.shape);
  }
  const bool is_float = KindOf(got.dtype()) == DTypeKind::kFloat;
  const double epsilon = is_float ? std::ldexp(ulps, -FractionBits(got.dtype())) : 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    alignas(16) std::array<std::byte, 16> element{};
    WriteElement(got.dtype(), static_cast<double>(want.values[i]), element.data());
    const double rounded = ReadElement(got.dtype(), element.data()).real();
    const double value = ValueAt(got, i);
    if (value == rounded || (std::isnan(value) && std::isnan(rounded))) continue;
    const double bound = epsilon * std::max(std::abs(rounded), scale);
    if (std::isfinite(rounded) && std::abs(value - want.values[i]) <= bound) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << value << ", not " << rounded;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tensorwire::testing
