"""Each op's derivatives against mpmath's, which it takes from the op's definition."""

import itertools
import os

import mpmath as mp
import numpy as np
import pytest

import tensorwire


def sizes(least, most):
    """Positive, with as many of each magnitude."""
    return lambda rng, n: np.exp(rng.uniform(np.log(least), np.log(most), n))


def signed(draw):
    return lambda rng, n: draw(rng, n) * rng.choice([-1, 1], n)


def shifted(draw, by):
    return lambda rng, n: draw(rng, n) + by


def either(*draws):
    return lambda rng, n: np.choose(np.arange(n) % len(draws), [draw(rng, n) for draw in draws])


def short_of(end):
    return lambda rng, n: end - sizes(1e-6, 0.5)(rng, n)


def whole(most):
    return lambda rng, n: rng.integers(most + 1, size=n).astype(float)


NEAR = sizes(0.3, 30)
POSITIVE = either(sizes(1e-12, 1e12), NEAR)
REAL = signed(POSITIVE)
EXPONENT = signed(either(sizes(1e-12, 80), NEAR))
TAIL = signed(either(sizes(1e-12, 9), sizes(0.3, 9)))
FRACTION = either(sizes(1e-30, 0.5), short_of(1), sizes(0.1, 0.9))
UNIT = signed(FRACTION)
ANGLE = signed(either(sizes(1e-12, 1e4), NEAR))
SHAPE = sizes(0.01, 300)
MILD = sizes(0.05, 20)


def ndtri(p):
    with mp.workprec(mp.mp.prec + 120):
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def gammainc(a, low, high):
    return mp.gammainc(a, low, high, regularized=True)


def betainc(a, b, x):
    """Less 1 in the upper tail, which would otherwise round its slope away."""
    return mp.betainc(a, b, 0, x, True) if x < a / (a + b) else -mp.betainc(b, a, 0, 1 - x, True)


def lower_gamma(a, x):
    return gammainc(a, 0, x) if x < a else -gammainc(a, x, mp.inf)


