"""Polynomials for the special functions, in float and double."""

from collections.abc import Callable
from functools import partial

from mpmath import mp, mpf

from fitting import (
    DOUBLE,
    FLOAT,
    IMMEDIATE,
    Function,
    chebyshev_nodes,
    fit_polynomial,
    fit_rational,
    round_to_bits,
)
from header import constant, family, polynomial, struct, table

_BITS = {"float": FLOAT, "double": DOUBLE}
_HALF = mpf(1) / 2


def _both(name: str, members: Callable[[str, int], str], float_size: int, double_size: int) -> str:
    sizes = {"float": float_size, "double": double_size}
    return family(name, {scalar: members(scalar, size) for scalar, size in sizes.items()})


def _rounded(scalar: str, name: str, value: mpf) -> str:
    return constant(scalar, name, round_to_bits(value, _BITS[scalar]))


def _in_two_parts(scalar: str, name: str, value: mpf) -> str:
    low = value - round_to_bits(value, _BITS[scalar])
    return _rounded(scalar, name, value) + _rounded(scalar, name + "Low", low)


def _fitted(
    scalar: str,
    name: str,
    terms: int,
    function: Function,
    domain: tuple[float, float],
    weight: Function = lambda _: 1,
) -> str:
    def quickly(t: mpf) -> mpf:
        with mp.workprec(160):
            return function(t)

    fit = fit_polynomial(quickly, domain, [_BITS[scalar]] * terms, weight)
    return polynomial(scalar, name, fit)


def _erfcx(scalar: str, terms: int) -> str:
    """erfcx(x) = c / (x + c + t Bend(t - 1/2)), with c = 1 / sqrt(pi) and t = x / (x + kShift)."""
    shift = 2
    c = 1 / mp.sqrt(mp.pi)

    def x_at(u: mpf) -> mpf:
        return shift * (_HALF + u) / (_HALF - u)

    def bend(u: mpf) -> mpf:
        x = x_at(u)
        return (c / (mp.erfc(x) * mp.exp(x * x)) - x - c) / (u + _HALF)

    return constant(scalar, "kShift", shift) + _fitted(
        scalar, "Bend", terms, bend, (-0.5, 0.5), lambda u: (u + _HALF) / (x_at(u) + c)
    )


def _ndtri(scalar: str, terms: int) -> str:
    """ndtri(p) = -sqrt(d) Tail(log(d) - kCentre), with d = -log(p), for p below kTailBelow."""
    first, last = (22, 150) if scalar == "float" else (51, 1075)
    low, high = (float(mp.log(n * mp.ln2)) for n in (first, last))
    centre = round(4 * (low + high)) / 8

    def tail(w: mpf) -> mpf:
        depth = mp.exp(w + centre)
        x = mp.findroot(lambda x: mp.log(mp.ncdf(-x)) + depth, mp.sqrt(2 * depth))
        return x / mp.sqrt(depth)

    return (
        constant(scalar, "kTailBelow", 2.0**-first)
        + constant(scalar, "kCentre", centre)
        + _fitted(scalar, "Tail", terms, tail, (low - centre, high - centre))
    )


def _sinc(scalar: str, terms: int) -> str:
    """sinc(r) = 1 + r^2 Drop(r^2), for |r| <= 1/2."""
    return _fitted(
        scalar, "Drop", terms, lambda t: (mp.sincpi(mp.sqrt(t)) - 1) / t, (0, 0.25), lambda t: t
    )


def _digamma(scalar: str, terms: int) -> str:
    """digamma(x) = log((x + 1) / (root + 1)) + (x - root) / x Rest(x / (x + kShift) - 1/2)."""
    shift = 2
    root = mp.findroot(mp.digamma, 1.46)

    def rest(u: mpf) -> mpf:
        x = shift * (_HALF + u) / (_HALF - u)
        return (mp.digamma(x) - mp.log((x + 1) / (root + 1))) * x / (x - root)

    return (
        constant(scalar, "kShift", shift)
        + _in_two_parts(scalar, "kRoot", root)
        + _rounded(scalar, "kOverRootPlusOne", 1 / (root + 1))
        + _fitted(scalar, "Rest", terms, rest, (-0.5, 0.5))
    )


def _i1e(scalar: str, degree: int) -> str:
    """(x / (x + 1/2) / i1e(x))^2 / (2 pi) = x + Numerator(x) / Denominator(x), for all x >= 0."""
    nodes = [6 * s / (1 - s) for s in chebyshev_nodes(0, 1, 12 * degree)]

    def total(x: mpf) -> mpf:
        with mp.workprec(160):
            return (x / (x + _HALF) / (mp.besseli(1, x) * mp.exp(-x))) ** 2 / (2 * mp.pi)

    above, below = fit_rational(
        lambda x: total(x) - x, nodes, degree, lambda x: 1 / (2 * total(x)), 1.5, _BITS[scalar]
    )
    return (
        _rounded(scalar, "kOverRootTwoPi", 1 / mp.sqrt(2 * mp.pi))
        + polynomial(scalar, "Numerator", above)
        + polynomial(scalar, "Denominator", below)
    )


