"""`fori_loop`, `while_loop` and `scan`, against Python's own loops."""

import signal

import numpy as np
import pytest

import tensorwire
import tensorwire.numpy as xp
from support import assert_same
from tensorwire import fori_loop, grad, scan, while_loop

rng = np.random.default_rng(0)
X, W = rng.uniform(size=(2, 6, 6))


def smooth(i, u):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def fill(i, u):
    u[i % 6, 1:] += u[(i + 1) % 6, :-1] * W[0, 1:]
    u[u > 3] = 0.5
    return u


@pytest.mark.parametrize(
    "body", [smooth, fill, lambda i, u: 3.7 * u * (1 - u), lambda i, u: u.T[::-1] + i]
)
@pytest.mark.parametrize(("lower", "upper"), [(3, 3), (5, 2), (-2, 99)])
def test_a_loop_gives_the_bits_of_numpys_and_leaves_its_start_alone(client, body, lower, upper):
    expected = X.copy()
    for i in range(lower, upper):
        expected = body(i, expected)
    start = client.put(X)
    assert_same(fori_loop(lower, upper, body, start).numpy(), expected)
    assert_same(fori_loop(xp.asarray(lower), upper, body, start).numpy(), expected)
    assert_same(start.numpy(), X)


def test_the_counter_does_not_wrap_in_the_dtype_of_its_bound(client):
    assert int(fori_loop(np.int8(120), 130, lambda i, t: t + i, 0)) == sum(range(120, 130))


def test_a_loop_is_one_round_trip_and_a_new_count_compiles_nothing(client):
    start = client.put(X)
    fori_loop(0, 1, smooth, start)
    with client.profile() as profile:
        fori_loop(0, 10_000, smooth, start).numpy()
    assert (profile.requests, profile.waits, profile.compiles) == (1, 1, 0)


