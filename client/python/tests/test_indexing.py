"""Index arrays, masks and the functions over them, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import tensorwire
from beside_numpy import check, lines, random_array
from support import assert_same

ARRAYS = {
    "x": np.arange(24.0).reshape(2, 3, 4) % 7 - 2,
    "f": np.asfortranarray(random_array((3, 4), "i")),
    "z": random_array((3, 4), "D"),
    "v": np.array([3.0, -0.0, np.nan, 0, 3, np.nan, -1]),
    "i": np.array([2, 0, -1, 2]),
    "one": np.array(1.0),
}


def random_subscript(random, shape):
    """Its text, and the arrays that it names. A few are mistakes."""
    items, arrays, axis, count = [], {}, 0, random.choice([0, 1, 2, 3, 3, 3])
    rng = np.random.default_rng(random.getrandbits(32))

    def add(array):
        arrays[name := f"i{len(arrays)}"] = np.asarray(array, order=random.choice("CF"))
        items.append(random.choice([name, name, f"local({name})", f"local({name}).tolist()"]))

    while axis < len(shape) and len(items) < 5 and (not arrays or random.random() < 0.85):
        extent, axis = shape[axis], axis + 1
        kind = random.choice(["array"] * 4 + ["mask"] * 2 + ["slice"] * 3 + ["other"] * 2)
        if kind == "array":
            form = random.choice([(count,), (count,), (1,), (2, 1), (2, count), ()])
            dtype = random.choice("bhil")
            add(rng.integers(-extent, max(extent, 1), form).astype(dtype))
        elif kind == "mask":
            form = shape[axis - 1 : axis + random.choice([0, 1, 2])]
            add((rng.permutation(np.prod(form)) < count).reshape(form))
            axis += len(form) - 1
        elif kind == "slice":
            items.append(random.choice([":", ":", "1:", "::-1", "::2", "0", "-1"]))
        else:
            axis -= 1
            items.append(random.choice(["None", "True", "..."]))
            if items[-1] == "...":
                axis += random.choice([0, 1])
                items[-1:] = ["..."] if items.count("...") == 1 else [":"]
    return ", ".join(items) + ",", arrays


def random_case(random):
    shape = tuple(random.choices(range(5), [1, 4, 8, 10, 10], k=random.choice([1, 2, 3, 3, 4])))
    axes = random.sample(range(len(shape)), len(shape)) if random.random() < 0.5 else None
    x = np.arange(np.prod(shape), dtype=random.choice("ld")).reshape(shape).transpose(axes)
    key, arrays = random_subscript(random, x.shape)
    try:
        selected = eval(f"x[{key}]", {"x": x, "local": np.array, **arrays}).shape
    except IndexError:
        selected = None
    note(f"{key} of {x.shape}, {x.strides}, with {arrays}")
    return key, arrays | {"x": x}, selected


@settings(max_examples=4 * settings().max_examples)
@given(st.randoms(use_true_random=True))
def test_any_subscript_reads(client, random):
    key, arrays, selected = random_case(random)
    if selected is None:
        check(client, f"local(x[{key}])", arrays)
    elif len(selected) <= 6:
        check(client, f"x[{key}]", arrays)


@settings(max_examples=4 * settings().max_examples)
@given(st.randoms(use_true_random=True))
def test_any_subscript_writes(client, random):
    key, arrays, selected = random_case(random)
    if selected is None or len(selected) > 6:
        return
    form = [random.choice([n, n, n, 1]) for n in selected[random.choice([0, 0, 1, 2, 9]) :]]
    arrays["v"] = random_array(form, "l").astype(arrays["x"].dtype)
    ats = [f"np.{name}.at(x, np.s_[{key}], wide({{}}))" for name in ("add", "minimum", "maximum")]
    statement = random.choice([f"x[{key}] = {{}}"] * 3 + [f"x[{key}] -= {{}}", *ats])
    note(statement := statement.format(random.choice(["v", "v", "local(v)"])))

    def wide(v):
        """NumPy's `at` can read past the end of values that it has to broadcast."""
        return np.broadcast_to(v, selected) if isinstance(v, np.ndarray) else v

    check(client, f"before = x * 2; {statement}; x, before", arrays, wide=wide)


