"""`grad` and `value_and_grad`, over ordinary NumPy functions."""

import collections
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.special

import tensorwire
import tensorwire.numpy as xp
from support import assert_same
from tensorwire import RemoteArray, grad, value_and_grad

rng = np.random.default_rng(0)
X, W = rng.normal(size=(2, 4, 5))


def fill_in_a_loop(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = np.tanh(out[i - 1] + x[i])
    return out


def write_through_views(x):
    u = x.T.copy()
    row, corner = u[1], u[::-2, 1:3]
    corner *= np.cos(corner)
    row += u[0]
    np.multiply(u[0], u[2], out=u[4], where=W[:, 0] > 0)
    return u * row


def write_at_indices(x):
    x = x * 1
    x[np.argmax(x[:, 0])] *= x[0]
    x[[0, 2, 0], 1] = x[1:, 2] ** 2
    x[x < 0] = x[3, 3]
    np.add.at(x, ([1, 1], [4, 4]), x[0, :2])
    return x


def write_parts(x):
    z = x.astype(complex)
    z.imag = x[::-1] ** 2
    return np.abs(z)


def relax(x):
    u = x.copy()
    for _ in range(400):  # It has more numbers than a request has inputs.
        u[1:-1] += 0.001 * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
    return u


FUNCTIONS = [
    fill_in_a_loop,
    write_through_views,
    write_at_indices,
    write_parts,
    relax,
    "x[::-1, None].T * x.ravel()[3:7]",
    "np.lib.stride_tricks.sliding_window_view(x, 2, axis=1).prod(axis=-1)",
    "x[W > 0]",
    "np.einsum('ij,kj,k->i', x, x, x[:, 0])",
    "np.linalg.solve(x @ x.T + np.eye(4), x)",
    "np.linalg.cholesky(np.cov(x) + np.eye(4))",
    "np.linalg.slogdet(x[:, :4])[1] * np.linalg.norm(x, axis=0)",
    "np.fft.irfft2(np.fft.rfft2(x) ** 2)",
    "np.quantile(x, [0.3, 0.8], axis=1) + np.median(x)",
    "np.interp(x, np.linspace(-4, 4, 5), x[0])",
    "np.pad(x, 1, mode='reflect') + np.roll(np.tile(x, 2), 3)[:1, :7]",
    "np.convolve(x[0], x[1]) * np.polyval(x[2], x[3, 0])",
    "np.trapezoid(np.gradient(x, axis=1), x[0]) + np.diag(x) * np.trace(x)",
    "np.average(x, axis=0, weights=np.exp(x)) + np.nanstd(x, axis=0)",
    "np.cumprod(x, axis=1) + np.clip(np.sort(x), -1, 1) + np.outer(x[:, 0], x[0])",
    "scipy.special.log_ndtr(x) * scipy.special.i0e(40 * x)",
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda x: getattr(x, "__name__", x))
def test_a_gradient_agrees_with_differences_of_numpys_own_function(client, function):
    def loss(x):
        result = function(x) if callable(function) else eval(function, globals(), {"x": x})
        return np.sum(np.sin(result + 0.3))

    value, gradient = value_and_grad(loss)(X)
    np.testing.assert_allclose(value, loss(X), rtol=1e-10)
    steps = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    slopes = [(loss(X + step) - loss(X - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_minimize_takes_it_as_it_stands_with_a_request_for_each_step(client, dtype):
    data = client.put(rng.normal(3, 2, 100_000).astype(dtype))
    squares = data * data

    def loss(theta):
        mean, log_deviation = theta.astype(dtype)
        spread = np.mean(squares - 2 * mean * data) + mean**2
        return log_deviation + spread / (2 * np.exp(2 * log_deviation))

    value_and_grad(loss)(np.zeros(2))
    with client.profile() as profile:
        fit = scipy.optimize.minimize(value_and_grad(loss), [0, 0], jac=True, method="L-BFGS-B")
    assert (profile.requests, profile.waits, profile.compiles) == (fit.nfev, fit.nfev, 0)
    np.testing.assert_allclose(fit.x, [data.mean(), np.log(data.std())], rtol=1e-3)


def test_descent_on_remote_arrays_never_waits(client):
    a = client.put(W)
    w = client.put(np.zeros(5))
    slope = grad(lambda w: np.sum((a @ w - X[:, 0]) ** 2))
    with client.profile() as profile:
        for _ in range(600):
            w -= 0.03 * slope(w)
    assert profile.waits <= 1
    np.testing.assert_allclose(w.numpy(), np.linalg.lstsq(W, X[:, 0])[0], atol=0.02)


def test_arguments_are_trees_and_each_gradient_lives_where_its_argument_does(client):
    Pair = collections.namedtuple("Pair", "scale shift")
    parameters = {"w": client.put(W), "rest": [Pair(2.0, np.float32([1, 2])), None]}

    def loss(label, p, x, *, power):
        scale, shift = p["rest"][0]
        y = scale * np.sum(p["w"] * x) + np.sum(shift**power)
        return y, {"label": label, "twice": 2 * x}

    (value, aux), (gradients, of_x) = value_and_grad(loss, (1, -1), has_aux=True)(
        "a", parameters, X, power=2
    )
    assert type(value) is np.float64 and math.isclose(value, 2 * np.sum(W * X) + 5)
    assert aux["label"] == "a" and isinstance(gradients["w"], RemoteArray)
    assert_same(aux["twice"].numpy(), 2 * X)
    assert_same(gradients["w"].numpy(), 2 * X)
    assert_same(of_x, 2 * W)
    pair, nothing = gradients["rest"]
    assert nothing is None and math.isclose(pair.scale, np.sum(W * X))
    assert_same(pair.shift, np.float32([2, 4]))


def test_gradients_nest(client):
    assert math.isclose(grad(grad(grad(np.sin)))(1.0), -math.cos(1))
    assert grad(lambda x: x * grad(lambda y: x * y * y)(x))(3.0) == 54
    slope = grad(lambda x: np.sum(x[1:] * x[:-1] ** 3))
    product = grad(lambda x: np.vdot(slope(x), [1.0, 0]))(np.array([2.0, 5.0]))
    assert_same(product, np.array([60.0, 12]))


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.norm,
        lambda x: np.linalg.norm(x * (1 + 2j)),
        lambda x: np.linalg.matrix_norm(x[None]),
        np.nanvar,
        lambda x: np.std(x, mean=0.0),
    ],
)
def test_a_sum_of_squares_has_second_derivatives_where_a_term_is_zero(client, function):
    x, direction = np.array([-2.0, 0, 2]), np.array([1, 3, -0.5])
    product = grad(lambda x: grad(function)(x) @ direction)(x)
    ahead, behind = (grad(function)(x + step * direction) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(product, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "function", [np.linalg.norm, np.nanstd, lambda x: np.std(x + 1j), lambda x: np.std(x, mean=0)]
)
def test_the_root_of_a_sum_of_squares_has_no_slope_at_zero(client, function):
    assert grad(function)(np.zeros(3)).tolist() == [0, 0, 0]


def test_allow_int_keeps_integers_and_bools_constant(client):
    def loss(p):
        return np.sum(p["w"][p["rows"]] ** p["n"] * p["mask"])

    p = {"n": 3, "rows": client.put([1, 1, 0]), "w": np.array([1.0, 2]), "mask": np.arange(3) > 0}
    value, slopes = value_and_grad(loss, allow_int=True)(p)
    assert (value, slopes.pop("w").tolist()) == (9, [3, 12])
    assert {name: x.shape for name, x in slopes.items()} == {"n": (), "rows": (3,), "mask": (3,)}
    assert {(x.dtype.names, x.nbytes) for x in slopes.values()} == {(("float0",), 0)}
    assert grad(lambda n: n * 2.0, allow_int=True)(3).shape == ()
    with pytest.raises(TypeError, match="allow_int=True"):
        grad(loss)(p)


def test_a_remainder_has_a_slope_at_zero(client):
    assert grad(np.fmod)(0.0, 2.0) == grad(lambda x: np.modf(x)[0])(0.0) == 1


def test_only_the_argument_varies(client):
    x = client.put(X)
    assert_same(grad(lambda y: np.sum(x * y))(x).numpy(), X)
    first, second = grad(lambda a, b: np.sum(a * b * b), (0, 1))(x, x)
    assert_same(second.numpy(), 2 * first.numpy())
    assert grad(lambda y: y * tensorwire.stop_gradient([y, 1])[0])(3.0) == 3
    assert grad(lambda y: 1.0)(3.0) == 0
    assert grad(lambda z: z**2, holomorphic=True)(1 + 2j) == 2 + 4j


def test_writes_change_no_argument_and_no_traced_value(client):
    x, weights = client.put(X), client.put(W)

    def loss(y):
        y[0] = 0
        terms = y * weights
        weights[1] = 7
        return np.sum(terms)

    gradient = grad(loss)(x)
    assert_same(gradient.numpy()[1:], W[1:])
    assert_same(x.numpy(), X)
    assert float(weights[1, 0]) == 7


def test_a_costly_constant_is_computed_once(client):
    a = client.put(W)
    gram = a.T @ a
    assert_same(grad(lambda x: np.sum(gram * x))(np.ones((5, 5))), gram.numpy())
    with client.profile() as profile:
        gram.numpy()
    assert profile.requests == 0


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[0] if x[0] > 0 else -x[0],
        lambda x: math.exp(x[0]),
        lambda x: np.sum(x[x > 0]),
        lambda x: np.asarray(x).sum(),
        lambda x: x.persist(),
        lambda x: pickle.dumps(x),
        lambda x: tensorwire.compute(x, x),
    ],
)
def test_reading_a_traced_value_says_what_to_write(client, read):
    with pytest.raises(tensorwire.UnsupportedError, match=r"np\.where.*has_aux"):
        grad(read)(np.ones(2))
    assert grad(np.square)(2.0) == 4


def test_values_stay_inside_their_trace(client):
    outside, escaped = client.put(X), []

    def write_outside(x):
        escaped.append(x)
        assert float(outside[0, 0]) == X[0, 0] and "traced" in repr(x)
        outside[0] = x

    with pytest.raises(tensorwire.UnsupportedError, match="made outside"):
        grad(write_outside)(1.0)
    assert_same(outside.numpy(), X)
    with pytest.raises(tensorwire.UnsupportedError, match="cannot be read"):
        float(escaped[0] + 1)


def test_another_thread_is_not_in_the_trace(client):
    found = []

    def loss(x):
        thread = threading.Thread(target=lambda: found.append(grad(np.square)(2.0)))
        thread.start()
        thread.join()
        return x * float(xp.sum(xp.ones(3)))

    assert (grad(loss)(1.0), found) == (3, [4])


def test_a_value_stays_traced_in_another_thread(client):
    def power(x, n):
        return tensorwire.fori_loop(0, n, lambda i, p: p * x, 1.0)

    with ThreadPoolExecutor(2) as pool:
        assert grad(lambda x: sum(pool.map(power, [x, x], [2, 3])))(2.0) == 16
        assert grad(lambda x: pool.submit(grad(np.square), x).result())(3.0) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(np.sin)(1), TypeError, "not int64"),
        (lambda: grad(np.sin)(X), TypeError, r"not shape \(4, 5\)"),
        (lambda: grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
        (lambda: grad(np.sin, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: grad(lambda x: x > 0)(1.0), TypeError, "not one of bool"),
        (lambda: grad(lambda x: x * 1j)(1.0), TypeError, "holomorphic=True"),
        (lambda: grad(np.add, 2)(1.0, 2.0), TypeError, "has 2 positional"),
        (lambda: grad(np.add, (0, -2))(1.0, 2.0), ValueError, "twice"),
        (lambda: grad(X), TypeError, "expected a function"),
        (lambda: grad(lambda x: np.linalg.svdvals(x)[0])(X), ValueError, "derivative for svdvals"),
        (
            lambda: grad(lambda x: np.linalg.inv(0 * x).sum())(X[:, :4]),
            np.linalg.LinAlgError,
            "singular",
        ),
    ],
)
def test_a_mistake_is_named(client, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_refusal_is_not_blamed_on_a_remote_index(client):
    rows = client.put([0, 1])
    with pytest.raises(ValueError, match=r"derivative for svdvals.*stop_gradient$") as raised:
        grad(lambda x: np.linalg.svdvals(x[rows])[0])(X)
    assert not isinstance(raised.value, IndexError)