def test_conjugate_gradients_run_to_convergence(client):
    a, b = client.put(X @ X.T + np.eye(6)), W[0]

    def step(state):
        x, r, p = state["x"], state["r"], state["p"]
        alpha = r @ r / (p @ (ap := a @ p))
        new = r - alpha * ap
        beta = new @ new / (r @ r)
        return {"steps": state["steps"] + 1, "x": x + alpha * p, "r": new, "p": new + beta * p}

    start = {"x": np.zeros(6), "r": b, "p": b, "steps": 0}
    end = while_loop(lambda state: np.linalg.norm(state["r"]) > 1e-10, step, start)
    np.testing.assert_allclose(end["x"].numpy(), np.linalg.solve(a.numpy(), b), atol=1e-9)
    assert 2 <= int(end["steps"]) <= 8


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 6])
def test_scan_stacks_its_outputs(client, reverse, length):
    def step(total, row):
        total = total + row["x"] * row["w"][0]
        return total, (total, [total.sum() > 4, None], 7)

    xs = {"x": client.put(X[:length]), "w": W[:length]}
    total, (totals, [large, nothing], sevens) = scan(step, np.zeros(6), xs, reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    expected = np.cumsum((X * W[:, :1])[:length][order], axis=0)
    assert_same(totals.numpy(), expected[order])
    assert_same(total.numpy(), expected[-1] if length else np.zeros(6))
    assert_same(large.numpy(), expected[order].sum(axis=1) > 4)
    assert nothing is None and sevens.tolist() == [7] * length


def test_numbers_in_the_state_take_the_dtypes_that_python_would_give_them(client):
    data = client.put(X[0].astype(np.float32))
    total, reset = fori_loop(0, 6, lambda i, s: (s[0] + data[i], 2), (0, np.float32(1)))
    assert (reset.dtype, float(reset)) == (np.float32, 2)
    np.testing.assert_allclose(float(total), X[0].sum(), rtol=1e-6)
    assert scan(lambda n, _: (n + 1, n), 0, length=3)[1].tolist() == [0, 1, 2]


def test_loops_and_gradients_nest(client):
    def power(x, n):
        return fori_loop(0, n, lambda i, p: p * x, 1.0)

    assert grad(power)(2.0, 5) == 80
    assert grad(grad(power))(2.0, 5) == 160
    assert (
        float(fori_loop(0, 3, lambda i, t: t + fori_loop(0, i, lambda j, s: s + j + t, 1), 0)) == 11
    )
    assert float(fori_loop(0, 2, lambda i, t: t + power(3.0, 2) + grad(np.square)(1.0), 0.0)) == 22

    slope = grad(lambda w: np.sum((X @ w - W[0]) ** 2 + w * w))
    least = fori_loop(0, 500, lambda i, w: w - 0.03 * slope(w), np.zeros(6))
    np.testing.assert_allclose(least.numpy(), np.linalg.solve(X.T @ X + np.eye(6), X.T @ W[0]))


def test_the_gradient_of_a_scan_is_that_of_its_steps_written_out(client):
    def step(w, h, x):
        return (h := np.tanh(w @ h + x)), h[0] * h[1]

    def scanned(w, xs):
        h, ys = scan(lambda h, x: step(w, h, x), np.zeros(6), xs)
        return np.sum(ys * W[0]) + h[2]

    def written_out(w, xs):
        h, total = np.zeros(6), 0
        for x, weight in zip(xs, W[0], strict=True):
            h, y = step(w, h, x)
            total += y * weight
        return total + h[2]

    np.testing.assert_allclose(
        grad(scanned, (0, 1))(W - 0.5, X), grad(written_out, (0, 1))(W - 0.5, X)
    )


def test_an_index_out_of_range_ends_the_loop_and_names_its_line(client):
    data = client.put(X[0])
    with pytest.raises(IndexError, match=r"^index 6 is out of range.*test_loops\.py"):
        while_loop(lambda k: data[k] < 5, lambda k: k + 1, 0)


def count_for_ever(client):
    return while_loop(lambda x: x > 0, lambda x: x + 1, client.put(1.0))


def differentiate_for_hours(client):
    def total(x):
        return fori_loop(0, 10**8, lambda i, t: t + np.sin(x * i).sum(), 0.0)

    return grad(total)(client.put(np.ones(5000)))


@pytest.mark.parametrize("endless", [count_for_ever, differentiate_for_hours])
def test_a_timeout_or_an_interrupt_ends_an_endless_loop(start, endless):
    server = start()
    with tensorwire.connect(server.address, timeout=0.3) as client:
        with pytest.raises(tensorwire.DeadlineExceededError):
            endless(client)
        assert client.put(X).sum().numpy(timeout=30) > 0
    with tensorwire.connect(server.address) as client:
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            endless(client)
        signal.signal(signal.SIGALRM, before)
        assert client.put(X).sum().numpy(timeout=30) > 0


def leak(i, x, kept=[]):  # noqa: B006 - It keeps the first state.
    kept.append(x)
    return x + kept[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fori_loop(0, 2, lambda i, x: x if x > 0 else -x, 1.0), TypeError, "while_loop"),
        (lambda: fori_loop(0, 2, lambda i, x: x + W[i, 0], 1.0), TypeError, "asarray"),
        (lambda: fori_loop(0, 2, lambda i, x: np.array([x[1], x[0]]), X[:2]), TypeError, "stack"),
        (lambda: fori_loop(0, 2, lambda i, x: x[1:], X), TypeError, r"\(6, 6\) became.*\(5, 6\)"),
        (lambda: fori_loop(0, 2, lambda i, x: x * i, np.float32(1)), TypeError, "float64.*cast"),
        (lambda: fori_loop(0, 2, lambda i, x: None, X), TypeError, "array became None"),
        (lambda: fori_loop(0, 2, lambda i, x: x[:1], (1, 2)), TypeError, "keeps its form"),
        (lambda: fori_loop(0, 2.5, smooth, X), TypeError, "integer"),
        (lambda: fori_loop(0, xp.asarray(2.5), smooth, X), TypeError, "one integer"),
        (lambda: [fori_loop(0, 2, leak, 1.0) for _ in "ab"], TypeError, "cannot be read"),
        (lambda: while_loop(lambda x: x > 0, np.negative, X), TypeError, "must be one bool"),
        (lambda: scan(lambda c, x: c, 0.0, X), TypeError, "must return a pair"),
        (lambda: scan(None, 0.0, (X, W[:2])), ValueError, r"one length.*\[2, 6\]"),
        (lambda: scan(None, 0.0), ValueError, "one length"),
        (lambda: grad(lambda x: while_loop(np.isfinite, np.exp, x))(1.0), ValueError, "a break"),
    ],
)
def test_a_mistake_is_named(client, call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("is_traced", [True, False])
def test_a_step_cannot_write_to_an_array_outside_its_state(client, is_traced):
    outside = xp.zeros(3)

    def body(i, x):
        outside[0] += x if is_traced else 1
        return x

    with pytest.raises(tensorwire.UnsupportedError, match="made outside"):
        fori_loop(0, 3, body, 1.0)
    assert outside.tolist() == [0, 0, 0]


def test_a_loop_that_passes_its_deadline_writes_nothing(client):
    x = client.put(np.zeros(1 << 18))
    program = "for i in range(n): x = x + 1\nx"
    client.eval(program, x=x, n=3, out=x)
    with pytest.raises(tensorwire.DeadlineExceededError):
        client.eval(program, x=x, n=1 << 60, out=x, timeout=0.3)
    assert (x.numpy() == 3).all()
