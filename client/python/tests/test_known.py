"""Loops that decide by single elements, or select by one mask, do not wait at each step."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensorwire
from support import assert_same
from tensorwire._record import known


def copied(client, array):
    """A remote array that has been read by element for long enough."""
    remote = client.put(array)
    for _ in range(4):
        remote[(0,) * array.ndim].item()
    return remote


def insertion_sort(x):
    for i in range(1, len(x)):
        while i and x[i - 1] > x[i]:
            x[i - 1], x[i] = x[i], x[i - 1]
            i -= 1
    return x


def segment_sums(x):
    ends, sums = np.cumsum(x % 2).copy(), np.zeros_like(x)
    for i in range(len(x) - 1):
        sums[i] = x[ends[i] : ends[i + 1] + 2].sum()
    return sums


def longest_rises(x):
    lengths = np.ones_like(x)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i]:
                lengths[i] = max(lengths[i], lengths[j] + 1)
    return lengths


def collatz(x):
    for i, n in enumerate(x):
        for _ in range(10):
            n = 3 * n + 1 if n & 1 else n >> 1
        x[i] = n
    return x


@pytest.mark.parametrize("loop", [insertion_sort, segment_sums, longest_rises, collatz])
def test_a_loop_over_elements_waits_a_few_times(client, loop):
    local = np.random.default_rng(0).integers(0, 100, 40)
    x = client.put(local)
    with client.profile() as profile:
        actual = loop(x).numpy()
    assert_same(actual, loop(local))
    assert profile.waits <= 16 and profile.compiles <= 16


UFUNCS = [getattr(np, x) for x in f"{known._EXACT_FUNCTIONS} {known._EXACT_FOR_INTEGERS}".split()]
DTYPES = st.sampled_from("?bhilBHILefdD")


@settings(max_examples=3 * settings().max_examples)
@given(st.data(), st.sampled_from([*UFUNCS, np.deg2rad, np.fmax, np.astype]), DTYPES, DTYPES)
def test_the_client_works_out_what_the_server_would(client, data, function, dtype, other):
    def formula(a, b):
        if function is np.astype:
            return a.real.astype(other)
        return function(*(a, b, a)[: getattr(function, "nin", 3)])

    local = [
        data.draw(hnp.arrays(each, 2))
        for each in (dtype, data.draw(st.sampled_from([dtype, other])))
    ]
    x, y = (copied(client, each) for each in local)
    try:
        whole = formula(x, y)
    except TypeError:
        return
    assert_same(formula(x[1], y[1]).numpy(), whole.numpy()[1, ...])


WRITES = """
    x[1] = 7
    x[1] = x[2] + 1
    x[1] = x.sum()
    x[1:] = 7
    x[::-1][4] = -0.0
    x += 1
    x[[1, 2]] = 7
    x[x > 1] = 7
    x[np.argmax(x)] = 7
    x.reshape(2, 3).T[1, 0] = 7
    x[1, ...] += 1
    old = x[1]; x[1] = 7; x[2] = old
    y = x * 2; x[1] = 7; x[2] = y[1]
    y = x.copy(); y[1] = 7
"""


@pytest.mark.parametrize("line", [line.strip() for line in WRITES.strip().splitlines()])
def test_a_write_shows_in_the_elements_and_on_the_server(client, line):
    local = np.array([3.0, 0, 1, 4, 5, 2])
    x = copied(client, local)
    for each in (x, local):
        exec(line, {"x": each, "np": np})  # noqa: S102
    assert np.array([float(element) for element in x]).tobytes() == local.tobytes()
    assert x.numpy().tobytes() == local.tobytes()


STEPS = """
    seen.append(int(x[i]))
    seen.append(bool(x[i] > y[j]))
    seen.append(int(held + y[j]))
    seen.append(int(x[mask].sum()))
    x[i] = j
    x[i] = held
    x[i] = max(x[i], y[j] % 7)
    x[i], y[j] = y[j], x[i]
    x[i] += 1
    held = x[i] - held % 5
    mask[i] = x[j] > 2
    x, y = y, x
"""
RARE_STEPS = ["y = x % 9", "x[i:] = held", "x[i] = y.max()", "mask = x > 2", "y = x[::-1]"]


@pytest.mark.parametrize("seed", range(4))
def test_random_work_on_elements(client, seed):
    choose = random.Random(seed)
    steps = [line.strip() for line in STEPS.strip().splitlines()] * 4 + RARE_STEPS
    runs = [
        {"x": put(np.arange(6)), "y": put(np.ones(6, int)), "mask": put(np.arange(6) < 3)}
        | {"held": 0, "seen": []}
        for put in (client.put, np.array)
    ]
    for _ in range(500):
        step, places = choose.choice(steps), {name: choose.randrange(6) for name in "ij"}
        for names in runs:
            names.update(places)
            exec(step, names)  # noqa: S102
    assert runs[0]["seen"] == runs[1]["seen"]
    for name in ("x", "y", "mask"):
        assert_same(runs[0][name].numpy(), runs[1][name])


def test_a_failed_write_is_raised_by_the_next_element(client):
    x = copied(client, np.arange(6))
    x[0] = x[client.put(9)]
    with pytest.raises(IndexError):
        int(x[1])
    assert [int(element) for element in x] == list(range(6))


def test_a_lazy_array_is_copied_too(client):
    steps = np.diff(client.put(np.arange(1000) ** 2))
    with client.profile() as profile:
        assert [int(step) for step in steps] == list(range(1, 1999, 2))
    assert profile.requests == 4


def test_a_copy_is_downloaded_only_once_waits_have_paid_for_it(client):
    small, large = client.put(np.zeros(1 << 13)), client.put(np.zeros(1 << 18))
    with client.profile() as profile:
        for i in range(40):
            small[1:] += 1
            assert small[5] == i + 1
        assert not any(large[i] for i in range(520))
    assert profile.bytes_received < small.nbytes


def test_a_tensor_that_others_may_write_is_not_copied(client):
    original = client.put(np.arange(20))
    x = client.attach(original.handle())
    doubled, mask = 2 * x, x > 9
    with client.profile() as profile:
        assert [int(element) for element in x] == list(range(20))
        assert x[mask].size == x[mask].size == 10
    assert profile.requests == 22
    with client.profile() as profile:
        assert [int(element) for element in doubled] == list(range(0, 40, 2))
    assert profile.requests == 20


@pytest.mark.parametrize("size", [10, 1 << 21], ids=["lazy", "written in place"])
def test_a_mask_is_counted_once_for_each_value(client, size):
    x = client.arange(size)
    (mask,) = tensorwire.persist(x < 3)
    for count in (3, 4, 5):
        with client.profile() as profile:
            assert [x[mask].size, (2 * x)[mask].size, np.nonzero(mask)[0].size] == [count] * 3
        assert profile.requests == 1
        mask[count] = True


def test_a_count_is_not_kept_from_before_a_failed_write_was_raised(client):
    x = client.arange(5)
    (mask,) = tensorwire.persist(x > 1)
    assert x[mask].size == 3
    mask[client.put([9])] = False
    with pytest.raises(IndexError):
        len(x[mask])
    assert x[mask].tolist() == [2, 3, 4]
    mask[0] = True
    assert x[mask].tolist() == [0, 2, 3, 4]


def test_a_count_is_not_kept_from_when_others_could_change_the_mask(client):
    original = client.put(np.arange(5000))
    mask = client.attach(original.handle()) > 9
    assert original[mask].size == 4990
    mask.persist()
    with client.profile() as profile:
        assert original[mask].size == original[mask].size == 4990
    assert profile.requests == 1
