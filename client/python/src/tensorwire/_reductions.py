"""Reductions with NumPy's dtypes."""

import functools
import math
from collections.abc import Sequence
from typing import SupportsIndex, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from . import _ufuncs as ufuncs
from ._dtypes import BOOL, FLOAT64, INT64, UINT64, DType, Shape, checked, kind, name_of
from ._errors import lacking
from ._record import nodes
from ._record.nodes import Node, Op
from ._record.views import part_of

Axis: TypeAlias = int | Sequence[int] | None

NEUTRAL = {"sum": 0, "prod": 1, "any": 0, "all": 1}  # The result for no elements.
_EXTREMES = ("min", "max", "argmin", "argmax")
_TOTALS = ("sum", "prod", "cumsum", "cumprod")
_TAKE_COMPLEX = (*_TOTALS, "mean", "any", "all")


def _dtype_of(name: str, operand: DType, asked: DTypeLike | None) -> DType:
    if asked is not None:
        return checked(asked)
    if name in ("any", "all"):
        return BOOL
    if name in _EXTREMES:
        return INT64 if name.startswith("arg") else operand
    if kind(operand) in "fc":
        return operand
    if name in _TOTALS:
        return UINT64 if operand.kind == "u" else INT64
    return FLOAT64


def axes_of(axis: Axis, rank: int) -> Shape:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def reduce(
    name: str,
    node: Node,
    axis: Axis,
    keepdims: bool,
    dtype: DTypeLike | None = None,
    ddof: float = 0,
) -> Node:
    if name in ("var", "std") and kind(node.dtype) == "c":
        parts = [part_of(node, part) for part in ("real", "imag")]
        total = ufuncs.apply(np.add, [reduce("var", x, axis, keepdims, dtype, ddof) for x in parts])
        if name == "var":
            return total
        root = ufuncs.apply(np.sqrt, [total])
        if not total.trace:
            return root
        is_zero = ufuncs.apply(np.equal, [total, 0])  # The derivative there is 0, as for reals.
        return Node(nodes.WHERE, (is_zero, total, root), root.dtype, root.shape)
    op, result, shape = describe(name, node.dtype, node.shape, axis, keepdims, dtype)
    if ddof:
        operands = (node, nodes.number(ddof, FLOAT64))
        return Node(op._replace(keywords=("ddof",)), operands, result, shape)
    return Node(op, (node,), result, shape)


def describe(
    name: str, operand: DType, old: Shape, axis: Axis, keepdims: bool, dtype: DTypeLike | None
) -> tuple[Op, DType, Shape]:
    """The op of a reduction, and the dtype and the shape of its result."""
    if name in ("argmin", "argmax") and not isinstance(axis, SupportsIndex | None):
        raise TypeError(f"{name} takes one axis or None, not {axis!r}")
    axes = None if axis is None else axes_of(axis, len(old))
    asked = None if dtype is None else checked(dtype)
    return _resolve(name, operand, old, axes, bool(keepdims), asked)


@functools.lru_cache(maxsize=1024, typed=True)  # NumPy holds that float64 equals None.
def _resolve(
    name: str, operand: DType, old: Shape, axes: Shape | None, keepdims: bool, asked: DType | None
) -> tuple[Op, DType, Shape]:
    result = _dtype_of(name, operand, asked)
    if "c" in (kind(operand), kind(result)) and name not in _TAKE_COMPLEX:
        raise lacking(f"{name} of complex numbers")
    if name in ("mean", "var", "std") and kind(result) not in "fc":
        raise lacking(f"{name} with dtype {result}", "use a float, and then astype")
    gone = axes_of(axes, len(old))
    if name in _EXTREMES and not math.prod(old[d] for d in gone):
        raise ValueError(f"{name} of no elements has no value")

    options: list[tuple[str, object]] = []
    if axes is not None:
        options.append(("axis", axes))
    if keepdims:
        options.append(("keepdims", True))
    if name not in ("any", "all", *_EXTREMES):
        options.append(("dtype", name_of(result)))
    shape = tuple(1 if d in gone else n for d, n in enumerate(old) if keepdims or d not in gone)
    return Op(name, tuple(options), is_costly=True), result, shape


def scan(name: str, node: Node, axis: int | None, dtype: DTypeLike | None) -> Node:
    options: list[tuple[str, object]] = []
    if name in _TOTALS:
        result = _dtype_of(name, node.dtype, dtype)
        options.append(("dtype", name_of(result)))
    else:
        result = node.dtype if dtype is None else checked(dtype)
        node = nodes.cast(node, result)
    if kind(result) == "c" and name not in _TAKE_COMPLEX:
        raise lacking("a running minimum or maximum of complex numbers")
    if axis is not None:
        options.append(("axis", normalize_axis_index(axis, len(node.shape))))
    shape = (node.size,) if axis is None else node.shape
    return Node(Op(name, tuple(options), is_costly=True), (node,), result, shape)
