// What an op says about itself. The planner, the catalogue, the tests and the benchmarks read it.

#ifndef TENSORWIRE_KERNELS_OPS_TRAITS_H_
#define TENSORWIRE_KERNELS_OPS_TRAITS_H_

namespace tensorwire::ops {

// A set of kinds of dtype. Bit k stands for the DTypeKind whose value is k.
enum class Accepts : unsigned {
  kBool = 1,
  kIntegers = 2,
  kFloats = 4,
  kComplex = 8,
  kRealNumbers = kIntegers | kFloats,
  kNumbers = kRealNumbers | kComplex,
  kAll = kBool | kNumbers,
};

constexpr Accepts operator|(Accepts a, Accepts b) {
  return static_cast<Accepts>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

constexpr bool Contains(Accepts set, Accepts kinds) { return (set | kinds) == set; }

// What becomes of bools and integers that an op does not compute in. Each op does as the function
// of its name does in NumPy or SciPy, except that none picks float16.
enum class Lift {
  kToFloat,  // float32 for up to 16 bits, and otherwise float64.
  kToFloat64,
  kToInt8,  // For an op that takes every integer, and so lifts only bools.
  kNever,
};

// The largest error in ULP, on either backend: 0 is exact and 0.5 is correctly rounded. Integer and
// bool results are always exact.
struct ErrorBounds {
  constexpr ErrorBounds AndComplex(double up_to_64, double for_128) const {
    return {float16, bfloat16, float32, float64, up_to_64, for_128};
  }

  double float16, bfloat16, float32, float64;
  // Of each part, in ULP of the larger part of the result. The first is for complex32 too.
  double complex64 = 0, complex128 = 0;
};

constexpr ErrorBounds Exact() { return {0, 0, 0, 0}; }
constexpr ErrorBounds CorrectlyRounded() { return {0.5, 0.5, 0.5, 0.5}; }

// For an op whose 16-bit results are its float32 results, rounded again. An ULP of float32 is at
// most 2^-13 of theirs, so this holds for a `float32` of up to 80.
constexpr ErrorBounds Ulps(double float32, double float64) {
  return {0.51, 0.51, float32, float64};
}

struct Range {
  double low, high;
};

// For each operand, what it adds to its own gradient: a program in the operands x, y and z, the
// result r, and the result's gradient g. So that of sin is "g * cos(x)". It is "0" if the op is
// piecewise constant in that operand, or for a condition. One that ends in `where` says that the
// operand may be unused.
//
// It is linear in g, which only its last expression names. It may also call the functions of
// kernels/lang/grad/formula_functions.h.
using Derivatives = const char* [3];

// In place of a derivative that has no formula in our ops.
inline constexpr const char* kRefused = "refused";

struct Traits {
  const char* name;  // The op's struct is this in CamelCase.
  const char* alias = "";
  const char* header;  // The op is in kernels/ops/<header>.h.
  const char* summary;
  int arity;           // 1 to 3.
  int conditions = 0;  // How many leading operands are bool, whatever the op computes in.
  Accepts accepts;     // The kinds that it computes in.
  Lift lift = Lift::kToFloat;
  int cost;                // Rough GPU instructions per float32 element.
  int complex_cost = 0;    // The same for a complex element, if that takes many more.
  bool same_bits = false;  // Whether the CPU and the GPU agree to the bit, NaN payloads aside.
  bool listed = true;      // Whether a program can name it.
  ErrorBounds max_ulp;
  const char* accuracy_note = "";                   // What max_ulp leaves unsaid.
  Range useful_range = {.low = -100, .high = 100};  // Where benchmarks draw uniform inputs.
  Derivatives derivatives = {};                     // None if the result is never a float.
  Derivatives complex_derivatives = {};             // Those that differ for complex operands.
};

}  // namespace tensorwire::ops

#endif  // TENSORWIRE_KERNELS_OPS_TRAITS_H_