# An op's definition, up to a constant, and where each of its operands is drawn.
OPS = {
    "abs": (abs, REAL),
    "exp2": (lambda x: 2**x, EXPONENT),
    "erfinv": (mp.erfinv, UNIT),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), REAL),
    "logaddexp2": (lambda x, y: mp.log(2**x + 2**y, 2), EXPONENT, EXPONENT),
    "add": (lambda x, y: x + y, REAL, REAL),
    "subtract": (lambda x, y: x - y, REAL, REAL),
    "multiply": (lambda x, y: x * y, REAL, REAL),
    "divide": (lambda x, y: x / y, REAL, REAL),
    "floor_divide": (lambda x, y: mp.floor(x / y), signed(NEAR), signed(NEAR)),
    "remainder": (lambda x, y: x - y * mp.floor(x / y), signed(NEAR), signed(NEAR)),
    "pow": (mp.power, sizes(1e-4, 1e4), signed(sizes(1e-6, 7))),
    "negative": (lambda x: -x, REAL),
    "positive": (lambda x: x, REAL),
    "square": (lambda x: x * x, REAL),
    "reciprocal": (lambda x: 1 / x, REAL),
    "sign": (mp.sign, REAL),
    "fma": (lambda x, y, z: x * y + z, REAL, REAL, REAL),
    "minimum": (min, REAL, REAL),
    "maximum": (max, REAL, REAL),
    "clip": (lambda x, y, z: min(max(x, y), z), REAL, REAL, REAL),
    "where": (lambda x, y, z: y if x else z, whole(1), REAL, REAL),
    "ceil": (mp.ceil, UNIT),
    "floor": (mp.floor, UNIT),
    "trunc": (lambda x: mp.sign(x) * mp.floor(abs(x)), UNIT),
    "round": (mp.nint, UNIT),
    "rint": (mp.nint, UNIT),
    "copysign": (lambda x, y: abs(x) * mp.sign(y), REAL, REAL),
    "nextafter": (lambda x, y: x, REAL, REAL),
    "real": (mp.re, REAL),
    "imag": (mp.im, REAL),
    "conj": (mp.conj, REAL),
    "sqrt": (mp.sqrt, POSITIVE),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), REAL),
    "hypot": (mp.hypot, REAL, REAL),
    "exp": (mp.exp, EXPONENT),
    "expm1": (mp.expm1, EXPONENT),
    "log": (mp.log, POSITIVE),
    "log1p": (mp.log1p, either(POSITIVE, UNIT)),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "logaddexp": (lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), EXPONENT, signed(MILD)),
    "sin": (mp.sin, ANGLE),
    "cos": (mp.cos, ANGLE),
    "tan": (mp.tan, ANGLE),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, REAL),
    "atan2": (mp.atan2, REAL, REAL),
    "sinh": (mp.sinh, EXPONENT),
    "cosh": (mp.cosh, EXPONENT),
    "tanh": (mp.tanh, signed(either(sizes(1e-12, 40), NEAR))),
    "asinh": (mp.asinh, REAL),
    "acosh": (mp.acosh, shifted(sizes(1e-6, 1e12), 1)),
    "atanh": (mp.atanh, UNIT),
    "erf": (mp.erf, TAIL),
    "erfc": (mp.erfc, TAIL),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), either(TAIL, sizes(1, 1e12), NEAR)),
    "ndtr": (mp.ncdf, TAIL),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), either(TAIL, lambda *a: -POSITIVE(*a))),
    "ndtri": (ndtri, FRACTION),
    "erfcinv": (lambda x: -ndtri(x / 2) / mp.sqrt(2), either(FRACTION, short_of(2))),
    "gammaln": (lambda x: mp.re(mp.loggamma(x)), either(POSITIVE, signed(MILD))),
    "digamma": (mp.digamma, either(POSITIVE, signed(MILD))),
    "gamma": (mp.gamma, signed(either(sizes(1e-12, 20), MILD))),
    "i0": (lambda x: mp.besseli(0, x), EXPONENT),
    "i1": (lambda x: mp.besseli(1, x), EXPONENT),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), REAL),
    "j0": (mp.j0, ANGLE),
    "j1": (mp.j1, ANGLE),
    "y0": (lambda x: mp.bessely(0, x), either(sizes(1e-12, 1e4), NEAR)),
    "y1": (lambda x: mp.bessely(1, x), either(sizes(1e-12, 1e4), NEAR)),
    "k0": (lambda x: mp.besselk(0, x), either(sizes(1e-12, 80), NEAR)),
    "k1": (lambda x: mp.besselk(1, x), either(sizes(1e-12, 80), NEAR)),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), POSITIVE),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), POSITIVE),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), EXPONENT),
    "logit": (lambda x: mp.log(x / (1 - x)), FRACTION),
    "xlogy": (lambda x, y: x * mp.log(y), REAL, POSITIVE),
    "xlog1py": (lambda x, y: x * mp.log1p(y), REAL, either(POSITIVE, UNIT)),
    "sinc": (mp.sincpi, ANGLE),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "rel_entr": (lambda x, y: x * mp.log(x / y), POSITIVE, POSITIVE),
    "beta": (mp.beta, MILD, MILD),
    "betaln": (lambda x, y: mp.log(mp.beta(x, y)), MILD, MILD),
    "gammainc": (lower_gamma, SHAPE, SHAPE),
    "gammaincc": (lambda x, y: -lower_gamma(x, y), SHAPE, SHAPE),
    "chdtr": (lambda x, y: lower_gamma(x / 2, y / 2), SHAPE, SHAPE),
    "chdtrc": (lambda x, y: -lower_gamma(x / 2, y / 2), SHAPE, SHAPE),
    "betainc": (betainc, MILD, MILD, either(sizes(1e-3, 0.9), short_of(1))),
    "stdtr": (lambda x, y: mp.sign(y) * betainc(0.5, x / 2, y * y / (x + y * y)) / 2, SHAPE, TAIL),
    "zeta": (mp.zeta, shifted(sizes(0.01, 9), 1), MILD),
    "riemann_zeta": (mp.zeta, NEAR),
    "polygamma": (mp.polygamma, whole(6), MILD),
}

