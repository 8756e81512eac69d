"""`tensorwire.numpy`, in place of `numpy` and as the Array API's namespace."""

import math
import pickle
import warnings

import numpy as np
import pytest

import tensorwire
import tensorwire.numpy as xp
from beside_numpy import MISTAKES, check, compare, lines, random_array, run
from support import assert_same

ARRAYS = {
    "x": random_array((3, 4, 5)),
    "f": random_array((4, 3), "f").T,
    "z": random_array(5, "D"),
    "k": random_array((4, 6), "b"),
    "w": random_array(40, "L"),
}


def check_script(line, ulps=0, order=True):
    """Runs the line with each module as `np`. `host` is NumPy in both."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = run(line, {"np": np, "host": np, "math": math})
    except (*MISTAKES, ArithmeticError) as error:
        kind = next(each for each in (*MISTAKES, ArithmeticError) if isinstance(error, each))
        with pytest.raises(kind):
            run(line, {"np": xp, "host": np, "math": math})
    else:
        compare(run(line, {"np": xp, "host": np, "math": math}), expected, ulps, order)


@lines("""
    np.zeros(3), np.ones((2, 3), "i1", "F"), np.zeros(()), np.empty((0, 2), complex)
    np.full((2, 3), 7), np.full(2, 1.5, int), np.full(2, 2**63), np.full((), 1j), np.full(2, True)
    np.full((2, 3), [1, 2, 3], order="F"), np.full(3, np.arange(3)[None]), np.full(2, np.ones(3).sum())
    np.full(2, [1, 2, 3])
    np.full(2, 300, "u1")
    np.ones(2, bool) < 2**63
    np.zeros(-1)
    np.zeros(2, order="K")
    t = host.ones((2, 3), "f").T; np.zeros_like(t), np.ones_like([1, 2]), np.full_like(t, 2.5, int, "C")
    t = np.ones((2, 3)).T; np.zeros_like(t, order="A"), np.ones_like(t, shape=4), np.full_like(t, [1, 2])
    t = np.ndarray((2, 2), "f"); t[...] = 1; t, isinstance(t, np.ndarray)
    np.eye(3), np.eye(2, 4, 1, int), np.eye(3, k=-5), np.eye(2, 3, order="F"), np.identity(2, bool)
    np.arange(5), np.arange(2, 20, 3, "i1"), np.arange(5, 0, -1), np.arange(stop=4), np.arange(3, 1)
    np.arange(2), np.arange(4.0), np.arange(np.float32(3)), np.arange(np.arange(5).max()), np.arange(2, dtype=bool)
    np.arange(-3, 3, 0.5, int), np.arange(2**62, 2**62 + 3), np.arange(300, dtype="u1"), np.arange(0, 1e-320, 1e300)
    f = np.float32; np.arange(0, f(0.3), f(0.1)), np.arange(f(-0.7), 2, f(0.1)), np.arange(np.float16(5))
    np.mgrid[-1:1:0.1, 0.1:1:7j], np.ogrid[-0.7:1:0.1, 3:0:-1], np.mgrid[0.1:7:50j], np.mgrid[-1:1:0.1]
    np.mgrid[2:3:1j, : np.float32(2)], np.mgrid[np.ones(2).sum() : 4, : np.arange(3).max()]
    np.arange(0, 1, 0)
    np.arange(np.nan)
    np.arange(np.inf)
    np.arange(3, dtype=bool)
    np.array([[1, 2], [3, 4]]), np.array(1.5), np.array([1, 2], "f", ndmin=3), np.array([]), np.asarray(range(3))
    np.asarray(host.ones((30, 40)).T), np.array(host.ones((2, 3), ">i2").T, int, order="C"), np.array(["1"], float)
    t = np.arange(3); np.array([t, t * 2]), np.array([[t[0], 1.5], [2, 3]]), np.asarray((t[1], 2), "f")
    t = np.arange(3); np.asarray(t) is t, np.array(t) is t, np.asarray(t, int, copy=False) is t
    t = np.asarray(np.arange(3).sum()); t[...] = 5; t
    t = host.zeros(2); u = np.array(t); t[0] = 1; u[1] = 2; u
    t = np.ones((2, 3)); np.ascontiguousarray(t.T), np.asfortranarray(t), np.ascontiguousarray(1)
    t = np.arange(6); u = t[:]; t.shape = 2, -1; t[1] = 9; t, u
    np.asarray(np.arange(3), float, copy=False)
    np.asarray([1], copy=False)
    np.array([[1], [2, 3]])
    t = np.arange(3); t[:2] = [t[2], 7]; t, t + [t[0], 1, 2], t[[t[0], 0]], np.sum([t, t], axis=0)
    t = np.arange(3); np.take([5, 6, 7], t), np.repeat([5, 6, 7], t), np.concatenate([[9], t])
    t = np.zeros((3, 3)); np.add.outer(np.arange(3), [1, 2, 3], out=t); np.sqrt(t, out=t, where=t > 3)
    np.meshgrid([1, 2], np.arange(3.0)), np.meshgrid([1], [2, 3], [4, 5, 6], indexing="ij", sparse=True)
    np.meshgrid([1], indexing="yx")
