"""Gradients of gradients: past elements that are not used, and at the ends of a domain."""

import itertools

import mpmath as mp
import numpy as np
import pytest

from test_derivatives import OPS, variables_of

# Each is harmful for x near 1: its value or its slope is huge, infinite or NaN.
HARMS = [
    "x * 1e160",
    "(x * 1e160) ** 2",
    "x * 1e-160",
    "x * 1e-310",
    "x * 0",
    "-x",
    "x * inf",
    "sqrt(-x)",
    "sqrt(x - stop_gradient(x))",
    "(x - stop_gradient(x)) * 1e300 * 1e300 + 2",
]


def derivatives(client, statements, order=3, **inputs):
    """Each order differentiates a function of the one before, whose cotangents vary too."""
    lines = [statements, "d1 = grad(y, x)"]
    lines += [f"d{k + 1} = grad(sum(d{k} * d{k} * x), x)" for k in range(1, order)]
    names = ", ".join(f"d{k + 1}" for k in range(order))
    return client.eval("\n".join([*lines, f"stack(({names}))"]), inputs)


def cubic(x):
    """What `derivatives` gives for y = sum(x**3)."""
    return [3 * x**2, 45 * x**4, 18225 * x**8]


@pytest.mark.parametrize("name", [name for name in OPS if variables_of(name)])
def test_an_op_in_a_branch_that_is_not_taken_adds_nothing(client, name):
    x = np.linspace(0.5, 1.5, len(HARMS))
    harm = ", ".join(f"({each})[{i}]" for i, each in enumerate(HARMS))
    for place in variables_of(name):
        operands = ["1.5"] * (len(OPS[name]) - 1)
        operands[place] = "u"
        branch = f"{name}({', '.join(operands)})"
        program = f"u = stack(({harm})); y = sum(where(x < 0, {branch}, x * x * x))"
        np.testing.assert_allclose(derivatives(client, program, x=x), cubic(x), rtol=1e-13)


UNUSED = [
    "y = sum(where(x < 0, log(u * u), c))",
    "y = sum(where(x < 0, s / u + u / s + u**s + s**u + u**u, c))",
    "y = sum(where(x > 0, c, where(u > 1, 1 / u, exp(u))))",
    "y = sum(maximum(c, where(isnan(u), -1, -exp(u) - log1p(u * u))))",
    "y = sum(clip(where(isnan(u), -1, -sqrt(1 + u * u)), c, 9))",
    "y = sum(max(stack((c, where(isnan(u), -1, -hypot(u, u * u)))), axis=0))",
    "f = 1 / u; f[x > 0] = 0; y = sum(f + c)",
    "f = log(u); f[:] = c; y = sum(f)",
    "y = sum(concat((c, sqrt(u) / u))[:4])",
    "y = sum(concat((c, tanh(u) / u))[[0, 1, 2, 3]])",
    "y = sum(where(x < 0, abs(log(complex(u, x))) + real(sign(complex(x, u))), c))",
    "y = sum(cumprod(concat((full(1, 1.0), u)))[:1] * c)",
    "f = u\nfor i in range(3):\n    f = log(f * f + x)\ny = sum(where(x < 0, f, c))",
    "f = x\nfor i in range(2):\n    f = where(x < 0, log(u * f), f * x)\ny = sum(f)",
]
# These are of a batch of two matrices, and only the first one's result is used.
ON_MATRICES = [
    *[f"{name}(m, axis=(1, 2))" for name in ("prod", "var", "std", "logsumexp", "max", "mean")],
    *[f"{name}(m, axis=2)" for name in ("cumprod", "cumsum", "cummax", "sort")],
    "m @ m",
    "m @ x.reshape(2, 2)",
    "x.reshape(2, 2) @ m",
    "m @ x[:2]",
    "abs(fft(m))",
    "solve_triangular(where(m == 0, 1, m), m)",
    "solve_triangular(where(m == 0, 1, m), x[:2])",
    "solve_triangular(x.reshape(2, 2), m)",
]


@pytest.mark.parametrize("program", UNUSED)
def test_what_is_not_used_adds_nothing(client, program):
    x = np.array([0.5, 0.75, 1.25, 1.5])
    for harm in HARMS:
        found = derivatives(client, f"u = {harm}; c = x * x * x\n{program}", x=x, s=2.5)
        np.testing.assert_allclose(found, cubic(x), rtol=1e-13, err_msg=harm)


def assert_only_the_first_counts(client, statements, harms):
    x = np.array([1.5, 0.25, 0.5, 1.25])
    expected = derivatives(client, f"u = x\n{statements}", x=x)
    assert np.isfinite(expected).all()
    for harm in harms:
        found = derivatives(client, f"u = {harm}\n{statements}", x=x)
        np.testing.assert_allclose(found, expected, rtol=1e-10, err_msg=harm)


@pytest.mark.parametrize("f", ON_MATRICES)
def test_a_matrix_that_is_not_used_adds_nothing(client, f):
    program = f"m = stack((x, u)).reshape(2, 2, 2); y = sum(sin({f})[0])"
    assert_only_the_first_counts(client, program, HARMS)


