"""`x[mask]`, until its length is needed.

That length takes a wait. `y[mask] = f(x[mask])` never needs it, since for an elementwise `f` it is
`y[...] = where(mask, f(x), y)`. Nor does `x[mask].sum()`. So a selection is at first the mask and the
values at all places.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from . import _reductions as reductions
from . import _selections as selections
from . import _ufuncs as ufuncs
from ._dtypes import BOOL, FLOAT64, kind
from ._record import nodes, placement
from ._record.arrays import Remote
from ._record.nodes import Node
from ._record.views import View, new_view
from ._record.writes import MOST_LAZY_BYTES, write
from ._reductions import NEUTRAL

# A selection may be far smaller than what it holds and computes meanwhile. These bound that.
_MOST_UNCOUNTED, _MOST_UNCOUNTED_BYTES, _MOST_OPS = 16, 64 << 20, 32
_MOST_COMPARED = 16  # Nodes of two masks.

_uncounted: dict[ref[Masked], int] = {}  # With their bytes.


class Masked:
    def __init__(self, mask: View, values: Node, ops: int = 0) -> None:
        self.mask, self.values, self.ops = mask, new_view(values), ops
        self.dtype = values.dtype
        self.serial = self.values.storage.serial  # Its array's age, for traces and failures.
        _uncounted[ref(self, _uncounted.pop)] = values.nbytes

    def view(self) -> View:
        """It waits for the count."""
        view = new_view(selections.extract(self.mask.node, self.values.node))
        view.storage.serial = self.serial
        return view


def select(view: View, mask: Remote) -> Masked | None:
    """`view[mask]`. None unless that selects single elements, and may stay uncounted."""
    if mask.dtype != BOOL or not view.shape or mask._shape != view.shape or 0 in view.shape:
        return None
    values, chosen = view.node, mask._node
    if any(x.trace or x.is_fallible for x in (values, chosen)):
        return None
    placement.settle([values, chosen], nodes.UNPLACED)
    if not _is_affordable(values):
        return None
    return Masked(new_view(nodes.copy(chosen)), nodes.copy(values))


def _is_affordable(values: Node) -> bool:
    """A write to their array would copy that, and dropping it would free nothing."""
    sizes = [values.nbytes, *_uncounted.copy().values()]
    if len(sizes) > _MOST_UNCOUNTED or sum(sizes) > _MOST_UNCOUNTED_BYTES:
        return False
    if sum(sizes) <= MOST_LAZY_BYTES:
        return True
    session = values.session
    if sequence := session and values.instance and session.clear_sequence(values.instance):
        return sequence.has_room(sum(sizes), len(sizes))
    return values.nbytes <= MOST_LAZY_BYTES


def of(array: object) -> Masked | None:
    if not isinstance(array, Remote) or array._draft or array._whole or array._made_view:
        return None
    return deferred if type(deferred := array._deferred) is Masked else None


def apply(function: Callable[..., Node], operands: Sequence[Any]) -> Masked | None:
    """An elementwise function of nodes and numbers. None unless each remote operand is a scalar or a
    selection by one and the same mask."""
    found = [of(each) for each in operands]
    if not (first := next(filter(None, found), None)):
        return None
    values, ops = [], 1
    for operand, masked in zip(operands, found, strict=True):
        if masked:
            if not _are_equal(masked.mask.node, first.mask.node):
                return None
            values.append(masked.values.node)
            ops += masked.ops
        elif not isinstance(operand, Remote):
            values.append(operand)
        elif operand._shape or (node := operand._node).trace or node.is_fallible:
            return None
        else:
            values.append(node)
    return Masked(first.mask, function(*values), ops) if ops <= _MOST_OPS else None


def reduce(name: str, masked: Masked) -> Node | None:
    """Of all its elements. None for a reduction that needs their count."""
    if name != "mean" and name not in NEUTRAL:
        return None
    mask, values = masked.mask.node, masked.values.node
    terms = ufuncs.where(mask, values, nodes.number(NEUTRAL.get(name, 0), values.dtype))
    if name != "mean":
        return reductions.reduce(name, terms, None, False)
    total = reductions.reduce("sum", terms, None, False, np.promote_types(values.dtype, FLOAT64))
    mean = ufuncs.apply(np.divide, [total, reductions.reduce("sum", mask, None, False)])
    return nodes.cast(mean, values.dtype if kind(values.dtype) in "fc" else FLOAT64)


def assign(view: View, mask: object, masked: Masked) -> bool:
    """`view[mask] = masked`. False unless that is its own mask."""
    if not isinstance(mask, Remote) or of(mask) or view.is_read_only:
        return False
    if view.shape != masked.mask.shape or not _are_equal(chosen := mask._node, masked.mask.node):
        return False
    write(view, nodes.cast(masked.values.node, view.dtype), chosen)
    return True


def _are_equal(a: Node, b: Node) -> bool:
    """Whether two values are certainly the same, as are those of `x > 0` written twice."""
    pairs = [(a, b)]
    with nodes.lock:
        for pair in pairs:
            x, y = map(nodes.original, pair)
            if x is y:
                continue
            if (x.op, x.dtype, x.shape, len(x.operands)) != (
                y.op,
                y.dtype,
                y.shape,
                len(y.operands),
            ):
                return False
            is_plain = x.value is None or x.op is nodes.VIEW or type(x.value) in (bool, int, float)
            if not is_plain or repr(x.value) != repr(y.value) or len(pairs) > _MOST_COMPARED:
                return False
            pairs += zip(x.operands, y.operands, strict=True)
    return True