@lines("""
    x[x > 0], f[f > 3], x[:, z.real > 0], x[x[:, 0, 0] > 0], x[x > 9], one[one > 0], x[one > 5]
    x[[[]]], x[range(2), ..., range(2)], x[np.uint8([1]), i[0], i], x[[], [7]], x[:, i[:0]]
    x[np.ix_(x[:, 0, 0] > 0, [2, 0], i)], f[np.ix_([], i)]
    np.ix_(f)
    x[:, [0.5]]
    x[:, v]
    x[["a"]]
    x[0, i, i[:3]]
    x[:, 3, i]
    x[[2], :0]
    x[:0][i]
    x[f > 0]
    x[i, i, i, i]
    x[x > 0] = 7; x[:, f > 3] = [[1], [2]]; x[one > 0] += 1; one[one > 0] = 4; x, one
    x[x > 2] = np.arange(6); x
    x[x > 2] = np.arange(5); local(x)
    x[x > 2] = [[1]]; x
    x[[0, 1]] = np.ones((3, 3, 4)); x
    x[[0, 1]] = np.ones((1, 1, 3, 4)); x
    v[i] = v[:4]; i[i] = i[::-1]; v, i
    z.imag[i, 1] = 5; np.maximum.at(z.real, (i, i), 0.5); z.real[f > 3] *= 2; z
    row = x[np.argmax(x[:, 0, 0])]; row[i, i] = 9; np.add.at(row, i, 1); row[f > 3] *= 2; x
    np.broadcast_to(v, (2, 7))[[0]] = 1; x
    np.add.at(x, 1, 2); np.add.at(x, (0, 0, i[0]), 1); np.maximum.at(x, np.s_[:, 1], [0, 1, 2, 3]); x
    np.add.at(one, (), 1); np.subtract.at(v, i, [1, 2, 3, 4]); np.add.at(z, f > 3, 1j); one, v, z
    small = f.astype("b"); np.minimum.at(small, i, 300); np.add.at(small, (0, i), 100); small
    b = f > 4; np.add.at(b, i, b[0]); np.minimum.at(b, (i, i), False); b
    np.minimum.at(v, [0, 0, 2], [np.nan, 1, 1]); v
    y = np.zeros(3); np.add.at(y, i, x[0, 0]); y.tolist()
    np.add.at(x, [0, 1], np.ones((3, 3, 4)))
    np.add.at(v, [7], 1)
""")
def test_subscripts(client, line):
    check(client, line, ARRAYS)


@lines("""
    np.nonzero(v), np.where(v > 9), v.nonzero(), np.flatnonzero(f), np.flatnonzero(one)
    np.argwhere(x), np.argwhere(z), np.argwhere(one), np.argwhere(x[:0])
    tuple(each.copy() for each in (*np.nonzero(f), *np.where(x > 0))), x[np.nonzero(x)]
    np.nonzero(one)
    np.where(x, 1)
    np.compress(v, v), np.compress(i, f), np.compress([1, 0, 1], f, 0), f.compress(i, axis=-1)
    np.compress(i, np.arange(4)), np.compress([1, 0, 1, 0], f, 0), np.extract(f > 3, f)
    np.compress([1, 1], x, 0, out=np.empty_like(x))
    np.compress([1, 0, 1], x, 0)
    np.compress(f, x)
    np.take(f, i, 1), np.take(v, [True]), np.take(one, [0], 0), np.take(v, 2), np.take(v, [])
    np.take(v, i * 5, mode="wrap"), np.take(v, i * 5, mode="clip"), v.take(9, mode="clip")
    np.take(v, v)
    np.take(v, i, mode="other")
    np.take_along_axis(f, np.argsort(f), 1), np.take_along_axis(f, f % 3, 0)
    np.take_along_axis(x, i[None, None], 2), np.take_along_axis(x[:1], i.reshape(4, 1, 1), -2)
    np.take_along_axis(f, i, None), np.take_along_axis(local(f), i[None], 0)
    np.take_along_axis(f, i, 0)
    np.take_along_axis(f, f * 1.0, 0)
    np.take_along_axis(f, np.array([[3]]), 0)
    np.take_along_axis(f, f[:2], 1)
    local(np.take_along_axis(f, f + 4, 1))
    np.put_along_axis(x, np.argmax(x, 1, keepdims=True), 9, 1); x
    np.put_along_axis(f, np.array([[2, 0, 1, 2]]), i, 0); f
    np.put_along_axis(f, i, 1, 0)
""")
def test_finding_and_taking(client, line):
    check(client, line, ARRAYS)


