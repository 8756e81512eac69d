"""Polynomials for kernels/ops/logaddexp2.h.

Every width writes log2(1 + p) = p (1 + (1 - p) R(p)) for 0 <= p <= 1, which is exact at both ends.
"""

from collections.abc import Sequence

from mpmath import mp, mpf

from exp2 import fit_power
from fitting import DOUBLE, FLOAT, IMMEDIATE, Fit, fit_polynomial
from header import constant, family, polynomial


def _fit_log(bits: Sequence[int], *, in_complement: bool) -> Fit:
    """Fits R in p, or in 1 - p, to a small relative error in the logarithm."""

    def p_of(t: mpf) -> mpf:
        return 1 - t if in_complement else t

    def quotient(t: mpf) -> mpf:
        return mp.log(1 + p_of(t), 2) / p_of(t)

    return fit_polynomial(
        lambda t: (quotient(t) - 1) / (1 - p_of(t)),
        (0, 1),
        bits,
        lambda t: (1 - p_of(t)) / quotient(t),
    )


def _plain(scalar: str, power_bits: Sequence[int], log_bits: Sequence[int]) -> str:
    power = polynomial(scalar, "Power", fit_power(power_bits))
    quotient = _fit_log(log_bits, in_complement=True).after_one()
    return power + polynomial(scalar, "Quotient", quotient)


def _double() -> str:
    """2^r = 1 + r (kLn2 + r Curve(r)), so that the largest step can be compensated."""
    power = fit_power([DOUBLE] * 10 + [IMMEDIATE] * 2)
    _, ln2, *curve = power.coefficients
    log = _fit_log([DOUBLE] * 15 + [IMMEDIATE] * 7, in_complement=False)
    return (
        constant("double", "kLn2", ln2)
        + polynomial("double", "Curve", Fit(curve, power.error))
        + polynomial("double", "Log", log)
    )


def section() -> str:
    """Logaddexp2Fit."""
    members = {
        "Half": _plain("float", [FLOAT] * 4, [FLOAT] * 5),
        "BFloat16": _plain("float", [FLOAT] * 3, [FLOAT] * 4),
        "float": _plain("double", [DOUBLE] * 2 + [IMMEDIATE] * 4, [DOUBLE] + [IMMEDIATE] * 9),
        "double": _double(),
    }
    return family("Logaddexp2Fit", members)
