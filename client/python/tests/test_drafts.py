"""Statements over slices of resident arrays, which are sent without ever having nodes."""

import random
import sys
import threading

import numpy as np
import pytest

import tensorwire
from support import assert_same
from tensorwire._record import nodes

MODULUS = 1009


@pytest.fixture
def new_nodes():
    """How many nodes have been made since the last call."""
    last = [nodes.serial()]

    def count():
        last.append(nodes.serial())
        return last[-1] - last[-2] - 1

    return count


def start_of(shape=(6, 6)):
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


LOOP_STATEMENTS = [
    "x[i, 2] = i",
    "x[i] = y[5 - i]",
    "x[1:-1, 1:-1] = 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + y[1:-1, 2:])",
    "x[i, : i + 1] += np.float64(2) * y[i, 3] * y[: i + 1, 2]",
    "x[i, 1:] *= -2",
    "x[i, i] /= 1 + y[i, i] ** 2",
    "x[:, i] = np.maximum(-x[:, i], y[i])",
]
COSTLY_STATEMENTS = [
    "x[i, 0] -= x[i, 1:] @ y[1:, i]",
    "x[i] = np.sum(y[:2, None, i] * y[:2], axis=0)",
]


@pytest.mark.parametrize("statement", LOOP_STATEMENTS + COSTLY_STATEMENTS)
def test_a_statement_of_a_loop_is_one_request_and_makes_no_nodes(client, new_nodes, statement):
    if statement in COSTLY_STATEMENTS and sys.version_info >= (3, 14):
        pytest.skip("its temporaries count like variables")
    local = {"np": np, "x": start_of(), "y": start_of() % 5}
    remote = {"np": np, "x": client.put(local["x"]), "y": client.put(local["y"])}
    float(remote["x"].sum())
    new_nodes()
    with client.profile() as profile:
        for names in (local, remote):
            exec(f"for i in range(6): {statement}", names)  # noqa: S102
    assert (new_nodes(), profile.requests) == (0, 6)
    assert_same(remote["x"].numpy(), local["x"])


def test_an_element_with_a_name_keeps_its_value_and_makes_no_more_nodes(client, new_nodes):
    local = start_of(), start_of() % 5
    remote = [client.put(each) for each in local]
    for x, y in (local, remote):
        factor = y[2, 2]
        x[0, 1:] += factor * y[0, 1:]
        new_nodes()
        for i in range(6):
            x[i, 1:] += factor * y[i, 1:]
        assert new_nodes() == 0
        y[2, 1:] += factor * x[2, 1:]
        x[1, 1:] = factor + x[0, 1:]
    for actual, expected in zip(remote, local, strict=True):
        assert_same(actual.numpy(), expected)


