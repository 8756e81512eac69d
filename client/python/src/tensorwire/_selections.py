"""Advanced indexing: what a subscript with index arrays or masks selects.

Its basic items give a view, whose indexed axes are then moved to the front. So the server sees only
`x[i, j]`, and the place that NumPy gives the indices' dimensions is a matter of strides.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _reductions as reductions
from ._dtypes import BOOL, INT64, Array, Shape
from ._layout import Layout
from ._operands import array_of, capture, holds_remote, meet
from ._record import jobs, known, nodes, orders, reads, routines
from ._record.arrays import Remote
from ._record.nodes import Node
from ._record.views import View, new_view
from ._slicing import position, select

_SEQUENCES = (list, tuple, range, bool, np.bool_)


class Selection(NamedTuple):
    view: View  # The axes that `arrays` index are its first.
    arrays: list[Any]  # Integer arrays and masks, local or remote.
    place: int  # Of their dimensions among those of the result.

    @property
    def mask(self) -> Any:
        """The only array, if it is a mask."""
        return self.arrays[0] if len(self.arrays) == 1 and self.arrays[0].dtype == BOOL else None

    @property
    def rest(self) -> Shape:
        """The extents that no array indexes."""
        return self.view.shape[sum(map(_axes_indexed_by, self.arrays)) :]

    def result_shape(self, indexed: Shape) -> Shape:
        return (*self.rest[: self.place], *indexed, *self.rest[self.place :])

    def result_axes(self, rank: int) -> list[int]:
        """NumPy's order for the axes of `view[indices]`, where the indices have this rank."""
        rest = range(rank, rank + len(self.rest))
        return [*rest[: self.place], *range(rank), *rest[self.place :]]

    def aligned(self, value: Node, rank: int) -> Node:
        """Rearranges a value that broadcasts to NumPy's result, to broadcast to `view[indices]`."""
        if not (value.shape and self.place):
            return value
        axes = self.result_axes(rank)
        layout = Layout.row_major((1,) * (len(axes) - len(value.shape)) + value.shape)
        return nodes.strided(value, layout.transpose([axes.index(d) for d in range(len(axes))]))


class Indices(NamedTuple):
    """An integer array for each indexed axis."""

    values: tuple[Node, ...]
    layouts: Sequence[orders.Strided]
    shape: Shape  # To which they broadcast.


def is_advanced(item: Any) -> bool:
    if isinstance(item, (np.ndarray, Remote)):
        array: Any = item
        return bool(array.shape) or array.dtype == BOOL
    is_array_like = hasattr(item, "__array__") and not isinstance(item, np.generic)
    return is_array_like or isinstance(item, _SEQUENCES)


def as_index_array(item: Any) -> Any:
    if holds_remote(item):
        array = array_of(item)
    else:
        array = np.asarray(item)
        if not (array.size or isinstance(item, np.ndarray)):
            return array.astype(INT64)
    if array.dtype.kind not in "biu":
        raise IndexError(f"indices must be integers or bools, not {array.dtype}")
    return array


def parse(view: View, items: Sequence[Any]) -> Selection:
    basic: list[Any] = []  # The subscript, with whole axes in place of its arrays.
    starts: list[int] = []  # Where each array is in `basic`.
    arrays: list[Any] = []
    for item in items:
        if not is_advanced(item):
            basic.append(item)
            continue
        starts.append(len(basic))
        arrays.append(array := as_index_array(item))
        is_switch = array.dtype == BOOL and not array.shape  # It indexes a new axis.
        basic += [None] if is_switch else [slice(None)] * _axes_indexed_by(array)
    part = select(view, tuple(basic))
    meet(arrays, view)

    def axis_of(start: int) -> int:
        if any(item is ... for item in basic[:start]):
            return len(part.shape) - sum(map(_keeps_axis, basic[start:]))
        return sum(map(_keeps_axis, basic[:start]))

    indexed: list[int] = []
    for start, array in zip(starts, arrays, strict=True):
        axes = range(first := axis_of(start), first + _axes_indexed_by(array))
        extents = part.shape[axes.start : axes.stop]
        if array.dtype == BOOL and array.shape not in ((), extents):
            if any(n not in (0, extent) for n, extent in zip(array.shape, extents, strict=True)):
                raise IndexError(f"a mask of shape {array.shape} does not match axes of {extents}")
            shape = (*part.shape[: axes.start], *array.shape, *part.shape[axes.stop :])
            part = part.rearranged(part.layout._replace(shape=shape))  # An empty axis fits any.
        indexed += axes
    others = [d for d in range(len(part.shape)) if d not in indexed]

    # Beside an array an integer is an advanced index too, and any other item parts them.
    advanced = [i for i, item in enumerate(items) if not (item is ... or _keeps_axis(item))]
    are_adjacent = advanced[-1] - advanced[0] < len(advanced)
    front = part.rearranged(part.layout.transpose([*indexed, *others]))
    return Selection(front, arrays, indexed[0] if are_adjacent else 0)


