// What an op says about itself. The planner, the catalogue, the tests and the benchmarks read it.

#ifndef TENSORWIRE_KERNELS_OPS_TRAITS_H_
#define TENSORWIRE_KERNELS_OPS_TRAITS_H_

namespace tensorwire::ops {

enum class Accepts {
  kReal,  // Computes in the four float types; the planner casts integers and bool to float32 first.
  kAll,
};

// The largest error in ULP: 0 is exact and 0.5 is correctly rounded.
struct ErrorBounds {
  double float16, bfloat16, float32, float64;
};

struct Range {
  double low, high;
};

struct Traits {
  const char* name;
  const char* alias;  // "" if none.
  const char* summary;
  int arity;
  Accepts accepts;
  int cost;  // Rough GPU instructions per float32 element.
  ErrorBounds max_ulp;
  const char* accuracy_note;  // What max_ulp leaves unsaid, or "".
  Range useful_range;         // Where benchmarks draw uniform inputs.
};

}  // namespace tensorwire::ops

#endif  // TENSORWIRE_KERNELS_OPS_TRAITS_H_
