// Measures the error of an op's result on any input. Shares no code or method with kernels/ops.
//
//   const Oracle oracle("erfinv", kFloat32Format);
//   double ulps = oracle.UlpError(got, x);

#ifndef TENSORWIRE_TESTS_SUPPORT_ORACLE_H_
#define TENSORWIRE_TESTS_SUPPORT_ORACLE_H_

#include <string_view>

#include "tests/support/golden.h"

namespace tensorwire::testing {

// Immutable and thread-safe. For float32 and the 16-bit formats it works in double, is good to
// 10^-5 ULP and is fast enough for all 2^32 inputs. For float64 it works in long double, is good to
// 0.01 ULP and takes up to a microsecond a call.
class Oracle {
 public:
  // `format` is that of the results. Throws std::invalid_argument for an op it does not know.
  Oracle(std::string_view op, FloatFormat format);

  // The distance from `got` to the exact op(x) or op(x, y), in ULP of the latter; for complex abs,
  // x and y are the two parts. logaddexp2 is measured in ULP of the larger of |result| and |max(x,
  // y)|. Infinite for a wrong NaN, infinity or sign of zero, and for a result that overflows too
  // early or too late.
  double UlpError(double got, double x, double y = 0) const;

 private:
  template <class Real>
  double Distance(double got, Real exact, double least_scale) const;

  FloatFormat format_;
  long double overflow_threshold_;
  bool scales_by_operands_;
  double (*in_double_)(double, double) = nullptr;
  long double (*in_long_double_)(long double, long double) = nullptr;
};

}  // namespace tensorwire::testing

#endif  // TENSORWIRE_TESTS_SUPPORT_ORACLE_H_
