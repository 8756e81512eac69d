#include "tests/ops/survey.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "core/status.h"
#include "tests/ops/references.h"
#include "tests/ops/samples.h"
#include "tests/support/elements.h"
#include "tests/support/local.h"

namespace tensorwire::testing {
namespace {

constexpr double kWrong = std::numeric_limits<double>::infinity();
constexpr std::size_t kOpsInGroup = 12;

// The bits of an integer or a bool, as the value that they stand for.
Int128 Wrap(Int128 value, DType dtype) {
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  const Int128 modulus = Int128{1} << (8 * SizeOf(dtype));
  const Int128 rest = value & (modulus - 1);
  return dtype <= DType::kInt64 && rest >= modulus / 2 ? rest - modulus : rest;
}

// Exact for every dtype.
LongComplex ElementAt(const Tensor& tensor, std::int64_t i) {
  const std::byte* element = &tensor.bytes()[i * SizeOf(tensor.dtype())];
  if (KindOf(tensor.dtype()) >= DTypeKind::kFloat) return ReadElement(tensor.dtype(), element);
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(tensor.dtype()));
  return static_cast<long double>(Wrap(bits, tensor.dtype()));
}

// From `got` to `exact`, in ULP of `scale`. Infinity stands for the power of two past the largest
// value.
double UlpsBetween(long double got, const Big& exact, long double scale, FloatFormat format) {
  if (exact.IsNan() || std::isnan(got)) return exact.IsNan() && std::isnan(got) ? 0 : kWrong;
  if (exact.IsInfinite()) return exact == got ? 0 : kWrong;
  const long double beyond = std::ldexp(2.0L, format.max_exponent);
  if (std::isinf(got) && exact / std::copysign(beyond, got) >= 1) return 0;
  const Big distance = Magnitude(std::clamp(got, -beyond, beyond) - exact);
  const int exponent = std::clamp(std::ilogb(scale), 1 - format.max_exponent, format.max_exponent);
  return static_cast<double>(std::ldexp(distance.Truncated(), format.precision - 1 - exponent));
}

bool AreOppositeZeros(long double got, const Big& exact) {
  return got == 0 && exact == 0 && std::signbit(got) != exact.SignBit();
}

using Values = std::array<LongComplex, 3>;

double IntegerError(const Reference& row, const Values& in, DType dtype, long double got,
                    DType result) {
  Int128 want = 0;
  if (row.integer != nullptr) {
    const int bits = dtype == DType::kBool ? 1 : 8 * static_cast<int>(SizeOf(dtype));
    want =
        row.integer({static_cast<Int128>(in[0].real()), static_cast<Int128>(in[1].real()), bits});
  } else {
    const Big exact = row.real({in[0].real(), in[1].real(), in[2].real(), {}});
    want = static_cast<Int128>(Big::Of(mpfr_fmod, exact, Big(0x1p64)).Truncated());
  }
  return Wrap(want, result) == static_cast<Int128>(got) ? 0 : kWrong;
}

double RealError(const Reference& row, const Values& in, FloatFormat format, long double got) {
  const RealOperands operands = {in[0].real(), in[1].real(), in[2].real(), format};
  const Big exact = row.real(operands);
  if (AreOppositeZeros(got, exact)) return kWrong;
  const long double floor = row.scale != nullptr ? row.scale(operands).Truncated() : 0;
  return UlpsBetween(got, exact, std::fmax(std::abs(exact.Truncated()), std::abs(floor)), format);
}

double ComplexError(const Reference& row, const Values& in, FloatFormat format, LongComplex got) {
  const ComplexOperands operands = {in[0], in[1], in[2], format};
  const bool has_domain = row.complex_domain != nullptr;
  if (has_domain && !row.complex_domain(operands)) return 0;
  const LongComplex exact = row.complex(operands);
  if (!has_domain &&
      (AreOppositeZeros(got.real(), exact.real()) || AreOppositeZeros(got.imag(), exact.imag()))) {
    return kWrong;
  }
  // A part that overflows leaves the other no ULP to be measured in, unless it is truly infinite.
  const auto size = [](long double part) { return std::isfinite(part) ? std::abs(part) : 0; };
  const long double scale = std::max(size(exact.real()), size(exact.imag()));
  if (scale > 2 * static_cast<long double>(format.Largest()) ||
      (has_domain && std::isinf(std::abs(exact)))) {
    return std::isinf(std::abs(got)) ? 0 : kWrong;
  }
  const double error = std::max(UlpsBetween(got.real(), exact.real(), scale, format),
                                UlpsBetween(got.imag(), exact.imag(), scale, format));
  return row.complex_allowance == nullptr
             ? error
             : error / static_cast<double>(row.complex_allowance(operands));
}

bool Covers(const Reference* row, DType dtype) {
  if (row == nullptr) return false;
  if (KindOf(dtype) == DTypeKind::kComplex) return row->complex != nullptr;
  return row->real != nullptr || (KindOf(dtype) < DTypeKind::kFloat && row->integer != nullptr);
}

std::string InWords(LongComplex value, DType dtype) {
  if (KindOf(dtype) == DTypeKind::kComplex)
    return absl::StrFormat("%.17g%+.17gi", value.real(), value.imag());
  return absl::StrFormat("%.*g", KindOf(dtype) == DTypeKind::kFloat ? 17 : 20, value.real());
}

}  // namespace

