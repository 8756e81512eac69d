// log(sum(exp(x))) in one pass, without overflow.

#ifndef TENSORWIRE_KERNELS_OPS_LOGSUMEXP_H_
#define TENSORWIRE_KERNELS_OPS_LOGSUMEXP_H_

#include "kernels/ops/accumulator.h"
#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

// The state is the greatest value so far, and the sum of exp(x - greatest) over all the others. A
// new greatest value scales that sum down. Leaving out the greatest one's own term of 1 keeps terms
// that are tiny beside it: logsumexp([0, -50]) is 2e-22, and not 0.
template <class T>
struct LogsumexpAccumulator {
  static constexpr AccumulatorTraits kTraits = {"logsumexp", "logsumexp", 20, true};
  static constexpr bool kTakes = NativeFloat<T>;

  struct State {
    double others;
    double error;  // What rounding has taken from `others`. Terms in float32 do not need it.
    T greatest;
  };

  static TW_INLINE State Empty() { return {0, 0, -Infinity<T>()}; }

  static TW_INLINE State Add(State state, T x) {
    const T below = x - state.greatest;
    return below <= 0 ? Plus(state, libm::Exp(below)) : Absorb({0, 0, x}, state);
  }

  static TW_INLINE State Merge(State a, State b) {
    const bool swaps = b.greatest > a.greatest;
    return Absorb(swaps ? b : a, swaps ? a : b);
  }

  static TW_INLINE double Result(State state) {
    return state.greatest + libm::Log1p(state.others + state.error);
  }

 private:
  static TW_INLINE State Plus(State state, double term) {
    const double sum = state.others + term;
    if constexpr (kIsSame<T, double>) state.error += SumError(state.others, term, sum);
    return {sum, state.error, state.greatest};
  }

  // `high` has the greater value, unless either is NaN.
  //
  // Ascending values scale the sum at every step, and exp's rounding errors would add up. Near 1
  // the factor is therefore 1 + expm1, whose error is as small as the step.
  static TW_INLINE State Absorb(State high, State low) {
    const T below = low.greatest - high.greatest;
    if (IsNan(below)) return {0, 0, Max(high.greatest, low.greatest)};  // Or equal infinities.
    const double terms = (1 + low.others) + low.error;
    if (below < T{-0.5}) return Plus(high, terms * libm::Exp(below));
    high.error += low.error;
    return Plus(Plus(Plus(high, low.others), 1), terms * libm::Expm1(below));
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_LOGSUMEXP_H_