@pytest.mark.parametrize(
    "f", ["inv(m)", "solve(m, m * m)", "solve(m, x[:2])", "det(m)", "slogdet(m)[1]", "cholesky(m)"]
)
def test_a_system_that_is_not_used_adds_nothing(client, f):
    program = f"m = stack((x, u)).reshape(2, 2, 2); y = sum(sin({f})[0])"
    harms = ["x * 1e160", "x * 1e-160", "x * 1e-300", "x + (x - stop_gradient(x)) * 1e300 * 1e300"]
    assert_only_the_first_counts(client, program, harms)


@pytest.mark.parametrize(
    "f", ["cumprod(z)[:4]", "cumsum(z)[:4]", "convolve(z, x[:2])[:4]", "correlate(z, x[:2])[:3]"]
)
def test_a_tail_that_is_not_used_adds_nothing(client, f):
    assert_only_the_first_counts(client, f"z = concat((x, u)); y = sum(sin({f}))", HARMS)


def test_a_number_takes_no_nan_from_a_branch_that_is_not_taken(client):
    y = "sum(where(v < 0, a / (v * 1e-310) + (v * 1e300) ** a + log(a * v * 1e308), a * a * a))"
    program = f"d = grad({y}, a); e = grad(d, a); stack((d, e, grad(e, a)))"
    assert client.eval(program, v=np.array([1.0, 3]), a=2.0).tolist() == [24, 24, 12]


def nested(expression, variables):
    for variable in variables:
        expression = f"grad(sum(real({expression})), {variable})"
    return expression


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_a_power_of_zero_has_every_derivative_that_is_finite(client, dtype):
    zeros = np.zeros(3, dtype)
    for order in (1, 2, 3):
        y = order + np.array([0.5, 1, 40], dtype)
        for variables in itertools.product("xy", repeat=order):
            found = client.eval(nested("x ** y", variables), x=zeros, y=y)
            assert found.tolist() == [0, 0, 0], variables


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        ("x ** (2.5 + x)", 0, [0, 0]),
        ("x ** (2 + x)", 0, [0, 2]),
        ("x ** (3 + x)", 0, [0, 0, 6]),
        ("x ** (1 + x)", 0, [1, -np.inf]),
        ("x ** (-1 - 1 / x)", np.inf, [0, 0]),
        ("gammainc(1, x)", 0, [1, -1, 1]),
        ("gammainc(2, x)", 0, [0, 1, -2]),
        ("gammaincc(3, x)", 0, [0, 0, -1]),
        ("gammainc(800, x)", 0, [0, 0, 0]),
        ("chdtr(4, x) - chdtrc(4, x)", 0, [0, 0.5, -0.5]),
        ("betainc(2, 3, x)", 0, [0, 12, -48]),
        ("betainc(2, 3, x)", 1, [0, 0, 24]),
        ("betainc(900, 900, x)", 1, [0, 0, 0]),
        ("erf(x) + erfc(x) + ndtr(x) + atan(x) + stdtr(3, x)", -np.inf, [0, 0, 0]),
        ("log_ndtr(x) + gammainc(2, x)", np.inf, [0, 0, 0]),
        ("log_ndtr(x)", 50, [0, 0, 0]),
        ("log(i0e(x)) + abs(x)", 0, [0, 0.5, 0, -0.375]),
        ("abs(x * (1 + 1j)) ** 4 + real(sign(x * 1j))", 0, [0, 0, 0]),
        ("log(exp(x))", -800, [1, 0]),
        ("log(expit(x))", -800, [1, 0]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_derivatives_at_the_end_of_a_domain(client, f, x, expected, dtype):
    orders = range(1, len(expected) + 1)
    found = [client.eval(nested(f, "x" * order), x=np.array(x, dtype)) for order in orders]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("f", "exact", "points"),
    [
        ("x ** (2.5 + x)", lambda x: x ** (2.5 + x), [1e-30, 0.3, 4]),
        ("i0e(x)", OPS["i0e"][0], [-1e-9, 0.9, 1.1, -24, 26, 1e9]),
        ("log_ndtr(x)", lambda x: mp.log1p(-mp.ncdf(-x)), [-5, 0, 3, 30]),
        ("erfcx(x)", OPS["erfcx"][0], [1e-30, 3, 1e30]),
        ("sinc(x) + j1(x)", lambda x: mp.sincpi(x) + mp.j1(x), [1e-200, 0.7]),
        ("log2(3 * x / (1 + x * x))", lambda x: mp.log(3 * x / (1 + x * x), 2), [0.1, 7]),
        ("log(1 / x) * log(gamma(x))", lambda x: -mp.log(x) * mp.loggamma(x), [0.1, 7]),
    ],
)
def test_three_orders_agree_with_mpmath(client, f, exact, points):
    for order in (1, 2, 3):
        with mp.workprec(1500):
            expected = [float(mp.diff(exact, x, order, h=mp.mpf(2) ** -300)) for x in points]
        found = client.eval(nested(f, "x" * order), x=np.array(points, float))
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=f"order {order}")
