"""Basic indexing: integers, slices, new axes and the ellipsis. It gives a view."""

import operator
from typing import Any

from ._dtypes import Shape
from ._layout import Layout
from ._record.arrays import Remote, Slice
from ._record.nodes import MAX_RANK
from ._record.views import Pick, Storage, View
from ._site import caller

_new_tuple = tuple.__new__  # A third of the time of `Layout(...)`.


def select(view: View, items: tuple[Any, ...]) -> View:
    """Basic indexing, in which an integer may be remote."""
    layout, picks = _index(view.layout, items)
    return view.rearranged(layout, False, view.picks + picks)


def plain_slice(view: View, key: Any) -> Slice | None:
    """The same in a third of the time, for what loops mostly have: new axes, and integers and slices
    of step 1 that are within range and not empty. None for any other subscript."""
    if view.is_scalar:
        return None
    extents, steps, offset = view.layout
    shape: Shape = ()
    strides: Shape = ()
    axis, rank = 0, len(extents)
    for item in key if type(key) is tuple else (key,):
        if type(item) is int and axis < rank:
            extent = extents[axis]
            if item >= extent or item < -extent:
                return None
            offset += steps[axis] * (item if item >= 0 else item + extent)
        elif type(item) is slice and axis < rank and item.step is None:
            start, stop, extent = item.start, item.stop, extents[axis]
            # `item.indices` would take as long as all the rest.
            if start is None:
                start = 0
            elif type(start) is not int:
                return None
            elif start < 0:
                start += extent
            if stop is None:
                stop = extent
            elif type(stop) is not int:
                return None
            elif stop < 0:
                stop += extent
            if start < 0 or stop <= start or stop > extent:
                return None
            shape += (stop - start,)
            strides += (steps[axis],)
            offset += steps[axis] * start
        elif item is None and len(shape) + rank - axis + len(view.picks) < MAX_RANK:
            shape += (1,)
            strides += (0,)
            continue
        else:
            return None
        axis += 1
    if axis < rank:
        shape += extents[axis:]
        strides += steps[axis:]
        if 0 in shape:
            return None
    return view.storage, shape, strides, offset


def view_of_slice(view: View, part: Slice) -> View:
    layout = _new_tuple(Layout, part[1:])
    return View(view.storage, layout, view.picks, view.part, view.is_read_only)


def _index(layout: Layout, items: tuple[Any, ...]) -> tuple[Layout, tuple[Pick, ...]]:
    extents, steps, offset = layout
    shape: Shape = ()
    strides: Shape = ()
    picks: tuple[Pick, ...] = ()
    axis = 0
    for item in items:
        if item is None:
            shape, strides = (*shape, 1), (*strides, 0)
            continue
        if item is ...:
            end = axis + _spanned_by_ellipsis(items, len(extents))
            shape, strides, axis = shape + extents[axis:end], strides + steps[axis:end], end
            continue
        try:
            extent, stride = extents[axis], steps[axis]
        except IndexError:
            raise IndexError(f"too many indices for an array of shape {extents}") from None
        axis += 1
        if type(item) is slice:
            start, stop, step = item.indices(extent)
            count = stop - start if step == 1 and stop > start else len(range(start, stop, step))
            shape += (count,)
            strides += (stride * step if count > 1 else stride,)
            offset += stride * start
        elif isinstance(item, Remote):
            picks += (Pick(_index_storage(item._view, extent), extent, stride, caller()),)
        else:
            offset += stride * position(item, extent)
    shape += extents[axis:]
    if 0 in shape:
        return Layout.row_major(shape), picks
    return Layout(shape, strides + steps[axis:], offset), picks


def _spanned_by_ellipsis(items: tuple[Any, ...], rank: int) -> int:
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    return max(rank + 1 - sum(item is not None for item in items), 0)


def position(item: Any, extent: int) -> int:
    try:
        index = operator.index(item)
    except TypeError:
        raise IndexError(f"an index cannot be a {type(item).__name__}") from None
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for an axis with size {extent}")
    return index % extent


def _index_storage(index: View, extent: int) -> Storage:
    """A later write to the index must not move the view."""
    if index.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {index.dtype}")
    if not extent:
        raise IndexError("any index is out of bounds for an axis with size 0")
    return index.storage if index.is_scalar else Storage(index.node)