def indices_of(selection: Selection) -> Indices:
    """It waits for the count of each remote mask. Local indices are checked here."""
    arrays = [each for array in selection.arrays for each in _integer_arrays(array)]
    try:
        shape = np.broadcast_shapes(*(each.shape for each in arrays))
    except ValueError:
        shapes = ", ".join(str(each.shape) for each in arrays)
        raise IndexError(f"index arrays of shapes {shapes} do not broadcast together") from None
    near, values = [selection.view.storage.node], []
    for array, extent in zip(arrays, selection.view.shape, strict=False):
        if 0 not in shape:
            check_range(array, extent)
        values.append(array.node if isinstance(array, View) else capture(array, near))
    layouts = [each.layout if isinstance(each, View) else each for each in arrays]
    return Indices(tuple(values), layouts, shape)


def check_range(indices: Any, extent: int) -> None:
    """As far as that needs no remote value."""
    if 0 in indices.shape:
        return
    for index in (indices.min(), indices.max()) if isinstance(indices, np.ndarray) else (0,):
        position(index, extent)


def read_now(node: Node) -> Array:
    """Waits for a small value on which a shape depends."""
    view = new_view(node)
    return reads.read([view], view.session.scope())[0]


def count_of(mask: Node) -> int:
    """It waits once for a mask, however many arrays that selects from."""
    with jobs.lock:
        mask = nodes.original(mask)
        facts = mask.learnt() if known.is_stable(mask) else nodes.Facts()
        if facts.count is None and (others := _count_of_opposite(mask)) is not None:
            facts.count = mask.size - others
    if facts.count is None:
        facts.count = int(read_now(reductions.reduce("sum", nodes.cast(mask, BOOL), None, False)))
    return facts.count


def _count_of_opposite(mask: Node) -> int | None:
    if not (mask.op and mask.op.name in ("invert", "logical_not") and mask.dtype == BOOL):
        return None
    opposite = nodes.original(mask.operands[0])
    return opposite.facts.count if opposite.facts and known.is_stable(opposite) else None


def nonzero(mask: Node) -> Node:
    """The indices of its true elements, with a row for each axis. It waits for their count."""
    count = count_of(mask)
    operands = mask, nodes.number(count, INT64)
    return routines.call(routines.op("nonzero", "size"), operands, INT64, (len(mask.shape), count))


def extract(mask: Node, node: Node) -> Node:
    """The elements where a mask of the same size is true. It waits for their count."""
    count = count_of(mask)
    operands = mask, node, nodes.number(count, INT64)
    return routines.call(routines.op("extract", "size"), operands, node.dtype, (count,))


def _integer_arrays(array: Any) -> Iterator[View | Array]:
    if array.dtype != BOOL:
        yield array._view if isinstance(array, Remote) else array
    elif not array.shape:
        yield np.zeros(int(bool(array)), INT64)
    elif isinstance(array, np.ndarray):
        yield from array.nonzero()
    else:
        rows = new_view(nonzero(array._view.node))
        yield from (select(rows, (d,)) for d in range(len(array.shape)))


def _axes_indexed_by(array: Any) -> int:
    return max(len(array.shape), 1) if array.dtype == BOOL else 1


def _keeps_axis(item: Any) -> bool:
    return item is None or type(item) is slice
