"""A program's statements, methods, joins and complex numbers mean what they do in NumPy.

Each text goes both to the server and to Python's `exec`. Elements are small whole numbers, so that
the two agree exactly.
"""

import random

import numpy as np
import pytest

import tensorwire

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64", "complex64"]
NAMES = {name: getattr(np, name) for name in [*DTYPES, "concat", "concatenate", "stack", "where"]}
CASES = 150


def tensor(rng, shape, dtypes=DTYPES):
    count = int(np.prod(shape))
    values = np.array([rng.randrange(6) for _ in range(count)]).reshape(shape)
    dtype = rng.choice(dtypes)
    return np.asarray(values * (1 + 2j) if dtype == "complex64" else values).astype(dtype)


def some_shape(rng, least_rank=1):
    return tuple(rng.choice([0, 1, 2, 3, 3, 4, 4, 5]) for _ in range(rng.randint(least_rank, 3)))


def some_index(rng, shape):
    """Selects an array, where NumPy would give an immutable scalar without the ellipsis."""
    items = []
    for extent in shape[: rng.randint(0, len(shape))]:
        if rng.random() < 0.1:
            items.append("None")
        if rng.random() < 0.3:
            items.append(str(rng.randint(-extent, extent)))
        else:
            start, stop = (rng.choice(["", "", rng.randint(-5, 5)]) for _ in range(2))
            items.append(f"{start}:{stop}:{rng.choice(['', '', 2, -1, -2])}")
    return ", ".join([*items, "..."])


def assignment(rng):
    x = tensor(rng, some_shape(rng))
    index = some_index(rng, x.shape)
    try:
        shape = eval(f"x[{index}]", {"x": x}).shape
    except IndexError:
        shape = ()
    shape = tuple(rng.choice([n] * 8 + [1, 1, 2]) for n in shape[rng.randint(0, len(shape)) :])
    v = tensor(rng, (1,) * rng.choice([0, 0, 0, 1]) + shape, DTYPES[:-1])
    operator = rng.choice(["=", "=", "=", "+=", "*=", "|="])
    target = rng.choice([f"x[{index}]"] * 3 + [f"x[::-1][{index}]", "x"])
    value = rng.choice(["v", "v", "v", "3", "2.5", "True", f"x[::-1][{index}]"])
    return f"{target} {operator} {value}\nx, v", {"x": x, "v": v}


def join(rng):
    function = rng.choice(["concat", "concatenate", "stack"])
    shape = some_shape(rng, least_rank=0)
    axis = rng.randint(-len(shape) - 1, len(shape))
    parts = {}
    for name in "abcd"[: rng.randint(1, 4)]:
        own = list(shape)
        if shape and (function != "stack" or rng.random() < 0.1):
            own[axis % len(shape) if rng.random() < 0.9 else 0] = rng.randrange(4)
        parts[name] = tensor(rng, own)
    options = ["", f", {axis}", f", axis={axis}", f", {axis}, dtype={rng.choice(DTYPES)}"]
    option = rng.choice(options if function == "stack" else [*options, ", axis=None"])
    items = "".join(rng.choice([name, name, f"{name} * {name}"]) + ", " for name in parts)
    return f"{function}({rng.choice(['({})', '[{}]']).format(items)}{option}),", parts


def methods(rng):
    text = "x"
    for _ in range(rng.randint(1, 3)):
        reduction = rng.choice(["sum", "min", "max", "argmin", "argmax", "any", "all"])
        text += rng.choice(
            [
                f".{reduction}({rng.choice(['', '0', 'axis=-1, keepdims=True'])})[None, ...]",
                f".astype({rng.choice(['bool', 'int32', 'float32', 'float64'])})",
                rng.choice([".reshape(2, -1)", ".reshape((-1, 1))", ".reshape(-1)", ".cumsum(0)"]),
                rng.choice([".transpose()", ".transpose(1, 0)", ".transpose((2, 0, 1))", ".T"]),
                rng.choice([".ravel()", ".flatten()", ".copy()", ".real", ".imag"]),
                rng.choice([".clip(1, 3)", ".take(0, axis=0)[None, ...]", ".cumsum()"]),
            ]
        )
    return text + ",", {"x": tensor(rng, some_shape(rng), ["int32", "float32", "float64"])}


def complex_numbers(rng):
    def number():
        return rng.choice(["2j", "-1j", "(1+2j)", "(0.5 - 4J)", "3", "0.25", "(1+1j)**3", "2j/4"])

    first, second = rng.choice("+-*"), rng.choice(["+", "-", "*", "==", "!="])
    text = f"z = {number()} {first} 1j * {number()}\nx {second} z, (z * x).imag, x * z.real"
    return text, {"x": tensor(rng, some_shape(rng))}


def unpacking(rng):
    def nest(leaves, depth):
        """A target, and a value of the same form but for a rare extra item."""
        if depth == 0 or rng.random() < 0.4:
            return rng.choice(leaves), f"{rng.choice(leaves)} + {rng.choice(leaves)}"
        if rng.random() < 0.2:
            return "(a, b, c)", "(x * a)"
        pairs = [nest(leaves, depth - 1) for _ in range(rng.randint(1, 3))]
        targets, values = ("".join(f"{side}, " for side in sides) for sides in zip(*pairs))
        extra = "a" if rng.random() < 0.05 else ""
        return rng.choice(["({})", "[{}]"]).format(targets), f"({values}{extra})"

    lines = ["a, b, c = x", *(" = ".join(nest("abc", 3)) for _ in range(3)), "a, b, c"]
    return "\n".join(lines), {"x": tensor(rng, (3, 3), ["int64"])}


def in_numpy(text, inputs):
    *statements, results = text.split("\n")
    names = NAMES | {name: value.copy() for name, value in inputs.items()}
    exec("\n".join(statements), names)  # noqa: S102
    return [np.asarray(result) for result in eval(results, names)]


@pytest.mark.parametrize("make", [assignment, join, methods, complex_numbers, unpacking])
def test_a_text_means_what_it_does_in_numpy(client, make):
    rng = random.Random(make.__name__)
    refused = 0
    for _ in range(CASES):
        text, inputs = make(rng)
        case = f"{text!r} of {[(name, x.dtype.name, x.shape) for name, x in inputs.items()]}"
        try:
            wanted = in_numpy(text, inputs)
        except (IndexError, TypeError, ValueError):
            refused += 1
            with pytest.raises(tensorwire.InvalidArgumentError):
                client.eval(text, **inputs)
                pytest.fail(f"NumPy refuses {case}")
            continue
        got = client.eval(text, **inputs)
        for one, want in zip(got if len(wanted) > 1 else [got], wanted, strict=True):
            np.testing.assert_array_equal(one, want, case, strict=True)
    assert refused < CASES / 2