@pytest.mark.parametrize("order", "CF")
def test_put_along_no_axis_writes_to_the_flattened_array(client, order):
    x = client.put(np.zeros((2, 2), order=order))
    np.put_along_axis(x, np.array([1, -1]), [5, 6], None)
    assert x.tolist() == [[0, 5], [0, 6]]


@lines("""
    np.unique(x), np.unique(f, True, True, True), np.unique(z), np.unique(x > 0, return_counts=True)
    np.unique(v, True, True, True), np.unique(v, return_counts=True, equal_nan=False)
    np.unique(one, True, True, True), np.unique(x[:0], True, True, True), np.unique(i, axis=0)
    np.unique_all(v), np.unique_counts(f), np.unique_inverse(x), np.sort(np.unique_values(v))
    np.unique(f % 2, True, True, True, axis=1), np.unique(x[[1, 0, 1]], axis=0)
    np.unique(x[:0], True, True, True, axis=0), np.unique(x[:0], True, True, True, axis=1)
    np.unique(x, axis=3)
    np.bincount(f.ravel()), np.bincount(i + 1, minlength=9), np.bincount(v > 0), np.bincount(i[:0])
    np.bincount(i + 1, x[0, 0]), np.bincount([1, 1, 0, 3], i), np.bincount(abs(i), [1, 2, 3, 4], 2)
    np.bincount(i)
    np.bincount(f)
    np.bincount(v)
    np.bincount(i + 1, v)
    np.bincount(i + 1, z[0])
    np.bincount(i + 1, minlength=-1)
""")
def test_counting(client, line):
    check(client, line, ARRAYS)


def test_a_remote_index_out_of_range_writes_nothing(client):
    x, places = client.put(np.zeros(2000)), client.put([1, 2000])
    for write in (lambda: x.__setitem__(places, 1), lambda: np.add.at(x, places, 1)):
        write()
        with pytest.raises(tensorwire.OutOfRangeError, match=r"2000.*test_indexing.py"):
            x.numpy()
        assert not x.any()


def test_a_scatter_is_in_place(start):
    client = tensorwire.connect(start("--memory-limit", "12MiB").address)
    x, places = client.put(np.zeros((1024, 1024))), client.put([5, 7, 5])
    x[places, 3] = [1, 2, 3]
    np.add.at(x.T, (3, places), 10)
    x[np.arange(1024) == 9] = 1
    assert_same(x[4:10, 3].numpy(), np.array([0.0, 23, 0, 12, 0, 1]))


def test_only_a_shape_that_needs_a_count_waits(client):
    x = client.put(np.arange(2000.0))
    float(x.sum())
    with client.profile() as profile:
        x[x > 5] = 0
        x[np.argsort(x)[:3]] = 1
        x[x > 3] = [7, 8]
        x[x > 6] += 1
    assert profile.waits == 0
    with client.profile() as profile:
        assert len(x[x > 6]) == 2
    assert len(profile.lines) == 1 and x[:7].tolist() == [1, 1, 2, 3, 8, 9, 1]
