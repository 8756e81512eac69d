"""Slices, ops and assignments as drafts. Each function gives None or False if its case needs nodes.

This is all that most statements of a loop run, so it is written for few calls and few objects.
"""

import functools
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from . import _ufuncs as ufuncs
from ._dtypes import DType, Shape
from ._memo import Memo
from ._operands import NUMBERS
from ._record import direct, drafts, nodes
from ._record.arrays import Remote, Slice
from ._record.drafts import Draft, Form, drafted, dtype_of, form_of
from ._record.nodes import VIEW, Node, Op
from ._record.orders import descend
from ._record.temporaries import NAMED
from ._record.views import View
from ._rpc.session import Resident

# NumPy's are those that a program mostly gets from its own arrays.
SCALARS = frozenset([*NUMBERS, np.float64, np.float32, np.int64, np.int32])

_new = object.__new__
_descends = Memo(descend)


def sliced(view: View, part: Slice) -> Any:
    """The array for a slice of a view."""
    if view.picks or view.part:
        return None
    storage, shape, strides, offset = part
    if not shape:
        changes, base = drafts.changes, storage.node
        if type(base.value) is not Resident or base.facts:
            return None
        return _holding((base.dtype, base.dtype, (), ((base, (), (), offset),), ()), changes)
    if view.is_read_only or (len(shape) > 1 and not _descends[strides]):
        return None
    array = _new(Remote._public)
    array._deferred = part
    array._draft = array._whole = array._made_view = None
    return array


def of_one(ufunc: np.ufunc, array: Remote) -> Any:
    changes = drafts.changes
    if (a := _take(array)) and (form := _unary_form(ufunc, a[0])):
        return _holding((form, form.dtype, a[2], a[3], (a,)), changes)
    return None


def of_two(ufunc: np.ufunc, left: Remote, right: Remote) -> Any:
    changes = drafts.changes
    if not ((a := _take(left)) and (b := _take(right))):
        return None
    if not (form := _binary_form(ufunc, a[0], b[0])):
        return None
    shape = a[2]
    if b[2] and b[2] != shape:
        shape = ufuncs.broadcast_shapes(shape, b[2]) if shape else b[2]
    return _holding((form, form.dtype, shape, a[3] + b[3], (a, b)), changes)


def with_number(ufunc: np.ufunc, array: Remote, number: Any, is_first: bool) -> Any:
    """`number` is one of the SCALARS."""
    changes = drafts.changes
    kind: Any = type(number)
    if not ((a := _take(array)) and (found := _number_form(ufunc, a[0], kind, is_first))):
        return None
    form, dtype, convert = found
    inputs = (convert(number),)
    b = None, dtype, (), inputs, ()
    if is_first:
        return _holding((form, form.dtype, a[2], inputs + a[3], (b, a)), changes)
    return _holding((form, form.dtype, a[2], a[3] + inputs, (a, b)), changes)


def of_op(op: Op, dtype: DType, shape: Shape, first: Remote, second: Remote | None = None) -> Any:
    """A reduction or a product. Its operands need no cast, and its result is in row-major order."""
    changes = drafts.changes
    if not (a := _take(first)):
        return None
    if second is None:
        form = form_of(op, dtype, a[0])
        return form and _holding((form, dtype, shape, a[3], (a,)), changes)
    if not ((b := _take(second)) and (form := form_of(op, dtype, a[0], b[0]))):
        return None
    return _holding((form, dtype, shape, a[3] + b[3], (a, b)), changes)


def assign(view: View, part: Slice, value: Any, references: int) -> bool:
    """`view[part] = value`. The `references` are to the value, as `temporaries` counts them."""
    if view.is_read_only or view.picks or view.part:
        return False
    if not isinstance(value, Remote):
        if type(value) not in NUMBERS or not (found := _constant_form(part[0].node.dtype)):
            return False
        form, convert = found
        return direct.write(part, (form, form.dtype, (), (convert(value),), ()))
    if draft := value._draft:
        if value._is_used or (references >= NAMED and direct.is_costly(draft)):
            return False
        value._is_used = True
        return direct.write(part, draft, value)
    if not (draft := _take(value)):
        return False
    # `x[a:b] += y` ends by assigning the view to itself.
    storage, shape, strides, offset = part
    return draft[3][0] == (storage.node, shape, strides, offset) or direct.write(part, draft)