# The operands, counted from 0, that have no derivative.
REFUSED = dict.fromkeys(["gammainc", "gammaincc", "chdtr", "chdtrc", "stdtr", "zeta"], (0,))
REFUSED |= {"riemann_zeta": (0,), "polygamma": (0,), "betainc": (0, 1)}

# docs/gradients.md states these, in units of the dtype's epsilon.
BOUND = 32
WIDER_BOUNDS = dict.fromkeys(["i1e", "k0e", "k1e", "erfcx"], 64)
WIDER_BOUNDS |= {"beta": 512, "betaln": 512}

SAMPLES = int(os.environ.get("DERIVATIVE_SAMPLES", "24"))
STEPS = (1 - 1e-8, 1, 1 + 1e-8)


def call_of(name):
    return f"{name}({', '.join('xyz'[: len(OPS[name]) - 1])})"


def variables_of(name):
    return [
        place
        for place in range(len(OPS[name]) - 1)
        if place not in REFUSED.get(name, ()) and (name, place) != ("where", 0)
    ]


def exact_derivatives(function, point, place):
    """The first, and the operand times the second. The step is 2^-40 of the operand."""
    with mp.workprec(300):
        point = [mp.mpf(float(x)) for x in point]
        x = point[place]
        step = mp.ldexp(x, -40)
        low, middle, high = (
            function(*point[:place], x + k * step, *point[place + 1 :]) for k in (-1, 0, 1)
        )
        return float((high - low) / (2 * step)), float(x * (high - 2 * middle + low) / step**2)


def test_the_table_has_every_op_that_gives_floats(client):
    def gives_floats(name):
        for operands in ("x", "x, x", "x, x, x"):
            try:
                return client.eval(f"{name}({operands})", x=np.ones(1)).dtype.kind == "f"
            except tensorwire.InvalidArgumentError:
                continue
        return False

    names = {name for name in dir(tensorwire) if name not in tensorwire.__all__} - {"__version__"}
    aliases = """special_i0e true_divide mod power fix conjugate arcsin arccos arctan arctan2
        arcsinh arccosh arctanh lgamma psi sigmoid"""
    assert set(filter(gives_floats, names)) - set(aliases.split()) == OPS.keys()


@pytest.mark.parametrize("name", [name for name in OPS if variables_of(name)])
def test_a_derivative_is_within_its_bound(client, name):
    function, *draws = OPS[name]
    rng = np.random.default_rng(0)
    points = np.array([rng.permutation(draw(rng, SAMPLES)) for draw in draws], np.float32)
    for place in variables_of(name):
        exact, sensitivity = np.transpose([exact_derivatives(function, x, place) for x in points.T])
        program = f"grad(sum({call_of(name)}), {'xyz'[place]})"
        for dtype in (np.float64, np.float32):
            found = client.eval(program, dict(zip("xyz", points.astype(dtype), strict=False)))
            assert found.dtype == dtype
            limits = np.finfo(dtype)
            unit = np.maximum(np.maximum(abs(exact), abs(sensitivity)) * limits.eps, limits.tiny)
            errors = np.where(abs(exact) < limits.max, abs(found - exact) / unit, 0)
            worst = np.argmax(errors)
            assert errors[worst] <= WIDER_BOUNDS.get(name, BOUND), (
                program,
                points[:, worst],
                dtype,
            )


@pytest.mark.parametrize("name", [name for name in OPS if variables_of(name)])
def test_a_second_derivative_is_the_slope_of_the_first(client, name):
    rng = np.random.default_rng(1)
    points = dict(zip("xyz", [draw(rng, SAMPLES) for draw in OPS[name][1:]], strict=False))
    for first, second in itertools.product(
        ["xyz"[place] for place in variables_of(name)], repeat=2
    ):
        slope = f"grad(sum({call_of(name)}), {first})"
        x = points[second]
        low, middle, high = (client.eval(slope, points | {second: x * k}) for k in STEPS)
        found = client.eval(f"grad(sum({slope}), {second})", points) * x
        # Near a pole the step is too long, and then the two sides disagree.
        noise = abs(high - 2 * middle + low) / 1e-8 + 1e-4 * (abs(middle) + abs(found))
        assert np.all(abs(found - (high - low) / 2e-8) <= noise + 1e-300), (first, second)


