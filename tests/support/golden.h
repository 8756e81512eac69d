// Reads the golden vectors (see tests/golden/README.md) and measures results against them.
//
//   for (const auto& directory : GoldenDirectories()) {
//     for (const GoldenCase& row : ReadGoldenCases(directory, "exp2", "float32")) {
//       EXPECT_LE(row.UlpError(MyExp2(static_cast<float>(row.x))), 1) << row.text;
//     }
//   }

#ifndef TENSORWIRE_TESTS_SUPPORT_GOLDEN_H_
#define TENSORWIRE_TESTS_SUPPORT_GOLDEN_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwire::testing {

struct FloatFormat {
  int precision;     // Significant bits, the leading one included.
  int max_exponent;  // The least normal exponent is 1 - max_exponent.

  // The spacing of this format's numbers at a finite `value`.
  double Ulp(double value) const;
  double Largest() const;
};

inline constexpr FloatFormat kFloat16Format = {.precision = 11, .max_exponent = 15};
inline constexpr FloatFormat kBFloat16Format = {.precision = 8, .max_exponent = 127};
inline constexpr FloatFormat kFloat32Format = {.precision = 24, .max_exponent = 127};
inline constexpr FloatFormat kFloat64Format = {.precision = 53, .max_exponent = 1023};

// One row of a .csv file. Every value is exact in the file's dtype.
struct GoldenCase {
  double x = 0;  // The operand, the first operand or the real part.
  double y = 0;  // The second operand or the imaginary part, if there is one.
  double want = 0;
  double want_ulp = 0;
  double residual = 0;    // (exact - want) / want_ulp.
  double error_unit = 0;  // want_ulp, or logaddexp2's larger unit.
  std::string text;       // The row as written, for failure messages.

  // The distance from the exact result. Infinite for a wrong NaN, infinity or sign of zero.
  double UlpError(double got) const;
};

// The project's own directory first: $TENSORWIRE_GOLDEN_DIR, or else the compile definition of that
// name. Then $TENSORWIRE_EXTRA_GOLDEN_DIR, if it is set.
std::vector<std::string> GoldenDirectories();

// Both readers take an op's name ("i0e") and a dtype's ("float32", "complex64"). They return
// nothing if the directory has no such file, and throw std::runtime_error if it is malformed.
std::vector<GoldenCase> ReadGoldenCases(std::string_view directory, std::string_view op,
                                        std::string_view dtype);

// Entry i is the result for the float16 or bfloat16 input whose bits are i.
std::vector<std::uint16_t> ReadGoldenTable(std::string_view directory, std::string_view op,
                                           std::string_view dtype);

// Whether two values of a 16-bit format have the same bits or are both NaN.
bool SameBitsOrBothNan(FloatFormat format, std::uint16_t a, std::uint16_t b);

}  // namespace tensorwire::testing

#endif  // TENSORWIRE_TESTS_SUPPORT_GOLDEN_H_
