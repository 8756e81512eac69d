// The special functions that MPFR lacks, from their definitions and textbook series. Each is good
// to 70 bits or more.

#pragma once

#include "tests/ops/big.h"

namespace tensorwire::testing::big {

Big Exp(const Big& x);
Big Log(const Big& x);
Big Log1p(const Big& x);
Big Sqrt(const Big& x);
Big Pi();

// log(e^(rate x) + e^(rate y)) / rate.
Big LogAddExp(const Big& x, const Big& y, const Big& rate);

Big Erfcx(const Big& x);
Big Erfinv(const Big& x);
Big Ndtr(const Big& x);
Big LogNdtr(const Big& x);
Big Ndtri(const Big& p);

// The modified Bessel function of order 0 or 1, and its product with exp(-|x|).
Big BesselI(int order, const Big& x);
Big ScaledBesselI(int order, const Big& x);

}  // namespace tensorwire::testing::big
