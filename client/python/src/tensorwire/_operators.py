"""Operators and plain calls of ufuncs. Each result is a draft if it can be, or else a selection that is
not counted yet, or else a node."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _drafting as drafting
from . import _indexing as indexing
from . import _masking as masking
from . import _ufuncs as ufuncs
from ._drafting import SCALARS
from ._dtypes import BOOL
from ._layout import broadcasts
from ._operands import as_node, order_of, value_of
from ._record import arrays, nodes, temporaries, traces
from ._record.arrays import Remote, wrap
from ._record.nodes import Node
from ._record.writes import write
from ._ufuncs import apply_to_one, apply_to_two

if TYPE_CHECKING:
    from ._array import RemoteArray

_Binary: TypeAlias = Callable[["RemoteArray", Any], "RemoteArray"]


def compute(ufunc: np.ufunc, *operands: Any) -> Any:
    node = ufuncs.apply(ufunc, [value_of(x) for x in operands])
    return wrap(node, order_of(node.shape, operands))


def of_one(ufunc: np.ufunc, array: Remote) -> Any:
    if (result := drafting.of_one(ufunc, array)) is not None:
        return result
    is_masked = not array._whole and masking.of(array)
    if is_masked and (masked := masking.apply(functools.partial(apply_to_one, ufunc), [array])):
        return arrays.deferred(masked)
    node = apply_to_one(ufunc, array._node)
    return wrap(node, order_of(node.shape, (array,)))


def _with_nodes(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """For two remote arrays, or one and one of the SCALARS."""
    a = left._whole if isinstance(left, Remote) else left
    b = right._whole if isinstance(right, Remote) else right
    if a is None or b is None:
        is_masked = (a is None and masking.of(left)) or (b is None and masking.of(right))
        if is_masked and (masked := _apply_to_masked(ufunc, left, right)):
            return arrays.deferred(masked)
        a, b = left._node if a is None else a, right._node if b is None else b
    node = apply_to_two(ufunc, a, b)
    return wrap(node, order_of(node.shape, (left, right)) if len(node.shape) > 1 else None)


def _apply_to_masked(ufunc: np.ufunc, left: Any, right: Any) -> masking.Masked | None:
    return masking.apply(functools.partial(apply_to_two, ufunc), [left, right])


def _update_masked(ufunc: np.ufunc, array: Remote, other: Any) -> bool:
    """The middle of `x[mask] += y`. False unless the array is a selection that can stay uncounted."""
    if not (old := masking.of(array)) or not (new := _apply_to_masked(ufunc, array, other)):
        return False
    new.serial = old.serial
    if new.dtype != old.dtype or traces.is_open() or array._deferred is not old:
        return False
    array._deferred = new
    return True


def of_two_if_plain(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """None for operands that `_with_nodes` does not take."""
    if isinstance(left, Remote) and isinstance(right, Remote):
        result = drafting.of_two(ufunc, left, right)
    elif isinstance(right, Remote) and type(left) in SCALARS:
        result = drafting.with_number(ufunc, right, left, True)
    elif isinstance(left, Remote) and type(right) in SCALARS:
        result = drafting.with_number(ufunc, left, right, False)
    else:
        return None
    return _with_nodes(ufunc, left, right) if result is None else result


def operate(ufunc: np.ufunc, array: Remote, other: Any, reflected: bool = False) -> Any:
    """An operator whose other operand is neither remote nor a number."""
    repeats = ufunc is np.multiply and array._view.is_scalar and isinstance(other, (list, tuple))
    if other is None or isinstance(other, str) or repeats:
        return NotImplemented
    protocol = getattr(other, "__array_ufunc__", True)
    goes_first = getattr(other, "__array_priority__", 0) > 0 and not isinstance(other, np.ndarray)
    if protocol is None or (goes_first and not reflected):
        return NotImplemented
    return ufunc(other, array) if reflected else ufunc(array, other)


def binary(ufunc: np.ufunc) -> tuple[_Binary, _Binary, _Binary]:
    """The plain, the reflected and the in-place one."""

    def plain(self: Remote, other: Any) -> Any:
        # A lazy array needs no attempt at a draft.
        is_lazy = (node := self._whole) and node.op and node.shape
        if isinstance(other, Remote):
            result = None if is_lazy else drafting.of_two(ufunc, self, other)
        elif type(other) not in SCALARS:
            return operate(ufunc, self, other)
        elif ufunc is np.power and type(other) is int and other == 2 and self.dtype.kind in "bf":
            return of_one(np.square, self)  # NumPy's own shortcut.
        else:
            result = None if is_lazy else drafting.with_number(ufunc, self, other, False)
        return _with_nodes(ufunc, self, other) if result is None else result

    def reflected(self: Remote, other: Any) -> Any:
        if type(other) not in SCALARS:
            return operate(ufunc, self, other, reflected=True)
        result = drafting.with_number(ufunc, self, other, True)
        return _with_nodes(ufunc, other, self) if result is None else result

    def in_place(self: Remote, other: Any) -> Any:
        if self._is_scalar:
            return NotImplemented
        references = sys.getrefcount(other)
        if not isinstance(other, Remote) and type(other) not in SCALARS:
            ufunc(self, other, out=(self,))
        elif drafting.update(ufunc, self, other, references) or _update_masked(ufunc, self, other):
            pass
        elif isinstance(other, Remote):
            source = temporaries.mark(references, other)
            store_in(self, apply_to_two(ufunc, self._view.node, other._node))
            source.is_temporary = False
        else:
            store_in(self, apply_to_two(ufunc, self._view.node, other))
        return self

    return plain, reflected, in_place


def equality(ufunc: np.ufunc) -> _Binary:
    """No element equals None or a string, and NumPy says so for each."""
    plain = binary(ufunc)[0]

    def compare(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return np.full_like(self, ufunc is np.not_equal, BOOL)
        return plain(self, other)

    return compare


def unary(ufunc: np.ufunc) -> Callable[[RemoteArray], RemoteArray]:
    return lambda self: of_one(ufunc, self)


def store_in(out: Remote, result: Node, where: Any = True, casting: Any = "same_kind") -> None:
    """Writes a result as an `out` argument is written."""
    view = out._view
    indexing.check_writable(view)
    if where is True and result.dtype is view.dtype and result.shape == view.layout.shape:
        write(view, result)
        return
    check_fit(result, out, casting)
    mask = None
    if where is not True:
        if not isinstance(given := value_of(where), bool) and np.result_type(where) != BOOL:
            raise TypeError(f"where must be of bools, not {np.result_type(where)}")
        mask = as_node(given, BOOL, [view.storage.node])
        check_fit(mask, out, "unsafe")
    write(view, nodes.cast(result, view.dtype), mask)


def check_fit(result: Any, out: Any, casting: Any) -> None:
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot write a result of {result.dtype} to an array of {out.dtype}")
    if result.shape != out.shape and not broadcasts(result.shape, out.shape):
        raise ValueError(
            f"a result of shape {result.shape} does not broadcast to out, of shape {out.shape}"
        )