def update(ufunc: np.ufunc, array: Remote, other: Any, references: int) -> bool:
    """`array += other`, for a slice and another array or one of the SCALARS."""
    if (
        array._draft
        or array._whole
        or array._made_view
        or type(part := array._deferred) is not tuple
    ):
        return False
    operand = None
    if not isinstance(other, Remote):
        result = with_number(ufunc, array, other, False)
    else:
        if draft := other._draft:
            if references >= NAMED and direct.is_costly(draft):
                return False
            base, operand = part[0].node, other
            for each in draft[3]:
                if type(each) is tuple and each[0] is base:
                    return False
        result = of_two(ufunc, array, other)
    if result is None or not (draft := result._draft) or draft[2] != part[1]:
        return False
    return direct.write(part, draft, result, operand)


def _take(array: Remote) -> Draft | None:
    """The array as an operand."""
    if draft := array._draft:
        if array._is_used:
            return None
        array._is_used = True
        return draft
    if node := array._whole:
        if type(node.value) is Resident:
            shape, strides, offset = node.value.layout
        elif node.op is VIEW and not node.shape and _views_tensor(node):
            shape, strides, offset = (), (), 0
        else:
            return None
    elif view := array._made_view:
        node = view.storage.node
        if type(node.value) is not Resident or view.picks or view.part or view.snapshot:
            return None
        shape, strides, offset = view.layout
        if len(shape) > 1 and not _descends[strides]:
            return None
    elif type(part := array._deferred) is tuple:
        storage, shape, strides, offset = part
        node = storage.node
        if type(node.value) is not Resident:
            return None
    else:
        return None
    return node.dtype, node.dtype, shape, ((node, shape, strides, offset),), ()


def _views_tensor(node: Node) -> bool:
    operands = node.operands  # Another thread may store it meanwhile.
    return bool(operands) and type(operands[0].value) is Resident


def _holding(draft: Draft, changes: int) -> Any:
    """A new array with this value. None if its operands may have gone out of date."""
    array = _new(Remote._public)
    array._draft, array._is_used = draft, False
    array._whole = array._made_view = None
    drafted.append(ref(array))
    if changes != drafts.changes:
        return None
    if len(drafted) > drafts.MOST_DRAFTED:
        drafts.realise()
    return array


@functools.lru_cache(maxsize=4096)
def _unary_form(ufunc: np.ufunc, operand: Form | DType) -> Form | None:
    loop = ufuncs.plain_loop(ufunc, dtype := dtype_of(operand))
    return form_of(loop.op, loop.output, operand) if loop and loop.inputs == (dtype,) else None


@functools.lru_cache(maxsize=4096)
def _binary_form(ufunc: np.ufunc, left: Form | DType, right: Form | DType) -> Form | None:
    loop = ufuncs.plain_loop(ufunc, *(dtypes := (dtype_of(left), dtype_of(right))))
    return form_of(loop.op, loop.output, left, right) if loop and loop.inputs == dtypes else None


@functools.lru_cache(maxsize=4096)
def _number_form(
    ufunc: np.ufunc, operand: Form | DType, kind: Any, is_first: bool
) -> tuple[Form, DType, Callable[[Any], Any]] | None:
    """Also the dtype that the number gets, and the function that gives its input."""
    dtype, given = dtype_of(operand), kind if kind in NUMBERS else np.dtype(kind)
    loop = ufuncs.plain_loop(ufunc, *((given, dtype) if is_first else (dtype, given)))
    if not (loop and loop.inputs == (dtype, dtype) and (convert := _converter(dtype))):
        return None
    form = form_of(loop.op, loop.output, *((None, operand) if is_first else (operand, None)))
    return (form, dtype, convert) if form else None


@functools.lru_cache(maxsize=64)
def _constant_form(dtype: DType) -> tuple[Form, Callable[[Any], Any]] | None:
    convert = _converter(dtype)
    return (Form(nodes.cast_to(dtype), dtype, None), convert) if convert else None


def _converter(dtype: DType) -> Callable[[Any], Any] | None:
    """As `nodes.number`. None if that may give an array."""
    if dtype.char == "d":
        return float
    if dtype.kind not in "bif":
        return None
    return lambda number: np.array(number, dtype).item()
