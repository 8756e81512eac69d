"""The order in memory that NumPy would give a result. It decides whether a reshape is a view.

NumPy is asked, by running a function on small stand-ins whose strides rank as the operands' do.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._dtypes import Array, Shape
from .._layout import Layout

# The axes from the slowest to the fastest. None is row-major.
Order: TypeAlias = tuple[int, ...] | None


class Strided(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def strides(self) -> Shape: ...


def of_elementwise(operands: Sequence[Strided]) -> Order:
    for operand in operands:
        if not descend(operand.strides):
            return _order(_allocate, tuple(map(_pattern, operands)))
    return None


def of_reduction(operand: Strided, axes: Shape, keepdims: bool) -> Order:
    return (
        None if descend(operand.strides) else _order(_reduce, (_pattern(operand),), axes, keepdims)
    )


def of_scan(operand: Strided, axis: int) -> Order:
    return None if descend(operand.strides) else _order(np.cumsum, (_pattern(operand),), axis)


def of_copy(operand: Strided) -> Order:
    return _order(np.empty_like, (_pattern(operand),))


def of_join(parts: Sequence[Strided], axis: int) -> Order:
    return _order(_join, tuple(dict.fromkeys(map(_pattern, parts))), axis)


def of_gather(operand: Strided, indices: Sequence[Strided]) -> Order:
    """The indices are for the first axes."""
    return _order(_gather, (_pattern(operand), *map(_pattern, indices)))


def of_batch(operands: Sequence[tuple[Strided, int]], rank: int) -> Order:
    """For a function of vectors or matrices, such as `matmul`. Each operand comes with the number of
    its last axes that are not the batch's. The result has `rank` axes, and its own are row-major."""
    batches = [
        Layout(x.shape[: len(x.shape) - own], x.strides[: len(x.shape) - own])
        for x, own in operands
    ]
    order = of_elementwise(batches)
    return order and (*order, *range(len(order), rank))


def _allocate(*operands: Array) -> Any:
    return np.nditer([*operands, None], ["zerosize_ok"]).operands[-1]


def _reduce(operand: Array, axes: Shape, keepdims: bool) -> Any:
    return operand.any(axes, keepdims=keepdims)


def _join(*arguments: Any) -> Any:
    return np.concatenate(arguments[:-1], arguments[-1])


def _gather(operand: Array, *indices: Array) -> Any:
    return operand[indices]


@functools.lru_cache(maxsize=1024)
def descend(strides: Shape) -> bool:
    return all(a >= b for a, b in itertools.pairwise(abs(step) for step in strides if step))


def _pattern(operand: Strided) -> tuple[Shape, Shape]:
    ranked = sorted({0, *map(abs, operand.strides)})
    shape = tuple(min(extent, 2) for extent in operand.shape)
    return shape, tuple((1 << ranked.index(abs(step))) >> 1 for step in operand.strides)


@functools.lru_cache(maxsize=1024)
def _order(
    function: Callable[..., Any], patterns: tuple[tuple[Shape, Shape], ...], *arguments: object
) -> Order:
    if any(0 in shape for shape, _ in patterns) and function is not _join:
        return None
    stand_ins: list[Array] = [
        np.ndarray(shape, np.int8, bytes(sum(strides) + 1), strides=strides)
        for shape, strides in patterns
    ]
    result = np.asarray(function(*stand_ins, *arguments))
    if result.flags.c_contiguous:
        return None
    return tuple(sorted(range(result.ndim), key=lambda d: -result.strides[d]))