""")
def test_a_script_makes_its_arrays_on_the_server(client, line):
    check_script(line)


@lines("""
    np.arange(0.1, 2, 0.3), np.arange(1, 2, 0.1, "f"), np.arange(0, 9, 0.7, "e")
    np.linspace(0, 1), np.linspace(2, -3, 7, False), np.linspace(0, 1, 1), np.linspace(0, 1, 0)
    np.linspace(-5, 5, 4, dtype=int), np.linspace(np.float32(0), 1, 3), np.linspace(0, 1j, 3)
    np.linspace([0, 1], np.arange(2.0) + 5, 4, axis=-1), np.linspace(np.arange(3).max(), 5, 3, retstep=True)
    np.linspace(0, 1, -1)
    np.fft.fftfreq(5), np.fft.fftfreq(4, 0.1), np.fft.rfftfreq(5, d=2), np.fft.rfftfreq(4)
    np.fft.fftfreq(2.0)
""")
def test_ranges_of_floats(client, line):
    check_script(line, ulps=1, order=False)


@lines("""
    np.tril(x), np.triu(f, 1), np.tril(z, -1), np.triu(k > 3, -9)
    np.repeat(x, 2), np.repeat(f, 3, 0), np.repeat(z, 0), np.repeat(x, [1, 0, 2], 0), np.repeat(z, k[0, :5])
    np.repeat(z, -1)
    np.repeat(z, k[0, :5] - 5)
    np.repeat(z, [1, 2])
    np.tile(f, 2), np.tile(z, (2, 1, 3)), np.tile(x, (0, 2)), np.tile(z, ()), np.tile(z[0], 1)
    t = np.tile(z, 1); t[0] = 0; t = np.repeat(z, 1); t[1] = 0; z
    np.broadcast_arrays(f, x[0, :1, :4], 1), np.unstack(f, axis=1), np.unstack(z)
    np.diagonal(x, 1, 2, 0), np.diagonal(f, -7), la.diagonal(x, offset=-1), np.diagonal(f).flags.writeable
    t = np.diagonal(f); f[1, 1] = 5; t
    np.diagonal(x, 0, 1, 1)
    np.trace(x), np.trace(k, 1, dtype="f"), la.trace(x, offset=1), la.matmul(f, f.T)
    np.cross(x[..., :3], [1, 2, 3]), np.cross(f, f[::-1], axis=0), la.cross(k[:, :3], k[:, 3:])
    np.cross(z, z)
    np.isin(k, [1, 2]), np.isin(k, w, invert=True), np.isin(x, x[0]), np.isin(3, k), np.isin(k, [])
    np.isin(w + 2**62, (w + 2**62 + 5).astype(int)), np.isin(z, np.tile(z[:2], 9)), np.isin(x * np.nan, x * np.nan)
    np.cumulative_sum(z, include_initial=True), np.cumulative_prod(k, axis=1, include_initial=True)
    np.cumulative_sum(k)
    np.diff(k, 2, 0, prepend=0), np.diff(z, append=z[:2]), np.diff(f, prepend=f, append=1.5)
    np.sum(k, 0, initial=2.5), np.prod(f, initial=2, where=f > 0), np.max(x, 1, initial=0.5)
    np.min(x[:0], 0, initial=1), np.max(k, where=k < 3, initial=-1), np.min(k, initial=k[0, 0] - 9)
    np.max(k, where=k < 3)
    np.var(x, correction=1), np.std(f, 0, mean=f.mean(0, keepdims=True), ddof=1), np.var(z, mean=z.mean())
    np.var(x, ddof=1, correction=1)
    np.clip(x, min=0), np.clip(x, a_min=None, a_max=0), np.can_cast(f, "d"), np.astype(k, "f")
    x[np.zeros(0, bool)], x[k[:3, :0] > 0], x[:, k[0, :0] > 0]
""")
def test_functions_of_the_standard(client, line):
    check(client, line, ARRAYS, ulps=8, order=False)


@lines("""
    t = np.arange(4) // 2; len(set(t)), {1: "one"}[t[3]], hash(t.mean()) == hash(0.5)
    s = np.full(1, np.nan)[0]; kept = [float(s), hash(s), float(s)]; hash(s) == kept[1], {s: 1}[s]
    hash(np.ones(1))
    hash(np.array(1))
    t = np.ones(2); tuple(map(np.isscalar, [t[0], t.sum(), t, t[0, ...], 1, [1]]))
    s = np.full(1, 0.1, "f")[0]; f"{s} {s!s} {s:.3f} {s * 1j} {np.array(s)}", math.trunc(np.full(1, -2.5)[0])
    t = np.arange(6).reshape(2, 3); tuple(t.T.flat), tuple(t.sum().flat), tuple(t[:0].flat)
    t = np.arange(4).reshape(2, 2); items = t.T.flat; first = next(items); t[1] = 9; (first, *items)
    p = np.poly1d(np.array([2.0, 0, 1])); p(np.arange(3)), float(p.deriv()(2)), p.order
