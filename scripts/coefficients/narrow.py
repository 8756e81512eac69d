"""Searches for float32 polynomials that round correctly on every input of a 16-bit type.

The polynomial need not be close to the function everywhere: each result only has to land in the
interval that rounds to the right 16-bit value. A linear program finds the polynomial that stays
furthest inside all those intervals, and a seeded random walk then finds a neighbour for which the
roundings of Horner's rule in float32 also fall the right way.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from scipy.optimize import linprog

# Float32 values are held in doubles, where their products are exact.
Array = NDArray[np.float64]

_UNIT = 2.0**-22  # A relative error of the size that matters, to keep the solver well scaled.
_HARD_CASES = 400
_STEPS = 300
_CANDIDATES = 256


def to_float32(x: Array | float) -> Array:
    """Rounds to float32."""
    return np.asarray(x, np.float32).astype(np.float64)


def fma(a: Array | float, b: Array | float, c: Array | float) -> Array:
    """A float32 fma, but for rare double rounding. The exhaustive C++ tests have the last word."""
    return to_float32(a * b + c)


def horner(t: Array, coefficients: Array) -> Array:
    """Evaluates in float32, constant term first."""
    total: Array = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, t, coefficient)
    return total


def magnitudes(type_name: str) -> Array:
    """Every finite value >= 0 of Half or BFloat16, in increasing order."""
    if type_name == "Half":
        return np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    return (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)


@dataclass(frozen=True)
class Problem:
    """For each input, factor * (lead + polynomial(t)), as one fma, must round as `exact` does."""

    type_name: str
    t: Array
    factor: Array
    exact: Array
    lead: float = 0

    def intervals(self) -> tuple[Array, Array]:
        """Bounds on each result, such that rounding to float32 and then to 16 bits is right."""
        values = magnitudes(self.type_name)
        values = np.append(values, 2 * values[-1] - values[-2])
        midpoints = (values[:-1] + values[1:]) / 2
        # A tie goes to the even neighbour, which so gains half a float32 step from the odd one.
        half_steps = np.spacing(midpoints.astype(np.float32)).astype(np.float64) / 2
        bounds = midpoints + half_steps * (-1) ** np.arange(len(midpoints))
        bounds = np.append(-values[1], bounds)
        index = np.searchsorted(midpoints, self.exact)
        return bounds[index], bounds[index + 1]


def _widest_margin(problem: Problem, basis: Array) -> Array:
    """Combines the basis polynomials (rows) so as to maximise the least relative margin."""
    low, high = problem.intervals()
    values = np.vander(problem.t, len(basis), increasing=True) @ basis.T
    rows = values * (problem.factor / problem.exact)[:, None]
    fixed = problem.lead * problem.factor / problem.exact
    start = to_float32(np.linalg.lstsq(rows, 1 - fixed)[0].astype(np.float64))
    result = rows @ start + fixed
    room = np.concatenate([high / problem.exact - result, result - low / problem.exact]) / _UNIT
    constraints = np.column_stack([np.vstack([rows, -rows]), np.ones(len(room))])
    objective = np.append(np.zeros(len(basis)), -1)
    solution = linprog(objective, constraints, room, bounds=(None, None), method="highs-ds")
    return to_float32((start + solution.x[:-1] * _UNIT) @ basis)


def search(problem: Problem, degree: int) -> list[float]:
    """Returns the coefficients, constant term first. Raises if the degree is too low."""
    low, high = problem.intervals()

    def margins(coefficients: Array, cases: NDArray[np.intp]) -> Array:
        value = horner(problem.t[cases], coefficients)
        result = fma(problem.factor[cases], value, problem.lead * problem.factor[cases])
        margin: Array = np.minimum(result - low[cases], high[cases] - result)
        return margin / problem.exact[cases]

    domain = [problem.t.min(), problem.t.max()]
    basis = np.zeros((degree + 1, degree + 1))
    for k in range(degree + 1):
        basis[k, : k + 1] = Chebyshev.basis(k, domain).convert(kind=Polynomial).coef

    best = _widest_margin(problem, basis)
    everything = np.arange(len(problem.t))
    random = np.random.default_rng(0)
    for _ in range(_STEPS):
        margin = margins(best, everything)
        if margin.min() > 0:
            return [float(c) for c in best]
        hard = np.argsort(margin, kind="stable")[:_HARD_CASES]
        sizes = _UNIT * 2.0 ** random.integers(-5, 1, (_CANDIDATES, 1))
        candidates = to_float32(
            best + (random.normal(size=(_CANDIDATES, degree + 1)) * sizes) @ basis
        )
        misses = (margins(candidates.T[:, :, None], hard) <= 0).sum(axis=1)
        if misses.min() <= (margin <= 0).sum() + 1:  # A step uphill gets out of local minima.
            best = candidates[misses.argmin()]
    raise ValueError(f"no {problem.type_name} polynomial of degree {degree} was found")