@pytest.mark.parametrize("a", [3.0, 10.5, 11.5, 74.0, 1e4, 1e9])
def test_a_density_is_within_its_bound_at_its_mode(client, a):
    x = a - 1
    with mp.workprec(200):
        gamma = mp.exp(x * mp.log(x) - x - mp.loggamma(a))
        beta = mp.mpf(4) ** -x / mp.beta(a, a)
    found = client.eval(
        "stack((grad(gammainc(a, x), x), grad(betainc(a, a, z), z)))",
        a=np.array(a),
        x=np.array(x),
        z=np.array(0.5),
    )
    np.testing.assert_allclose(found, [float(gamma), float(beta)], BOUND * np.finfo(float).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slope_of_log_i0e_is_within_12_ulp(client, dtype):
    x = signed(either(sizes(1e-12, 1e30), NEAR))(np.random.default_rng(3), 50 * SAMPLES).astype(
        dtype
    )
    with mp.workprec(200):
        exact = [float(mp.besseli(1, t) / mp.besseli(0, t) - mp.sign(t)) for t in x.tolist()]
    found = client.eval("grad(sum(log(i0e(x))), x)", x=x)
    np.testing.assert_array_max_ulp(found, np.array(exact, dtype), 12)


@pytest.mark.parametrize(("name", "place"), [(x, y) for x in REFUSED for y in REFUSED[x]])
def test_what_has_no_derivative_is_refused_by_name(client, name, place):
    with pytest.raises(tensorwire.InvalidArgumentError, match=f"no derivative for .*{name}"):
        client.eval(f"grad({call_of(name)}, {'xyz'[place]})", x=2.0, y=2.0, z=0.5)


@pytest.mark.parametrize("name", OPS)
def test_a_complex_derivative_agrees_with_differences_along_both_axes(client, name):
    rng = np.random.default_rng(2)
    points = {x: rng.normal(size=SAMPLES) + 1j * rng.normal(size=SAMPLES) for x in "xyz"}
    terms = f"real((0.6 - 0.8j) * {call_of(name)})"
    try:
        client.eval(terms, points)
    except tensorwire.InvalidArgumentError as error:
        assert "not complex128" in str(error)
        return
    for variable in ("xyz"[place] for place in variables_of(name)):

        def slope(step, variable=variable):
            high, low = (
                client.eval(terms, points | {variable: points[variable] + x}) for x in (step, -step)
            )
            return (high - low) / abs(2 * step)

        found = client.eval(f"grad(sum({terms}), {variable})", points)
        np.testing.assert_allclose(found, slope(1e-6) - 1j * slope(1e-6j), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("y", "x", "expected"),
    [
        ("logaddexp2(x, inf)", np.inf, 0.5),
        ("logaddexp(x, -inf)", -np.inf, 0.5),
        ("logaddexp2(x, x)", -np.inf, 1),
        ("logaddexp2(x, 1)", np.inf, 1),
        ("log_ndtr(x)", -1e30, 1e30),
        ("log_ndtr(x)", np.inf, 0),
        ("i0e(x)", np.inf, 0),
        ("i1(x) + i1e(x) + j1(x)", 0, 1.5),
        ("sinc(x) + abs(x) + hypot(x, 0)", 0, 0),
        ("x**0 + pow(0, x + 2) + xlogy(0, x)", 0, 0),
        ("x**3", -2, 12),
        ("maximum(x, 1) + minimum(x, 1)", 1, 1),
        ("sqrt(maximum(x, 0))", -1, 0),
        ("sqrt(x)", 0, np.inf),
        ("grad(tanh(x), x)", 1000, 0),
        ("grad(square(where(x < 1, expm1(x), 0)), x)", 0, 2),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values(client, y, x, expected, dtype):
    found = client.eval(f"grad({y}, x)", x=np.array(x, dtype))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
