"""Polynomials for kernels/ops/exp2.h: 2^r for |r| <= 1/2."""

from collections.abc import Sequence

import numpy as np
from mpmath import mp

from fitting import DOUBLE, FLOAT, IMMEDIATE, Fit, fit_polynomial
from header import constant, family, polynomial
from narrow import Problem, magnitudes, search


def fit_power(bits: Sequence[int]) -> Fit:
    """Minimises the relative error, with a constant term of 1. `bits` is for the other terms."""
    fit = fit_polynomial(lambda r: (2**r - 1) / r, (-0.5, 0.5), bits, lambda r: r / 2**r)
    return fit.after_one()


def _narrow(type_name: str, name: str, lead: float, degree: int) -> str:
    values = magnitudes(type_name)
    x = np.concatenate([-values, values])
    x = x[(x > np.log2(values[1]) - 2) & (x < np.log2(values[-1]))]  # The rest give 0 or infinity.
    r, scale = x - np.rint(x), np.exp2(np.rint(x))
    exact = np.array([float(mp.power(2, value)) for value in x])
    problem = Problem(type_name, t=r, factor=scale, exact=exact, lead=lead)
    return polynomial("float", name, search(problem, degree))


def _double() -> str:
    """2^r = 1 + kSlope r + r Rest(r), where Rest starts with what rounding took from ln 2."""
    slope = float(mp.log(2))
    bits = [DOUBLE] * 10 + [IMMEDIATE] * 2
    rest = fit_polynomial(lambda r: (2**r - 1) / r - slope, (-0.5, 0.5), bits, lambda r: r / 2**r)
    return constant("double", "kSlope", slope) + polynomial("double", "Rest", rest)


def section() -> str:
    """Exp2Fit."""
    members = {
        "Half": _narrow("Half", "PowerLessOne", lead=1, degree=5),
        "BFloat16": _narrow("BFloat16", "Power", lead=0, degree=4),
        "float": polynomial("float", "Power", fit_power([FLOAT] * 6)),
        "double": _double(),
    }
    return family("Exp2Fit", members)
