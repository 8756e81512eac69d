"""Selections by a mask, which wait for their count only when their length is needed."""

import pickle

import numpy as np
import pytest

import tensorwire
from support import assert_same

WITHOUT_A_COUNT = [
    "x[m] = x[m] ** 2 + y[m]",
    "x[x > 4] = 1 / x[x > 4]",
    "x[m] += 1",
    "x[m] -= np.sqrt(y[m]) * x.max()",
    "n[m] = 2.5 * y[m]",
    "x.T[m.T] = -y.T[m.T]",
    "x[1:][y[1:] < 9] = np.float64(2) * y[1:][y[1:] < 9]",
    "y[0, 0] = x[m].sum() + np.prod(y[m] + 1) + x[m].mean() + m[m].all()",
    "s = x[m]; x += 1; y[m] = s",
    "s = x[m]; s *= 2; y[m] = s; x[m] = s + s",
]
WITH_A_COUNT = [
    "x[m] = y[~m]",
    "x[x > 4] = y[x > 4.5]",
    "x[x > 4] = y[y < 7]",
    "s = x[m]; m[:] = ~m; x[m] = s",
    "s = x[x > 5]; x[:] = 11 - x; y[x > 5] = s",
    "s = x[m] + 1; x[:] = 0; s[0] = 7; y[0] = s[:4]",
    "s = x[m]; t = s[1:]; s += 1; y[0] = t[:4]",
    "x[m] = x[m] + np.arange(6)",
    "x[m] = x[m] - x[m].mean()",
    "x[m] = pickle.loads(pickle.dumps(y[m]))",
    "s = x[m]\nfor _ in range(100): s = s + 1\nx[m] = s",
]


@pytest.mark.parametrize("statement", WITHOUT_A_COUNT + WITH_A_COUNT)
def test_a_selection_agrees_with_numpy(client, statement):
    x = np.arange(12.0).reshape(3, 4)
    local = {"x": x, "y": 11 - x, "m": x % 2 == 0, "n": np.zeros((3, 4), np.int32)}
    remote = {name: client.put(array) for name, array in local.items()}
    float(remote["x"].sum())
    with client.profile() as profile:
        for names in (local, remote):
            exec(statement, {"np": np, "pickle": pickle} | names)  # noqa: S102
    if statement in WITHOUT_A_COUNT:
        assert profile.waits == 0
    for name, array in local.items():
        assert_same(remote[name].numpy(), array)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "any", "all"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float16, np.float32, complex])
@pytest.mark.parametrize("least", [0, 9], ids=["some", "none"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_reduction_of_a_selection_agrees_with_numpy(client, name, dtype, least):
    local = np.array([[0, 1, 2], [3, 0, 2]])
    results = [
        getattr(x.astype(dtype)[x > least], name)() for x in (client.put(local), local.copy())
    ]
    assert results[0]._view.is_scalar
    assert_same(results[0].numpy(), np.asarray(results[1]))


def test_a_large_selection_needs_no_room_for_a_copy(start):
    client = tensorwire.connect(start("--memory-limit", "3MiB").address)
    x = client.put(np.arange(float(1 << 18)))
    assert float(x[1]) == 1
    selection = x[x < 3]
    x[0] = -1
    assert selection.tolist() == [0, 1, 2]


def test_selections_of_different_lengths_do_not_broadcast(client):
    x = client.put(np.arange(6.0))
    with pytest.raises(ValueError, match="broadcast"):
        x[x > 1] + x[x > 2]


def test_a_mask_and_its_opposite_are_counted_once(client):
    x = client.put(np.arange(2000.0))
    mask = x > 5
    assert len(x[mask]) == 1994
    with client.profile() as profile:
        assert (len(x[~mask]), len(x[mask.copy()])) == (6, 1994)
    assert profile.requests == 0


@pytest.mark.parametrize("value", [True, np.arange(6) > 2], ids=["number", "local array"])
def test_a_mask_that_was_overwritten_with_local_data_is_counted(client, value):
    results = []
    for x in (client.put(np.arange(6.0)), np.arange(6.0)):
        mask = x > 0
        mask[:] = value
        results.append([each.tolist() for each in (x[mask], x[~mask], *np.nonzero(mask))])
    assert results[0] == results[1]


def test_a_mask_is_counted_by_its_own_client(client, start):
    with tensorwire.connect(start().address) as other:
        mask = other.put(np.zeros(4, bool))
        mask[:] = np.arange(4) > 0
        with client.profile() as profile:
            assert np.nonzero(mask)[0].tolist() == [1, 2, 3]
    assert profile.requests == 0


def test_a_selection_that_is_updated_still_hears_of_an_earlier_failure(server):
    with tensorwire.connect(server.address) as client:
        x = client.put(np.arange(4.0))
        x[client.put([99])[0]] = 1
        selection = x[x > 1]
        with pytest.raises(IndexError):
            x.numpy()
        selection += 1
        with pytest.raises(IndexError):
            selection.numpy()
        assert selection.tolist() == [3, 4]


@pytest.mark.parametrize("limit", ["6MiB", "24MiB"])
def test_only_a_few_selections_keep_their_whole_arrays(start, limit):
    client = tensorwire.connect(start("--memory-limit", limit).address)
    selections = []
    for i in range(60):
        x = client.put(np.arange(100_000.0))
        selections.append(x[x == i])
    assert [each.tolist() for each in selections] == [[i] for i in range(60)]