""")
def test_elements_act_as_numpys_scalars(client, line):
    check_script(line)


def test_flat_starts_at_once_on_a_long_array(client):
    assert next(iter(xp.arange(1 << 40).flat)) == 0


def test_no_write_to_a_mapped_file_is_lost(client, tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(3))
    for mode in ("r", "c"):
        x = xp.load(path, mode)
        assert x.tolist() == [0, 1, 2]
        assert x.flags.writeable == np.load(path, mode).flags.writeable
    for mode in ("r+", "w+"):
        with pytest.raises(tensorwire.UnsupportedError, match="mmap_mode"):
            xp.load(path, mmap_mode=mode)
    assert np.load(path).tolist() == [0, 1, 2]


def test_a_descending_sort_is_stable(client):
    x = xp.asarray([1, 3, 1, 3, 2])
    assert xp.sort(x, descending=True).tolist() == [3, 3, 2, 1, 1]
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 4, 0, 2]


def test_what_needs_no_array_is_numpys_own(client):
    for name in ("add", "pow", "float32", "bool", "pi", "newaxis", "dtype", "finfo", "errstate"):
        assert getattr(xp, name) is getattr(np, name)
    assert xp.__version__ == np.__version__
    assert xp.linalg.LinAlgError is np.linalg.LinAlgError
    assert type(xp.prod((2, 3))) is np.int64
    assert xp.finfo(xp.ones(1, "f")).bits == 32
    assert {"sum", "zeros", "linalg", "int8"} <= set(xp.__all__) <= set(dir(xp))


def test_what_is_lacking_is_refused_by_name(client):
    with pytest.raises(AttributeError, match="tensorwire.numpy lacks busday_count"):
        xp.busday_count  # noqa: B018
    with pytest.raises(tensorwire.UnsupportedError, match="numpy.sum.*'colour'"):
        xp.sum(xp.ones(2), colour=1)
    with pytest.raises(tensorwire.UnsupportedError, match="no dtype <U1"):
        xp.array(["a"])
    with pytest.raises(ValueError, match="not 'cpu'"):
        xp.zeros(1, device="cpu")


def test_a_shape_that_takes_a_copy_cannot_be_set(client):
    with pytest.raises(AttributeError, match="would take a copy"):
        xp.ones((2, 3)).T.shape = 6


@pytest.mark.parametrize("size", [3, 3000])
def test_local_data_can_be_shared_and_written(client, size):
    def fresh():
        return xp.asarray(np.arange(size))

    written = fresh()
    written[1:] += 1
    copies = pickle.loads(pickle.dumps(fresh())), client.attach(fresh().handle()), fresh().persist()
    assert [int(x[2]) for x in (*copies, written)] == [2, 2, 2, 3]


def test_inspection(client):
    x, info = xp.ones(2), xp.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is xp
    with pytest.raises(ValueError, match="2020"):
        x.__array_namespace__(api_version="2020.10")
    assert info.devices() == (client.put(1).device,)
    assert info.default_dtypes()["real floating"] == x.dtype
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert xp.zeros((1,) * info.capabilities()["max dimensions"]).size == 1
    assert pickle.loads(pickle.dumps(info.devices())) == info.devices()


def test_dlpack(client):
    x, large = xp.from_dlpack(np.arange(3)), xp.ones(1 << 18)
    assert_same(np.from_dlpack(x), np.arange(3))
    assert not np.from_dlpack(x).flags.writeable
    assert np.from_dlpack(x, copy=True).flags.writeable
    assert xp.from_dlpack(x, copy=False) is x
    assert np.from_dlpack(large, device="cpu").sum() == large.size
    with pytest.raises(tensorwire.UnsupportedError, match="implicitly"):
        large.__dlpack__()
    for attempt in (lambda: x.__dlpack__(copy=False), lambda: x.__dlpack__(dl_device=(2, 0))):
        with pytest.raises(BufferError):
            attempt()


def test_ndenumerate_gives_remote_elements(client):
    local = np.arange(6).reshape(2, 3).T
    pairs = list(xp.ndenumerate(client.put(local)))
    assert all(isinstance(element, tensorwire.RemoteArray) for _, element in pairs)
    assert [(index, int(element)) for index, element in pairs] == list(np.ndenumerate(local))
    assert list(xp.ndenumerate([7])) == [((0,), 7)]


def test_vectorize_runs_a_python_function_and_keeps_the_results_remote(client):
    def steps(a, b=1):
        return (a - b if a > b else a + b), a > b

    local = np.arange(6).reshape(2, 3)
    results = xp.vectorize(steps)(client.put(local), b=client.put([1, 4, 2]))
    for actual, expected in zip(results, np.vectorize(steps)(local, b=[1, 4, 2]), strict=True):
        assert_same(actual.numpy(), expected)
    halve = xp.vectorize(otypes=[np.float32])(lambda a: a / 2)
    assert_same(halve(client.put(local)).numpy(), halve(local))
    with pytest.raises(tensorwire.UnsupportedError, match="no dtype"):
        xp.vectorize(str)(client.put(local))
