"""Polynomials for kernels/ops/erfinv.h, which approximates erfinv(x) / x in t = log2(1 - x^2)."""

from collections.abc import Sequence

import numpy as np
from mpmath import mp, mpf
from scipy import special

from fitting import DOUBLE, FLOAT, IMMEDIATE, Fit, fit_polynomial
from header import constant, family, polynomial
from narrow import Problem, fma, horner, magnitudes, search, to_float32

_LEAST_MANTISSA = 181 / 256  # As in SplitExponent.


def _quotient(t: mpf) -> mpf:
    with mp.workprec(160):
        x = mp.sqrt(1 - 2**t)
        return mp.erfinv(x) / x


def _fit_log(bits: Sequence[int]) -> Fit:
    """log2(1 + f) = f Log(f), to a small absolute error."""
    domain = (_LEAST_MANTISSA - 1, 2 * _LEAST_MANTISSA - 1)
    return fit_polynomial(lambda f: mp.log(1 + f, 2) / f, domain, bits, lambda f: f)


def _narrow(type_name: str, log_degree: int, degree: int) -> str:
    log = _fit_log([FLOAT] * (log_degree + 1))
    x = magnitudes(type_name)
    x = x[(x > 0) & (x < 1)]
    u = fma(-x, x, 1)
    exponent = np.frexp(u / _LEAST_MANTISSA)[1] - 1
    f = np.ldexp(u, -exponent) - 1
    t = fma(f, horner(f, to_float32(np.array(log.coefficients))), exponent.astype(np.float64))
    problem = Problem(type_name, t=t, factor=x, exact=special.erfinv(x))
    return polynomial("float", "Log", log) + polynomial(
        "float", "Quotient", search(problem, degree)
    )


def _piece(scalar: str, domain: tuple[float, float], centre: float, bits: Sequence[int]) -> str:
    """quotient(t) = kIntercept + kSlope t + Bend(t - kCentre), where the line has few bits."""
    low, high = (mpf(end) for end in domain)
    slope = mp.nint(256 * (_quotient(high - 0.001) - _quotient(low)) / (high - low)) / 256
    if high == 0:
        intercept = mpf(7) / 8  # Below quotient(0), for a positive Bend keeps the sign of zero.
    else:
        intercept = mp.nint(256 * (_quotient(mpf(centre)) - slope * centre)) / 256
    bend = fit_polynomial(
        lambda s: _quotient(s + centre) - intercept - slope * (s + centre),
        (domain[0] - centre, domain[1] - centre),
        bits,
        lambda s: 1 / _quotient(s + centre),
    )
    return (
        constant(scalar, "kIntercept", intercept)
        + constant(scalar, "kSlope", slope)
        + constant(scalar, "kCentre", centre)
        + polynomial(scalar, "Bend", bend)
    )


def section() -> str:
    """ErfinvFit, ErfinvBodyFit and ErfinvTailFit."""
    common = {
        "Half": _narrow("Half", log_degree=5, degree=7),
        "BFloat16": _narrow("BFloat16", log_degree=3, degree=4),
        "float": constant("float", "kTailBelow", 2**-8)
        + polynomial("float", "Log", _fit_log([FLOAT] * 9)),
        "double": constant("double", "kTailBelow", 2**-9)
        + polynomial("double", "Log", _fit_log([DOUBLE] * 9 + [IMMEDIATE] * 10)),
    }
    body = {
        "float": _piece("float", (-8, 0), 0, [FLOAT] * 11),
        "double": _piece("double", (-9, 0), -4, [DOUBLE] * 11 + [IMMEDIATE] * 13),
    }
    tail = {
        "float": _piece("float", (-23, -8), -15, [FLOAT] * 13),
        "double": _piece("double", (-52, -9), -30, [DOUBLE] * 37),
    }
    return (
        family("ErfinvFit", common) + family("ErfinvBodyFit", body) + family("ErfinvTailFit", tail)
    )
