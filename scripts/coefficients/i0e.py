"""Polynomials for kernels/ops/i0e.h."""

from mpmath import mp, mpf
from scipy import special

from fitting import DOUBLE, IMMEDIATE, chebyshev_nodes, fit_polynomial, fit_rational
from header import constant, family, polynomial
from narrow import Problem, fma, magnitudes, search, to_float32
from rsqrt import rough_rsqrt


def _i0e(x: mpf) -> mpf:
    with mp.workprec(160):
        return mp.besseli(0, x) * mp.exp(-x)


def _narrow(type_name: str, shift: float, degree: int) -> str:
    """i0e(x) = r Scaled(x r^2 - 1/4), with r = RoughRsqrt(x + shift)."""
    x = magnitudes(type_name)
    r = rough_rsqrt(to_float32(x + shift))
    t = fma(to_float32(x * r), r, -0.25)
    problem = Problem(type_name, t=t, factor=r, exact=special.i0e(x))
    return constant("float", "kShift", shift) + polynomial(
        "float", "Scaled", search(problem, degree)
    )


def _float() -> str:
    """i0e(x) = r Scaled(r^2 - kCentre) in double, with r = 1 / sqrt(2 (x + shift))."""
    shift = 8
    centre = 1 / (4 * shift)

    def scaled(t: mpf) -> mpf:
        return _i0e(1 / (2 * (t + centre)) - shift) / mp.sqrt(t + centre)

    bits = [DOUBLE] * 5 + [IMMEDIATE] * 14
    fit = fit_polynomial(scaled, (-centre, centre), bits, lambda t: 1 / scaled(t))
    return (
        constant("float", "kShift", shift)
        + constant("double", "kCentre", centre)
        + polynomial("double", "Scaled", fit, "SplitHorner")
    )


def _double() -> str:
    """1 / (2 pi i0e(x)^2) = x + Numerator(x) / Denominator(x), for all x >= 0."""
    nodes = [6 * s / (1 - s) for s in chebyshev_nodes(0, 1, 240)]

    def total(x: mpf) -> mpf:
        return 1 / (2 * mp.pi * _i0e(x) ** 2)

    # Near zero nothing dilutes the roundings of the two polynomials. They are least if both start
    # high in their binades, and at values whose ratio is all but exactly 1 / (2 pi).
    at_zero = min(
        (1.5625 + k * 2.0**-52 for k in range(64)),
        key=lambda d: abs(d / (2 * mp.pi) - float(d / (2 * mp.pi))),
    )
    above, below = fit_rational(
        lambda x: total(x) - x, nodes, 18, lambda x: 1 / (2 * total(x)), at_zero
    )
    return (
        constant("double", "kTwoOverPi", 2 / mp.pi)
        + constant("double", "kTwoOverPiLow", 2 / mp.pi - float(2 / mp.pi))
        + polynomial("double", "Numerator", above)
        + polynomial("double", "Denominator", below)
    )


def section() -> str:
    """I0eFit."""
    members = {
        "Half": _narrow("Half", shift=4, degree=13),
        "BFloat16": _narrow("BFloat16", shift=4, degree=9),
        "float": _float(),
        "double": _double(),
    }
    return family("I0eFit", members)
