"""Near-minimax polynomial and rational fits whose coefficients are machine numbers.

Least squares on Chebyshev nodes, reweighted a few times, comes close to the minimax error. It all
runs in mpmath, so the result does not depend on the machine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mpmath import mp, mpf

mp.prec = 500  # The normal equations square an already poor condition number.

# Significant bits of a coefficient.
FLOAT = 24
DOUBLE = 53
IMMEDIATE = 21  # A double whose low word is zero, which fits inside a GPU instruction.

Function = Callable[[mpf], mpf]
Vector = Sequence[mpf]


@dataclass(frozen=True)
class Fit:
    """Coefficients, constant term first, and the largest weighted error on the nodes."""

    coefficients: list[float]
    error: float

    def after_one(self) -> "Fit":
        """The polynomial 1 + t * self(t)."""
        return Fit([1.0, *self.coefficients], self.error)


def chebyshev_nodes(low: float, high: float, count: int) -> list[mpf]:
    """Returns points inside (low, high) that crowd towards its ends."""
    middle, radius = (mpf(high) + low) / 2, (mpf(high) - low) / 2
    return [middle - radius * mp.cospi(mpf(2 * i + 1) / (2 * count)) for i in range(count)]


def round_to_bits(value: mpf, bits: int) -> mpf:
    """Rounds to the nearest number with that many significant bits."""
    with mp.workprec(bits):
        return +value


def _solve(columns: Sequence[Vector], target: Vector, bits: Sequence[int] | None) -> list[mpf]:
    """Least squares by Cholesky factorisation.

    With `bits`, each unknown is rounded as back substitution reaches it, last column first, so the
    unknowns still free make up for the rounding (Babai's nearest plane).
    """
    count = len(columns)
    lower: list[list[mpf]] = []
    for i, column in enumerate([*columns, target]):
        row: list[mpf] = []
        for j in range(i):
            row.append((mp.fdot(column, columns[j]) - mp.fdot(row, lower[j][:j])) / lower[j][j])
        if i < count:
            row.append(mp.sqrt(mp.fdot(column, column) - mp.fdot(row, row)))
        lower.append(row)
    solution = [mpf(0)] * count
    for i in reversed(range(count)):
        known = mp.fsum(lower[j][i] * solution[j] for j in range(i + 1, count))
        value = (lower[count][i] - known) / lower[i][i]
        solution[i] = round_to_bits(value, bits[i]) if bits else value
    return solution


def _residuals(columns: Sequence[Vector], target: Vector, solution: Vector) -> list[mpf]:
    rows = zip(*columns, strict=True)
    return [abs(mp.fdot(row, solution) - want) for row, want in zip(rows, target, strict=True)]


def _scaled(vector: Vector, factors: Vector) -> list[mpf]:
    return [value * factor for value, factor in zip(vector, factors, strict=True)]


def _fit(columns: Sequence[Vector], target: Vector, bits: Sequence[int]) -> Fit:
    """Finds machine numbers c that make the largest entry of |columns c - target| small."""
    emphasis = [mpf(1)] * len(target)
    for _ in range(3):  # Lawson's iteration, damped so that no node loses all its weight.
        weighted = [_scaled(column, emphasis) for column in columns]
        ideal = _solve(weighted, _scaled(target, emphasis), None)
        errors = _residuals(columns, target, ideal)
        worst = max(errors)
        emphasis = _scaled(emphasis, [mp.sqrt(error / worst + 0.1) for error in errors])

    def rounding_damage(k: int) -> mpf:
        return mp.ldexp(abs(ideal[k]) * mp.norm(columns[k]), -bits[k])

    order = sorted(range(len(columns)), key=rounding_damage)
    weighted = [_scaled(columns[k], emphasis) for k in order]
    rounded = _solve(weighted, _scaled(target, emphasis), [bits[k] for k in order])
    solution = [rounded[order.index(k)] for k in range(len(columns))]
    return Fit([float(c) for c in solution], float(max(_residuals(columns, target, solution))))


def fit_polynomial(
    function: Function, domain: tuple[float, float], bits: Sequence[int], weight: Function
) -> Fit:
    """Minimises |weight * (polynomial - function)|. Coefficient k has bits[k] bits."""
    nodes = chebyshev_nodes(*domain, 6 * len(bits) + 20)
    weights = [weight(t) for t in nodes]
    columns = [_scaled([t**k for t in nodes], weights) for k in range(len(bits))]
    return _fit(columns, _scaled([function(t) for t in nodes], weights), bits)


def fit_rational(
    function: Function,
    nodes: Vector,
    degree: int,
    weight: Function,
    at_zero: float,
    bits: int = DOUBLE,
    bits_below: int | None = None,
) -> tuple[Fit, Fit]:
    """Minimises |weight * (N / D - function)|, with D(0) = at_zero, for x >= 0.

    Each pass solves the linear problem N - function * D = 0, divided by the D of the pass before
    (Sanathanan and Koerner). The coefficients of D have `bits_below` bits, if that is given.
    """
    values = [function(x) for x in nodes]
    weights = [weight(x) for x in nodes]
    powers = [[x**k for x in nodes] for k in range(degree + 1)]
    basis = powers + [_scaled(power, [-value for value in values]) for power in powers[1:]]

    def linearised(denominators: Vector) -> tuple[list[list[mpf]], list[mpf]]:
        factors = [w / d for w, d in zip(weights, denominators, strict=True)]
        target = _scaled([at_zero * value for value in values], factors)
        return [_scaled(column, factors) for column in basis], target

    denominators = [(1 + x / 8) ** degree for x in nodes]
    for _ in range(5):
        below = [at_zero, *_solve(*linearised(denominators), None)[degree + 1 :]]
        denominators = [mp.fdot(row, below) for row in zip(*powers, strict=True)]
    fit = _fit(*linearised(denominators), [bits] * (degree + 1) + [bits_below or bits] * degree)
    return (
        Fit(fit.coefficients[: degree + 1], fit.error),
        Fit([at_zero, *fit.coefficients[degree + 1 :]], fit.error),
    )
