"""NumPy's products. Each that sums is one matrix product, of its operands in another shape."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import _drafting as drafting
from .._array import RemoteArray, deliver, deliver_exactly, implements, wrap
from .._dtypes import DType, checked
from .._errors import lacking
from .._operands import array_of, layout_of, tensors
from .._record import orders, routines
from .._record.nodes import Node, Op
from ._rearranging import on_server

_MATMUL, _MATMUL_TF32 = routines.op("matmul"), routines.op("matmul", tf32=True)


def matmul(a: Any, b: Any, *, tf32: bool = False) -> RemoteArray:
    """`a @ b`. With `tf32`, a GPU may round float32 operands to 11 bits, and is then faster."""
    if not any(isinstance(x, RemoteArray) for x in (a, b)):
        raise TypeError("matmul needs a RemoteArray; use client.put, or client.eval")
    return _product(array_of(a), array_of(b), op=_MATMUL_TF32 if tf32 else _MATMUL)


@implements(np.matmul)
def _matmul(a: Any, b: Any, /, *, out: Any = (None,), dtype: Any = None) -> Any:
    if type(a) is type(b) is RemoteArray and out[0] is None:
        return _product(a, b, dtype)
    a, b = _operands(a, b, out[0])
    return _into(out[0], _product(a, b, dtype))


@implements(np.linalg.matmul)
def _linalg_matmul(x1: Any, x2: Any, /) -> Any:
    return _matmul(x1, x2)


@implements(np.vecdot)
def _vecdot(
    a: Any,
    b: Any,
    /,
    *,
    out: Any = (None,),
    dtype: Any = None,
    axis: int = -1,
    keepdims: bool = False,
) -> Any:
    a, b = (np.moveaxis(x, axis, -1) for x in _operands(a, b, out[0]))
    result = _product(a.conj()[..., None, :], b[..., None], dtype)[..., 0, 0][()]
    return _into(out[0], np.expand_dims(result, axis) if keepdims else result)


@implements(np.linalg.vecdot)
def _linalg_vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return _vecdot(x1, x2, axis=axis)


@implements(getattr(np, "matvec", None))  # These two came with NumPy 2.2.
def _matvec(a: Any, b: Any, /, *, out: Any = (None,), dtype: Any = None) -> Any:
    a, b = _operands(a, b, out[0])
    if a.ndim < 2 or not b.ndim:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not of matrices and vectors")
    return _into(out[0], _product(a, b[..., None], dtype)[..., 0])


@implements(getattr(np, "vecmat", None))
def _vecmat(a: Any, b: Any, /, *, out: Any = (None,), dtype: Any = None) -> Any:
    a, b = _operands(a, b, out[0])
    return _matvec(b.mT, a.conj(), out=out, dtype=dtype)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    if type(a) is type(b) is RemoteArray and out is None and 0 < a.ndim <= 2 and 0 < b.ndim <= 2:
        return _product(a, b)
    a, b = _operands(a, b, out)
    if not a.ndim or not b.ndim:
        return np.multiply(a, b, out=out)
    if a.ndim <= 2 and b.ndim <= 2:
        result = _product(a, b)
    else:
        result = tensordot(a, b, (-1, -min(b.ndim, 2)))
    if out is not None and out.dtype != result.dtype:
        raise ValueError(f"the result is of {result.dtype}, and out is of {out.dtype}")
    return deliver_exactly(result, out)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> RemoteArray:
    return _product(array_of(a).ravel().conj(), array_of(b).ravel())


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = array_of(a), array_of(b)
    return dot(a, b.mT if a.ndim and b.ndim > 1 else b)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = array_of(a), array_of(b)
    of_a, of_b = axes if isinstance(axes, Iterable) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if (summed := [a.shape[d] for d in of_a]) != [b.shape[d] for d in of_b]:
        raise ValueError(f"axes {of_a} of shape {a.shape} do not match {of_b} of shape {b.shape}")
    a = np.moveaxis(a, of_a, range(-len(summed), 0))
    b = np.moveaxis(b, of_b, range(len(summed)))
    rows, columns = a.shape[: a.ndim - len(summed)], b.shape[len(summed) :]
    left = a.reshape(math.prod(rows), math.prod(summed))
    right = b.reshape(math.prod(summed), math.prod(columns))
    return _product(left, right).reshape(rows + columns)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(array_of(a).ravel()[:, None], array_of(b).ravel(), out=out)


@implements(np.linalg.outer)
def _linalg_outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"shapes {np.shape(x1)} and {np.shape(x2)} are not both of vectors")
    return outer(x1, x2)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = np.moveaxis(array_of(a), axisa, 0), np.moveaxis(array_of(b), axisb, 0)
    if {len(u), len(v)} - {2, 3}:
        raise ValueError(f"a cross product takes vectors of 3 elements, not {len(u)} and {len(v)}")
    if 2 in (len(u), len(v)):  # NumPy has deprecated them.
        raise lacking("numpy.cross of vectors with 2 elements", "add a third that is 0")
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(parts, -1), -1, axisc)


@implements(np.linalg.cross)
def _linalg_cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if (extents := (np.shape(x1)[axis], np.shape(x2)[axis])) != (3, 3):
        raise ValueError(f"a cross product takes vectors of 3 elements, not {extents}")
    return cross(x1, x2, axis=axis)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def _linalg_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


def _operands(a: Any, b: Any, out: Any) -> tuple[Any, Any]:
    """Here even Python's numbers have a dtype."""
    b = array_of(b)
    return array_of(a) if isinstance(b, RemoteArray) else on_server(a, out), b


def _product(a: Any, b: Any, dtype: Any = None, op: Op = _MATMUL) -> RemoteArray:
    of_a, of_b = a.shape, b.shape
    left, right = len(of_a[-2:]), len(of_b[-2:])  # The axes of one matrix or vector.
    if not left or not right or of_a[-1] != of_b[-right]:
        raise ValueError(f"shapes {of_a} and {of_b} do not fit for a matrix product")
    shape, order = of_a[-2:-1] + of_b[-1:] * (right - 1), None
    if of_a[:-2] or of_b[:-2]:
        shape = np.broadcast_shapes(of_a[:-2], of_b[:-2]) + shape
        order = orders.of_batch([(layout_of(a), left), (layout_of(b), right)], len(shape))
    if type(a) is type(b) is RemoteArray and dtype is None and (result := a.dtype) is b.dtype:
        if not order and (product := drafting.of_op(op, result, shape, a, b)) is not None:
            return product  # type: ignore[no-any-return]
        return wrap(Node(op, (a._node, b._node), result, shape), order)
    result = _result_type(a.dtype, b.dtype, dtype)
    return wrap(Node(op, tensors(result, a, b), result, shape), order)


def _result_type(a: DType, b: DType, asked: Any) -> DType:
    if asked is None:
        return checked(np.promote_types(a, b))
    if not all(np.can_cast(each, asked, "same_kind") for each in (a, b)):
        raise TypeError(f"cannot multiply {a} and {b} as {np.dtype(asked)}")
    return checked(asked)


def _into(out: Any, result: Any) -> Any:
    """A ufunc's `out` may have more axes than its result."""
    if out is not None and out.shape[max(out.ndim - result.ndim, 0) :] != result.shape:
        raise ValueError(f"the result has shape {result.shape}, and out has {out.shape}")
    return deliver(result, out)
