"""Subscripts. A basic index gives a view, and an index array or a mask gives a copy."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _selections as selections
from ._dtypes import BOOL, Shape
from ._layout import broadcasts
from ._operands import NUMBERS, as_node, capture, holds_remote, value_of
from ._record import nodes, orders
from ._record.arrays import Remote, Slice
from ._record.nodes import Node, Op
from ._record.views import Storage, View, new_view
from ._record.writes import Scatter, write
from ._selections import Selection, is_advanced
from ._site import caller
from ._slicing import select, view_of_slice

_BASIC = frozenset([slice, int, type(None), type(...)])


def get(view: View, key: Any) -> View:
    items = key if type(key) is tuple else (key,)
    is_basic = _BASIC.issuperset(map(type, items))
    if not is_basic and any(map(is_advanced, items)):
        return _gather(selections.parse(view, items))
    part = select(view, items)
    if not is_basic and any(
        map(_is_array, items)
    ):  # NumPy reads those of no dimensions, and copies.
        return new_view(part.node, orders.of_copy(part.layout), _gives_scalar(items))
    if not part.layout.shape and _gives_scalar(items):
        return new_view(part.node)
    return part


def assign(view: View, key: Any, value: Any, part: Slice | None = None) -> None:
    """`part` is what the key selects, if that is known."""
    if view.is_scalar or view.is_read_only:
        _make_writable(view)
    if part:
        _assign_to_view(view_of_slice(view, part), value, True)
        return
    items = key if type(key) is tuple else (key,)
    if _BASIC.issuperset(map(type, items)) or not any(map(is_advanced, items)):
        _assign_to_view(select(view, items), value, _gives_scalar(items))
        return
    selection, node = selections.parse(view, items), _converted(value, view)
    mask = selection.mask
    if mask is not None and len(items) == 1 and mask.shape == view.shape and len(node.shape) > 1:
        raise TypeError(f"a mask of all axes takes a number or a vector, not shape {node.shape}")
    # A local mask of rows becomes indices, so that the write costs only those rows.
    if isinstance(mask, Remote) or (mask is not None and not selection.rest):
        _assign_by_mask(selection, node)
    else:
        _scatter(selection, nodes.PLACE, node)


def _make_writable(view: View) -> None:
    if view.is_scalar:
        # The Array API has no scalars, so SciPy assigns to them. This one becomes an array, with new
        # storage, since views that it has indexed count on the old.
        view.storage, view.is_scalar = Storage(view.storage.node), False
    check_writable(view)


def _assign_to_view(target: View, value: Any, may_be_element: bool) -> None:
    shape = target.layout.shape
    if not isinstance(value, Remote):
        node = _converted(value, target)
    elif not value._whole and value._view.is_same(target):
        return  # `x[a:b] += y` ends by assigning the view to itself.
    else:
        node = value._node
        if node.dtype is not target.storage.node.dtype or target.part:
            node = nodes.cast(node, target.dtype)
    if node.shape and node.shape != shape:
        node = _fit(node, shape, exactly=may_be_element and not shape)
    write(target, node)


def combine(view: View, items: tuple[Any, ...], value: Node, op: Op) -> None:
    """As `ufunc.at`, for a subscript with an index array or a mask. `value` has the view's dtype."""
    _scatter(selections.parse(view, items), op, value)


def check_writable(view: View) -> None:
    if view.is_scalar:
        raise TypeError("where NumPy has a scalar, there is no array to write to")
    if view.is_read_only:
        raise ValueError(
            "this array is read-only, as one from broadcast_to or attach is; write to a .copy()"
        )


def fitted(value: Any, target: View, exactly: bool = False) -> Node:
    """`value` as an assignment converts it. It broadcasts to the target."""
    return _fit(_converted(value, target), target.layout.shape, exactly)


def _converted(value: Any, target: View) -> Node:
    dtype = target.dtype
    if type(value) in NUMBERS:
        return nodes.number(value, dtype)
    if isinstance(value, np.generic):
        element = np.empty((), dtype)
        element[()] = value
        value = element
    elif isinstance(value, (list, tuple, range)) and not holds_remote(value):
        value = np.array(value, dtype)  # Unlike a cast, it refuses an integer that does not fit.
    else:
        value = value_of(value)
    return as_node(value, dtype, [target.storage.node])


def _fit(node: Node, shape: Shape, exactly: bool = False) -> Node:
    if node.shape and node.shape != shape:
        spare = max(len(node.shape) - len(shape), 0)
        if exactly or set(node.shape[:spare]) - {1} or not broadcasts(node.shape[spare:], shape):
            raise ValueError(f"a value of shape {node.shape} does not broadcast to shape {shape}")
        return nodes.reshape(node, node.shape[spare:])
    return node


def take(node: Node, indices: Any, axis: int) -> Node:
    """`indices` is an integer array."""
    axis = normalize_axis_index(axis, len(node.shape))
    op = Op("take", (("axis", axis),))
    shape = (*node.shape[:axis], *indices.shape, *node.shape[axis + 1 :])
    selections.check_range(indices, node.shape[axis])
    if isinstance(indices, Remote):
        taken = Node(op, (node, indices._view.node), node.dtype, shape)
        return nodes.checked_later(taken, caller())
    return Node(op, (node, capture(indices, [node])), node.dtype, shape)


def _gather(selection: Selection) -> View:
    source, mask = selection.view, selection.mask
    if isinstance(mask, Remote) and not selection.rest:
        return new_view(selections.extract(mask._view.node, source.node))
    indices = selections.indices_of(selection)
    shape = (*indices.shape, *selection.rest)
    picked = Node(nodes.PICK, (source.node, *indices.values), source.dtype, shape)
    if any(isinstance(array, Remote) and array._view.dtype != BOOL for array in selection.arrays):
        nodes.checked_later(picked, caller())
    result = new_view(picked, orders.of_gather(source.layout, indices.layouts))
    return result.rearranged(result.layout.transpose(selection.result_axes(len(indices.shape))))


def _scatter(selection: Selection, op: Op, value: Node) -> None:
    indices = selections.indices_of(selection)
    value = _fit(value, selection.result_shape(indices.shape))
    if 0 not in indices.shape:
        value = selection.aligned(value, len(indices.shape))
        write(selection.view, value, scatter=Scatter(op, indices.values))


def _assign_by_mask(selection: Selection, value: Node) -> None:
    """It does not wait for the count, with which the server compares the extent of the value."""
    target, given, rest = selection.view, selection.mask, selection.rest
    after = len(rest) - selection.place
    extent = value.shape[-after - 1] if len(value.shape) > after else 1
    if extent != 1 and not (
        isinstance(given, Remote) and given._view.shape and 0 not in target.shape
    ):
        _scatter(selection, nodes.PLACE, value)
        return
    value = selection.aligned(_fit(value, selection.result_shape((extent,))), 1)
    mask = as_node(value_of(given), BOOL, [target.storage.node])
    if extent == 1:
        write(target, value, nodes.reshape(mask, mask.shape + (1,) * len(rest)))
    else:
        write(target, value, scatter=Scatter(nodes.PLACE, (mask,)))


def _is_array(item: object) -> bool:
    return not item._view.is_scalar if isinstance(item, Remote) else isinstance(item, np.ndarray)


def _gives_scalar(items: tuple[Any, ...]) -> bool:
    return not any(item is ... for item in items)