def _i0e_log_slope(scalar: str, degree: int) -> str:
    """1 / (2 (1 - I1(x) / I0(x))) = x + Numerator(x) / Denominator(x), for all x >= 0."""
    nodes = [6 * s / (1 - s) for s in chebyshev_nodes(0, 1, 12 * degree)]

    def total(x: mpf) -> mpf:
        with mp.workprec(160):
            return _HALF / (1 - mp.besseli(1, x) / mp.besseli(0, x))

    bits_below = IMMEDIATE if scalar == "double" else FLOAT
    above, below = fit_rational(
        lambda x: total(x) - x,
        nodes,
        degree,
        lambda x: 1 / total(x),
        1.5,
        _BITS[scalar],
        bits_below,
    )
    return polynomial(scalar, "Numerator", above) + polynomial(scalar, "Denominator", below)


def _hankel(scalar: str, terms: int) -> str:
    """P(1 / x^2) + i Q(1 / x^2) / x = sqrt(x / 2) H(x) exp(-i (x - (2 order + 1) pi / 4)), x >= 8.

    H is the Hankel function J + i Y.
    """

    def of_order(order: int) -> str:
        def wave(t: mpf) -> mpf:
            x = 1 / mp.sqrt(t)
            phase = x - (2 * order + 1) * mp.pi / 4
            return mp.sqrt(x / 2) * mp.hankel1(order, x) * mp.expj(-phase)

        domain = (0, 1 / 64)
        return _fitted(scalar, f"P{order}", terms, lambda t: wave(t).real, domain) + _fitted(
            scalar, f"Q{order}", terms, lambda t: wave(t).imag / mp.sqrt(t), domain, mp.sqrt
        )

    return of_order(0) + of_order(1)


def _bessel_k(order: int, scalar: str, degree: int) -> str:
    """K(x) = order / x + x^order (log(x) BesideLog(x^2) + Regular(x^2)), up to 1.

    From there, sqrt(x) exp(x) K(x) = kLimit + t Numerator(t) / Denominator(t), with t = 1 / x.
    """
    limit = mp.sqrt(mp.pi / 2)
    terms = 5 if scalar == "float" else 8

    def beside_log(t: mpf) -> mpf:
        return (-1) ** (order + 1) * mp.besseli(order, mp.sqrt(t)) / mp.sqrt(t) ** order

    def regular(t: mpf) -> mpf:
        x = mp.sqrt(t)
        return (mp.besselk(order, x) - order / x) / x**order - mp.log(x) * beside_log(t)

    def slope(t: mpf) -> mpf:
        with mp.workprec(160):
            return (mp.besselk(order, 1 / t) * mp.exp(1 / t) / mp.sqrt(t) - limit) / t

    nodes = [s * s for s in chebyshev_nodes(0, 1, 12 * degree)]
    above, below = fit_rational(slope, nodes, degree, lambda t: t, 1, _BITS[scalar])
    return (
        constant(scalar, "kOrder", order)
        + _fitted(scalar, "BesideLog", terms, beside_log, (0, 1))
        + _fitted(scalar, "Regular", terms, regular, (0, 1))
        + _rounded(scalar, "kLimit", limit)
        + polynomial(scalar, "Numerator", above)
        + polynomial(scalar, "Denominator", below)
    )


def bessel_k_section() -> str:
    """One struct template for each order."""
    return "".join(_both(f"K{n}Fit", partial(_bessel_k, n), 3, 9) for n in (0, 1))


def i0e_log_slope_section() -> str:
    """One struct template."""
    return _both("I0eLogSlopeFit", _i0e_log_slope, 7, 17)


def gamma_section() -> str:
    """1 / gamma(1 + f) = 1 + f (1 - f) Reciprocal(f - 1/2), and two series of Bernoulli numbers."""

    def reciprocal(u: mpf) -> mpf:
        return (mp.rgamma(u + 1 + _HALF) - 1) / (_HALF**2 - u * u)

    return struct(
        "GammaSeries",
        _in_two_parts("double", "kLogTwoPi", mp.log(2 * mp.pi))
        + _fitted("double", "Reciprocal", 15, reciprocal, (-0.5, 0.5))
        + table("Stirling", [mp.bernoulli(n) / (n * (n - 1)) for n in range(2, 20, 2)])
        + table("EulerMaclaurin", [mp.bernoulli(n) / mp.factorial(n) for n in range(2, 26, 2)]),
    )


def section() -> str:
    """One struct template for each function."""
    return (
        _both("ErfcxFit", _erfcx, 11, 27)
        + _both("NdtriFit", _ndtri, 8, 17)
        + _both("SincFit", _sinc, 4, 8)
        + _both("DigammaFit", _digamma, 11, 24)
        + _both("I1eFit", _i1e, 8, 18)
        + _both("HankelFit", _hankel, 4, 12)
    )