class Statements:
    """Random ones over two matrices, two vectors that are values, a view and a number."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def vector(self):
        array, i, start = self.chance.choice("xy"), self.chance.randrange(-6, 6), self.index(3)
        span = f"{start}:{start + 4}"
        return self.chance.choice([f"{array}[{i}, {span}]", f"{array}[{span}, {i}]"])

    def element(self):
        return f"{self.chance.choice('xy')}[{self.index(6)}, {self.index(6)}]"

    def index(self, count):
        return self.chance.randrange(count)

    def number(self, depth):
        if depth and self.index(2):
            a, b = self.formula(depth - 1), self.formula(depth - 1)
            return self.chance.choice([f"({a} @ {b} % M)", f"(np.sum({a}) % M)"])
        return self.chance.choice([self.element(), self.element(), "s", "3", "np.int64(2)"])

    def formula(self, depth):
        if not depth or not self.index(4):
            return self.chance.choice([self.vector(), self.vector(), self.vector(), *"tuv"])
        left, right = self.formula(depth - 1), self.formula(depth - 1)
        pair = self.chance.choice([(left, right), (self.number(depth - 1), right)])
        return f"(({self.chance.choice('+-*').join(pair)}) % M)"

    def statement(self):
        value, number = self.formula(2), self.number(2)
        if not value.startswith("("):  # NumPy copies between vectors that overlap without a buffer.
            value = f"(+{value})"
        return self.chance.choice(
            [
                *[f"{self.vector()} = {value}"] * 3,
                *[f"{self.vector()} += {value}"] * 2,
                f"{self.vector()} = {number}",
                f"{self.element()} -= {number}",
                f"{self.chance.choice('tu')} = {value} + 1",
                f"s = {number} + {self.element()}",
                f"s = {self.element()}",
                f"v = {self.vector()}",
                f"v -= {value}",
                f"t = {value} + 1; {self.vector()} = t",
                f"u = {value} + 1; x.__setitem__((0, slice(4)), u)",
                f"{self.vector()} = {self.vector()} = {value}",
                f"t[1:] = {value}[:3]",
                "x = x % M",
                "y %= M",
                "keep(x, y)",
                "keep(x, y, t)",
            ]
        )


@pytest.mark.parametrize("seed", range(12))
def test_random_statements_agree_with_numpy(client, seed):
    common = {"np": np, "M": MODULUS}
    local = common | {"put": np.array, "keep": lambda *_: None}
    remote = common | {"put": client.put, "keep": tensorwire.persist}
    statements = Statements(seed)
    script = ["x, y = (put(np.arange(36).reshape(6, 6) * n) for n in (1, 7))"]
    script += ["t, u, v, s = x[0, :4] + 1, y[0, :4] + 1, x[1, :4], x[2, 2]"]
    script += [statements.statement() for _ in range(40)]
    for names in (local, remote):
        exec("\n".join(script), names)  # noqa: S102
    for name in "xytuvs":
        np.testing.assert_array_equal(remote[name].numpy(), local[name], "\n".join(script))


def test_a_reduction_that_is_read_at_once_makes_only_the_node_of_its_value(client, new_nodes):
    x = client.put(start_of())
    float(x.sum())
    new_nodes()
    total = np.sum(x[1:] * 2.0)
    assert (float(total), new_nodes()) == (1230, 1)
    x[1:] = 0
    with client.profile() as profile:
        total.numpy()[...] = 5
        assert float(total) == 1230
    assert profile.requests == 0


def test_a_slice_does_not_keep_the_tensors_that_its_array_has_left(start):
    client = tensorwire.connect(start("--memory-limit", "8MiB").address)
    x, rows = client.put(np.zeros((512, 512))), []
    for i in range(20):
        rows.append(x[i])
        x.handle()
        x[i] = i
    assert [float(row[0]) for row in rows] == list(range(20))


def test_a_value_that_is_used_twice_is_computed_once(proxy):
    def twice(a):
        product = a[0] @ a[1]
        return product * product + product

    with tensorwire.connect(proxy.address) as client:
        x = client.put(start_of())
        x[2, 0] = twice(x)
        assert float(x[2, 0]) == twice(start_of())
    assert b"".join(proxy.submitted).count(b"matmul(") == 1


def test_a_value_from_before_a_failure_was_raised_hears_of_it(server):
    with tensorwire.connect(server.address) as client:
        x = client.put(np.zeros(4))
        x[client.put([99])[0]] = 1
        derived = x[1:] + 1
        with pytest.raises(IndexError):
            client.put([1.0]).persist()
        with pytest.raises(IndexError):
            derived.numpy()
        assert derived.tolist() == [1, 1, 1]


def test_a_value_from_before_a_trace_is_outside_it(client):
    outside = client.put(np.zeros(4))[1:] + 1

    def step(_, total):
        outside[0] = 5
        return total + 1

    with pytest.raises(tensorwire.UnsupportedError, match="outside"):
        tensorwire.fori_loop(0, 3, step, 0.0)


def test_a_value_keeps_the_old_elements_while_another_thread_writes(client):
    x, turn, done = client.put(np.zeros(8)), threading.Lock(), threading.Event()
    written = 0

    def write():
        nonlocal written
        while not done.is_set():
            with turn:
                written += 1
                x[1:] = written

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    (writer := threading.Thread(target=write)).start()
    try:
        results = []
        for _ in range(200):
            with turn:
                value, expected = x[1:] + 0, written
            for _ in range(8):
                value = value + 1
            results.append((value, expected + 8))
    finally:
        done.set()
        writer.join()
        sys.setswitchinterval(before)
    values, expected = zip(*results, strict=True)
    assert [each[0] for each in tensorwire.compute(*values)] == list(expected)


def test_an_operator_on_a_subclass_gives_a_plain_array(client):
    class Mine(tensorwire.RemoteArray):
        pass

    mine = Mine(4)
    mine[:] = 1
    for result in (mine + 1, 3 - mine, mine + mine, mine.persist() * 2):
        assert type(result) is tensorwire.RemoteArray and result.tolist() == [2] * 4
