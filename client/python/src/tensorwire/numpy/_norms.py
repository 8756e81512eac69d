"""Norms of vectors and of matrices."""

from typing import Any

import numpy as np

from .._array import implements
from .._dtypes import FLOAT64, Shape, kind
from .._reductions import Axis, axes_of
from ._squares import root

_SCALE = 2.0**600  # Brings the square of any float64 that is too large or too small into range.


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm is over one axis or two, not {len(axes)}")
    result = _of_matrices(_inexact(x), axes, ord)
    return result if keepdims else result.squeeze(axes)[()]


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm of order {ord!r}")  # noqa: TRY004 - as NumPy.
    if ord is None or ord == 2:
        return _euclidean(x, axis, keepdims)
    size = abs(x)
    if ord == np.inf:
        return largest(size, axis, keepdims)
    if ord == -np.inf:
        return size.min(axis, keepdims=keepdims)
    if ord == 0:
        return (size != 0).sum(axis, keepdims=keepdims).astype(size.dtype)
    if ord == 1:
        return size.sum(axis, keepdims=keepdims)
    total = np.sum(size.astype(FLOAT64) ** float(ord), axis, keepdims=keepdims)
    return (total ** (1 / float(ord))).astype(size.dtype)


def largest(size: Any, axis: Axis, keepdims: bool = False) -> Any:
    """The maximum of values that are not negative, which is 0 for none."""
    return (size.max if size.size else size.sum)(axis, keepdims=keepdims)


def _inexact(x: Any) -> Any:
    return x if kind(x.dtype) in "fc" else x.astype(FLOAT64)


def _of_matrices(x: Any, axes: Shape, ord: Any) -> Any:
    """It keeps the two axes."""
    if ord in (None, "fro", "f"):
        return _euclidean(x, axes, keepdims=True)
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        order = {2: np.inf, -2: -np.inf, "nuc": 1}[ord]
        return np.expand_dims(vector_norm(values, axis=-1, ord=order), axes)
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"matrices have no norm of order {ord!r}")
    summed, across = axes if abs(ord) == 1 else axes[::-1]
    sums = abs(x).sum(summed, keepdims=True)
    return largest(sums, across, keepdims=True) if ord > 0 else sums.min(across, keepdims=True)


def _euclidean(x: Any, axis: Axis, keepdims: bool) -> Any:
    """It overflows or underflows only if its result does. The sums share one pass."""

    def sum_of_squares(scale: float) -> Any:
        scaled = [part if scale == 1 else part * scale for part in parts]
        squares = [part.astype(FLOAT64, copy=False) ** 2 for part in scaled]
        return np.sum(sum(squares[1:], squares[0]), axis, keepdims=keepdims)

    parts = [x.real, x.imag] if kind(x.dtype) == "c" else [x]
    plain = sum_of_squares(1)
    if parts[0].dtype != FLOAT64:
        return root(plain).astype(parts[0].dtype)
    is_large, is_small = np.isinf(plain), plain < 2.0**-900
    total = np.where(is_small, sum_of_squares(_SCALE), plain)
    total = np.where(is_large, sum_of_squares(1 / _SCALE), total)
    return root(total) * np.where(is_large, _SCALE, np.where(is_small, 1 / _SCALE, 1))