std::vector<std::vector<const ir::Op*>> OpGroups(DType dtype) {
  std::vector<std::vector<const ir::Op*>> groups;
  for (const ir::Op& op : ir::Catalogue()) {
    if (!op.result(dtype)) continue;
    if (groups.empty() || groups.back().size() == kOpsInGroup) groups.emplace_back();
    groups.back().push_back(&op);
  }
  return groups;
}

Finding Measure(const ir::Op& op, std::span<const Tensor> operands, const Tensor& results) {
  const Reference& row = *FindReference(op.traits.name);
  const DType dtype = operands.back().dtype();
  Finding finding{&op};
  for (std::int64_t i = 0; i < results.size(); ++i) {
    Values in = {};
    for (std::size_t k = 0; k < operands.size(); ++k) in[k] = ElementAt(operands[k], i);
    const LongComplex got = ElementAt(results, i);
    const double error = KindOf(dtype) == DTypeKind::kComplex
                             ? ComplexError(row, in, FormatOf(dtype), got)
                         : KindOf(dtype) == DTypeKind::kFloat
                             ? RealError(row, in, FormatOf(dtype), got.real())
                             : IntegerError(row, in, dtype, got.real(), results.dtype());
    if (error <= finding.worst_ulp) continue;
    const auto write = [&](std::string* out, LongComplex value) { *out += InWords(value, dtype); };
    finding.worst_ulp = error;
    finding.worst_case =
        absl::StrFormat("%s(%s) gave %s", op.traits.name,
                        absl::StrJoin(std::span(in).first(operands.size()), ", ", write),
                        InWords(got, results.dtype()));
  }
  return finding;
}

absl::StatusOr<std::vector<Finding>> Survey(engine::Engine& tested, engine::Engine& other,
                                            std::span<const ir::Op* const> group, DType dtype,
                                            std::int64_t count, std::uint64_t seed) {
  std::vector<std::vector<Tensor>> operands;
  std::vector<Input> inputs;
  std::vector<std::string> calls;
  for (const ir::Op* op : group) {
    if (!Covers(FindReference(op->traits.name), dtype)) {
      return absl::NotFoundError(absl::StrFormat("tests/ops/references.cc has nothing for %s of %s",
                                                 op->traits.name, NameOf(dtype)));
    }
    std::vector<std::string> names;
    for (const Tensor& operand : operands.emplace_back(SampleOperands(*op, dtype, count, seed))) {
      names.push_back(absl::StrCat("x", inputs.size()));
      inputs.push_back({names.back(), operand});
    }
    calls.push_back(absl::StrCat(op->traits.name, "(", absl::StrJoin(names, ", "), ")"));
  }
  const std::string program = absl::StrJoin(calls, ", ");
  TW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, EvaluateLocal(tested, program, inputs));
  TW_ASSIGN_OR_RETURN(const std::vector<Tensor> others, EvaluateLocal(other, program, inputs));

  std::vector<Finding> findings;
  for (std::size_t i = 0; i < group.size(); ++i) {
    Finding& finding = findings.emplace_back(Measure(*group[i], operands[i], results[i]));
    if (group[i]->traits.same_bits)
      finding.difference = FindDifference(results[i], others[i]).value_or("");
  }
  return findings;
}

}  // namespace tensorwire::testing
