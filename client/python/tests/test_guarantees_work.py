"""What is computed how often, how many kernels a loop takes, and where it waits."""

import cProfile
import pickle
import pstats
import re
import sys

import numpy as np
import pytest

import tensorwire
from support import assert_same
from tensorwire._record import cuts
from tensorwire._rpc import messages


@pytest.fixture
def watched(proxy):
    with tensorwire.connect(proxy.address, timeout=60) as client:
        yield client


@pytest.fixture
def count(proxy, watched):
    """How often the programs so far have called one of these functions."""

    def calls_of(*functions):
        watched.info()
        batches = map(messages.SubmitRequest.FromString, proxy.submitted)
        requests = [request for batch in batches for request in batch.requests]
        requests += [messages.EvaluateRequest.FromString(data) for _, data, _ in proxy.seen]
        text = ";".join(request.program for request in requests)
        return len(re.findall(rf"\b({'|'.join(functions)})\(", text))

    return calls_of


def _write_from(value):
    target = np.zeros_like(value, shape=(2, *value.shape))
    target[0] = value


USES = {
    "read": lambda value: value.numpy(),
    "read in a formula": lambda value: (value + 1).numpy(),
    "read in part": lambda value: value[None][0, ..., None].numpy(),
    "reduced": lambda value: float(np.max(value)),
    "persisted in a formula": lambda value: (value + 1).persist(),
    "written elsewhere": _write_from,
    "printed": repr,
    "shared": lambda value: value.handle(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("axis", [None, 0], ids=["a number", "16 KB"])
def test_a_held_reduction_is_computed_once(watched, count, use, axis):
    total = watched.put(np.ones((3, 2000))).sum(axis=axis)
    for _ in range(3):
        USES[use](total)
    assert_same(total.numpy(), np.ones((3, 2000)).sum(axis=axis))
    assert count("sum") == 1


def test_a_reduction_inside_a_held_value_is_computed_once(watched, count):
    x = watched.put(np.arange(2001.0))
    centred = x - x.mean()
    assert [float(centred.max()), float(centred.min()), float(centred[1])] == [1000, -1000, -999]
    assert count("mean") == 1


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="its temporaries count like variables")
def test_an_assignment_stores_nothing_for_its_temporary(client):
    a, places = client.put(np.ones((30, 600))), client.put(np.arange(600))
    y = client.put(np.zeros((2, 30, 600)))
    float(y.sum())
    with client.profile() as profile:
        for i in range(30):
            y[0, i] = a[:, i] @ a / 2
            y[1, i, 0] = a[i] @ a[0, places]
            y[1, i, 1:] += a[i] @ a[0, places]
        y.persist()
    assert profile.requests == 90
    assert float(y.sum()) == 30 * 600 * (15 + 600)


def test_a_temporary_view_does_not_make_its_array_a_temporary(watched, count):
    total, y = watched.put(np.ones((3, 2000))).sum(axis=0), watched.put(np.zeros((3, 2000)))
    for i in range(3):
        y[i] = total[...]
    assert float(y.sum()) == 3 * float(total.max()) * 2000
    assert count("sum") == 2


def test_a_reduction_that_is_larger_than_a_request_is_computed_once(watched, count):
    totals = np.cumsum(watched.full(1_200_000, 1.0))
    for _ in range(2):
        assert totals.numpy()[-1] == 1_200_000
    assert count("cumsum") == 1


@pytest.mark.parametrize("use", USES)
def test_a_long_chain_is_computed_once(watched, count, use):
    x = watched.put(np.zeros(2000))
    for _ in range(120):
        x = np.sin(x)
    for _ in range(3):
        USES[use](x)
    assert count("sin") == 120


ROUTINES = {
    "matmul": lambda a: [a @ a],
    "sort": lambda a: [np.sort(a.T)],
    "fft": lambda a: [np.fft.fft(a)],
    "extract": lambda a: [a[a > 0.5]],
    "nonzero": lambda a: np.nonzero(a > 0.5),
    "unique": np.unique_all,
    "top_k": lambda a: tensorwire.top_k(a, 30),
    "inv": lambda a: [np.linalg.inv(a)],
    "det": lambda a: [np.linalg.det(a)],
    "slogdet": np.linalg.slogdet,
    "qr": np.linalg.qr,
    "svd": np.linalg.svd,
    "eig": lambda a: np.linalg.eig(a + a.T),
    "lstsq": lambda a: np.linalg.lstsq(a[:, :30], a),
}


@pytest.mark.parametrize("name", ROUTINES)
@pytest.mark.parametrize("may_fail", [False, True], ids=["", "by a remote index"])
def test_a_routine_runs_once_however_its_results_are_used(watched, count, name, may_fail):
    a = watched.put(start_of_loop())
    results = ROUTINES[name](a[watched.arange(40)] if may_fail else a)
    for use in ("read in part", "written elsewhere", "read", "persisted in a formula"):
        for result in results[::-1]:
            USES[use](result)
    assert count(name) == 1


def test_a_routine_does_not_repeat_the_one_that_it_reads(watched, count):
    a = watched.put(start_of_loop())
    gram = a.T @ a
    for function in (np.linalg.qr, np.linalg.cholesky, np.unique, np.sort):
        function(gram)[0].numpy()
    assert count("matmul") == 1


def test_a_formula_that_routines_read_again_and_again_is_stored(watched, count):
    local = start_of_loop()
    a, out = np.sin(watched.put(local)), watched.put(np.zeros((40, 40)))
    for i in range(40):
        out[i] = a[:, i] @ a
    np.testing.assert_allclose(out.numpy(), np.sin(local).T @ np.sin(local))
    assert count("sin") == 2


def test_a_loop_that_reads_at_each_step_does_not_start_again_from_the_first(watched, count):
    x = watched.put(np.ones(2000))
    for _ in range(50):
        x = np.sin(x)
        float(x.max())
    assert count("sin") <= 2 * 50


def test_cheap_values_views_and_sources_stay_lazy(start):
    client = tensorwire.connect(start("--memory-limit", "3MiB").address)
    x = client.put(np.ones(1 << 18))
    with client.profile() as profile:
        terms = x * 2 + client.arange(x.size)[::-1]
        terms += 1
        for _ in range(3):
            assert float(np.sum(terms)) == 3 * x.size + sum(range(x.size))
    assert profile.requests == 3
    assert client.info()["usage"]["resident_bytes"] == x.nbytes


def test_a_held_broadcast_under_a_reduction_is_never_stored(start):
    client = tensorwire.connect(start().address)
    local = np.arange(500.0)
    x = client.put(local)
    gaps = np.abs(x[:, None] - x)
    gaps *= 2
    for axis in (None, 0, 1):
        assert_same(gaps.sum(axis).numpy(), 2 * np.abs(local[:, None] - local).sum(axis))
        assert client.info()["usage"]["resident_bytes"] == x.nbytes


def stencil(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def swapped_buffers(u, steps):
    v = u.copy()
    for _ in range(steps):
        np.add(u[2:], u[:-2], out=v[1:-1])
        v[1:-1] *= 0.5
        u, v = v, u
    return u


def rows(u, steps):
    for i in range(steps):
        u[i % 40] = u[(i + 7) % 40] * 0.5 + i
    return u


def pivots(u, steps):
    for i in range(steps):
        u[np.argmax(u[:, i % 40])] -= 1 + i
    return u


def updates(u, steps):
    velocity = np.zeros_like(u)
    for i in range(steps):
        velocity -= u / (10 + i)
        u += 0.1 * velocity
    return u


def mandelbrot(c, steps):
    c = c * (0.5 + 0.25j)
    z, counts = np.zeros_like(c), np.zeros_like(c, np.int32)
    for _ in range(steps):
        inside = np.abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        counts = counts + inside
    return counts


def normalising(u, steps):
    for i in range(steps):
        u = u / u.max() + 1 / (1 + i)
    return u


def history(u, steps):
    means = []
    for i in range(steps):
        u = 0.5 * u + i
        means.append(u.mean())
    return means[steps // 2] + u


def power_iteration(u, steps):
    v = u[0]
    for _ in range(steps):
        v = u @ v
        v = v / np.linalg.norm(v)
    return v


def orthogonal_iteration(u, steps):
    q = u[:, :1]
    for _ in range(steps):
        q, r = np.linalg.qr(u @ q)
    return q * r


def smoothing(u, steps):
    for i in range(steps):
        u = np.fft.irfft(np.fft.rfft(np.sort(u)) / (2 + i)) + 1
    return u


def scatters(u, steps):
    for i in range(steps):
        largest = np.argsort(u[i % 40], stable=True)[-3:]
        np.add.at(u, (largest, largest[::-1]), -0.01 * i)
        u[[i % 40, 0], 1] = u[2, largest[:2]]
    return u


LOOPS = [stencil, swapped_buffers, rows, pivots, updates, mandelbrot, normalising, history]
LOOPS += [power_iteration, orthogonal_iteration, smoothing, scatters]


def start_of_loop():
    return np.random.default_rng(1).uniform(size=(40, 40))


@pytest.mark.parametrize("loop", LOOPS)
def test_more_steps_compile_no_more_kernels(start, loop):
    compiles = []
    for steps in (250, 500):
        client = tensorwire.connect(start().address)
        with client.profile() as profile:
            u = loop(client.put(start_of_loop()), steps)
        compiles.append(profile.compiles)
        np.testing.assert_allclose(u.numpy(), loop(start_of_loop(), steps), rtol=1e-9)
    assert 0 < compiles[0] == compiles[1] <= 20


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_that_reads_nothing_never_waits(client, loop):
    u = client.put(start_of_loop())
    float(u.sum())
    with client.profile() as profile:
        loop(u, 200)
    assert profile.requests and profile.lines == {}


def conjugate_gradients(a, b, steps, in_place):
    x, r = np.zeros_like(b), b.copy()
    p, rs = r.copy(), r @ r
    for _ in range(steps):
        ap = a @ p
        alpha = rs / (p @ ap)
        if in_place:
            x += alpha * p
            r -= alpha * ap
        else:
            x, r = x + alpha * p, r - alpha * ap
        new = r @ r
        if np.sqrt(new) < 1e-200:
            break
        p, rs = np.add(r, new / rs * p, out=p if in_place else None), new
    return x


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("size", [100, 600])
def test_conjugate_gradients_take_three_products_and_one_wait_a_step(
    watched, count, in_place, size
):
    a, b = np.diag(np.linspace(1, 30, size)) + 0.01, np.ones(size)
    remote = watched.put(a), watched.put(b)
    float(remote[1].max())
    with watched.profile() as profile:
        x = conjugate_gradients(*remote, 80, in_place)
    assert len(profile.lines) == 1 and profile.waits <= 80  # An answer may come before its wait.
    assert profile.compiles <= 20
    np.testing.assert_allclose(x.numpy(), np.linalg.solve(a, b), atol=1e-10)
    assert count("matmul") == 1 + 3 * 80


def test_a_read_costs_the_same_however_many_lazy_values_are_held(client):
    def function_calls(count):
        x = client.put(np.ones((count, 4_400_000 // count)))  # Worth freeing, were that possible.
        rows = [row * 2 for row in x]
        del x
        with cProfile.Profile() as profile:
            assert [float(row[0]) for row in rows] == [2] * count
        return pstats.Stats(profile).total_calls / count

    assert function_calls(400) < 1.5 * function_calls(100)


def adaptive_steps(x, steps):
    t = x.max() * 0
    for _ in range(steps):
        dt = 0.01 / abs(x).max()
        t = t + dt
        x[1:] -= dt * (x[1:] - x[:-1]) * bool(t < 1e9)
    return x * t


def decaying_rate(x, steps):
    rate = x.max() / 100
    for _ in range(steps):
        rate = rate * 0.9
        x[1:] += rate * x[:-1]
    return x


def bisection(x, steps):
    low, high = x.min(), x.max()
    for _ in range(steps // 5):
        middle = (low + high) / 2
        low, high = (middle, high) if np.mean(x < middle) < 0.3 else (low, middle)
    return low


def chasing(x, steps):
    following, i = (x[0] * 40).astype(int), np.argmax(x[0])
    for _ in range(steps):
        i = following[i]
        x[1, i] += 1
    return x


@pytest.mark.parametrize("loop", [adaptive_steps, decaying_rate, bisection, chasing])
def test_a_scalar_that_a_loop_carries_compiles_a_few_kernels(start, loop):
    client = tensorwire.connect(start().address)
    with client.profile() as profile:
        actual = loop(client.put(start_of_loop()), 200).numpy()
    np.testing.assert_allclose(actual, loop(start_of_loop(), 200), rtol=1e-9)
    assert profile.compiles <= 20


def newton(u, steps):
    x = u[0]
    for i in range(steps):
        x = x - 0.1 * np.linalg.solve(u + 40 * np.eye(40) * (1 + x * x), u @ x + x**3 - i)
    return x


def trimming(u, steps):
    x = u.ravel()
    for _ in range(steps):
        x = 1.01 * x[x < x.max()]
    return x


def clustering(u, steps):
    x, centres = u.ravel(), u[0, :3]
    for i in range(steps):
        labels = np.argmin(abs(x[:, None] - centres), 1)
        centres = np.bincount(labels, x, 3) / np.bincount(labels, minlength=3) + 0.1 / (2 + i)
    return centres


@pytest.mark.parametrize("loop", [newton, trimming, clustering])
def test_a_loop_that_waits_for_a_routine_compiles_a_few_kernels(start, loop):
    client = tensorwire.connect(start().address)
    with client.profile() as profile:
        actual = loop(client.put(start_of_loop()), 100).numpy()
    np.testing.assert_allclose(actual, loop(start_of_loop(), 100), rtol=1e-9)
    assert profile.compiles <= 25


def test_a_loop_that_reads_a_pickled_copy_does_not_wait(client):
    x, copy = client.put(np.zeros(1000)), pickle.loads(pickle.dumps(client.put(np.ones(1000))))
    float(x.sum())
    with client.profile() as profile:
        for _ in range(30):
            x[1:] += copy[:999]
    assert profile.waits == 0 and float(x.sum()) == 30 * 999


def test_a_graph_is_weighed_about_once_for_each_cut(client, monkeypatch):
    weighed, weigh = [], cuts._weigh
    monkeypatch.setattr(cuts, "_weigh", lambda node: weighed.append(1) or weigh(node))
    x, huge = client.put(np.zeros(100)), client.full(1 << 30, 0.0)
    with client.profile() as profile:
        for _ in range(3000):
            x += 1
    for _ in range(200):
        huge = huge + 1
    assert (float(x[0]), float(huge[0])) == (3000, 200)
    assert 10 < profile.requests < len(weighed) < 4 * profile.requests
