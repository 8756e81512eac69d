"""Formulas that have no nodes yet.

Most statements of a loop are like `y[i, :n] += a * x[:n]`: a few ops on parts of resident tensors,
whose results end with the statement. Nodes would cost several times what it takes to send that. So
such a result is at first a draft, which has its inputs in a row and a form that all steps of the loop
share. `direct` sends a draft as it is. Anything else that needs a draft's value, or that asks who reads
a tensor, first calls `realise`, which gives nodes to all drafts that are still held.

A draft is the operand of at most one other, so it is a tree, and no step of it is computed twice.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import ref

from .._dtypes import DType, Shape
from .._layout import Layout
from . import nodes
from .nodes import Node, Op

if TYPE_CHECKING:
    from .arrays import Remote

MOST_OPS = 64  # Of one draft.
MOST_DRAFTED = 256

# These are plain tuples, since an object takes three times as long to make and to drop.
# Some elements of a resident node: that node, and their shape, strides and offset. Or else all of a
# lazy node that views one element of a resident one.
Part: TypeAlias = tuple[Node, Shape, Shape, int]
# The form, the dtype, the shape, the inputs, and the drafts of the operands. The inputs are parts and
# numbers. In place of a form, a single part has its dtype and a single number has None.
Draft: TypeAlias = tuple[Any, DType, Shape, tuple[Any, ...], tuple[Any, ...]]

drafted: list[ref[Remote]] = []  # The arrays whose values may be drafts.
# Counts the times that a draft has gone out of date. Making a draft takes no lock, so its maker looks
# at this before it takes the operands, and again once the draft is among the `drafted`.
changes = 0


class Form:
    """The ops of a draft, without its shapes and its inputs."""

    __slots__ = ("dtype", "is_costly", "op", "operands", "program", "size")

    def __init__(self, op: Op, dtype: DType, *operands: Form | DType | None) -> None:
        self.op, self.dtype, self.operands = op, dtype, operands
        below = [each for each in operands if isinstance(each, Form)]
        self.size: int = 1 + sum(each.size for each in below)
        self.is_costly: bool = op.is_costly or any(each.is_costly for each in below)
        self.program: Any = None  # For `direct`.


@functools.lru_cache(maxsize=4096)
def form_of(op: Op, dtype: DType, *operands: Form | DType | None) -> Form | None:
    """None if it has too many ops."""
    form = Form(op, dtype, *operands)
    return form if form.size <= MOST_OPS else None


def dtype_of(form: Form | DType) -> DType:
    return form.dtype if isinstance(form, Form) else form


def realise() -> None:
    """Takes the lock itself."""
    global changes
    with nodes.lock:
        made: dict[int, tuple[Node, Draft]] = {}
        count = 0
        for each in drafted:  # Other threads add to them meanwhile.
            count += 1
            if (array := each()) is not None and (draft := array._draft):
                node = _node_of(draft, made)
                node = node if node.op else nodes.copy(node)  # As for x[()], which is all of x.
                nodes.new_holders.append(each)
                # One statement, so that no interrupt parts them.
                node.holder, array._whole, array._draft = each, node, None
                changes += 1
        del drafted[:count]


def _node_of(draft: Draft, made: dict[int, tuple[Node, Draft]]) -> Node:
    if known := made.get(id(draft)):
        return known[0]
    form, dtype, shape, inputs, operands = draft
    if form is None:
        return Node(None, (), dtype, (), inputs[0])
    if type(form) is Form:
        node = Node(form.op, tuple([_node_of(each, made) for each in operands]), dtype, shape)
    else:
        base, _, strides, offset = inputs[0]
        layout = _new_tuple(Layout, (shape, strides, offset))
        if shape == base.shape and layout == Layout.row_major(shape) and not operands:
            return base  # type: ignore[no-any-return]
        node = Node(nodes.VIEW, (base,), dtype, shape, layout)
        for effect in operands:  # It is the value of a write, and is read from where that put it.
            node.outcome, node.is_fallible = effect.made, effect.made.is_doubtful
            effect.follow(node)
    made[id(draft)] = node, draft
    return node


_new_tuple = tuple.__new__  # A third of the time of `Layout(...)`.
