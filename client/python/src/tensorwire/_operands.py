"""How remote arrays, local arrays and numbers become nodes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._dtypes import Array, DType, Shape, as_array, checked
from ._errors import UnsupportedError
from ._layout import Layout
from ._record import nodes, orders, orphans, placement
from ._record.arrays import Remote
from ._record.nodes import Node
from ._record.views import View
from ._rpc.scope import Scope
from ._rpc.session import Session
from ._rpc.transfer import put

# Python's numbers are weak, as in NumPy: they take the dtype of what they meet.
Value: TypeAlias = Node | Array | bool | int | float | complex

NUMBERS = frozenset([float, int, bool, complex])
MOST_INLINE_BYTES = 256 << 10


def view_of(array: object) -> View:
    if not isinstance(array, Remote):
        raise TypeError(f"expected a RemoteArray, not {type(array).__name__}; use client.put")
    return array._view


def node_of(array: object) -> Node:
    if isinstance(array, Remote):
        return array._node
    return view_of(array).node


def base_of(array: Remote) -> Node:
    """The value of all of its storage."""
    if array._draft:
        return array._node
    return array._whole or array._view.storage.node


def is_unplaced(array: Remote) -> bool:
    """It spares making a view."""
    if array._draft:
        return False
    if not (array._whole or array._made_view) and (deferred := array._deferred):
        storage = deferred[0] if type(deferred) is tuple else deferred.values.storage
        return storage.node.session is nodes.UNPLACED
    return base_of(array).session is nodes.UNPLACED


def is_traced(array: object) -> bool:
    return isinstance(array, Remote) and not array._draft and bool(base_of(array).trace)


def holds_remote(data: object) -> bool:
    """Whether it is a remote array, or nested lists with one in them."""
    if not isinstance(data, (list, tuple)):
        return isinstance(data, Remote)
    kinds = set(map(type, data))
    may_hold = any(issubclass(each, (Remote, list, tuple)) for each in kinds)
    return may_hold and any(map(holds_remote, data))


def array_of(operand: object) -> Any:
    if isinstance(operand, Remote):
        return operand
    if isinstance(operand, (list, tuple)) and holds_remote(operand):
        return np.stack([array_of(each) for each in operand])
    if isinstance(operand, np.matrix):
        raise UnsupportedError("a numpy.matrix gives * another meaning; pass np.asarray(matrix)")
    return as_array(operand)


def value_of(operand: object) -> Value:
    if isinstance(operand, Remote):
        return operand._node
    if type(operand) in NUMBERS:
        return operand  # type: ignore[return-value]
    array = array_of(operand)
    return array._view.node if isinstance(array, Remote) else array


def meet(operands: Iterable[object], *others: View) -> None:
    """Gives those with no server that of another, before a step that reads one of them alone."""
    values = [view.storage.node for view in others]
    values += [base_of(x) for x in operands if isinstance(x, Remote)]
    if len(values) > 1:
        placement.settle(values, nodes.UNPLACED)


def layout_of(array: Any) -> orders.Strided:
    if not isinstance(array, Remote):
        return array  # type: ignore[no-any-return]
    return Layout.row_major(node.shape) if (node := array._whole) else array._view.layout


def order_of(shape: Shape, operands: Sequence[object]) -> orders.Order:
    """That of an elementwise result."""
    if len(shape) < 2:
        return None
    for each in operands:
        if isinstance(each, Remote):
            if (view := each._made_view) and not orders.descend(view.layout.strides):
                break
        elif isinstance(each, np.ndarray):
            break
    else:
        return None
    arrays = [x for x in operands if isinstance(x, (Remote, np.ndarray))]
    return orders.of_elementwise([layout_of(x) for x in arrays])


def as_node(value: Value, dtype: DType, among: Sequence[Value]) -> Node:
    """Casts it. A large local array goes to the server of a node `among` the other operands."""
    if isinstance(value, Node):
        return nodes.cast(value, dtype)
    if not isinstance(value, np.ndarray):
        return nodes.number(value, dtype)
    if not value.ndim:
        return nodes.number(value.astype(dtype).item(), dtype)
    return nodes.cast(capture(value, [x for x in among if isinstance(x, Node)]), dtype)


def tensors(dtype: DType, *arrays: object) -> tuple[Node, ...]:
    """The operands of a routine, in one dtype. At least one of them is remote."""
    values = [value_of(array) for array in arrays]
    return tuple(nodes.typed(as_node(value, dtype, values)) for value in values)


def capture(array: Array, near: Sequence[Node]) -> Node:
    """A local array, by value."""
    if array.nbytes <= MOST_INLINE_BYTES:
        return nodes.local(np.array(array, checked(array.dtype), order="C"))
    session = placement.settle(near)
    instance = next((node.instance for node in near if node.instance), "")
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    base, layout = upload(session, distinct, session.scope(), instance)
    return nodes.strided(base, layout.broadcast(array.shape))


def upload(session: Session, array: Array, scope: Scope, instance: str) -> tuple[Node, Layout]:
    """Gives a tensor with the elements in the order of a local copy, and the array's view of it."""
    order = orders.of_copy(array) or tuple(range(array.ndim))
    in_order = array.transpose(order)
    whole = orphans.with_room(session, scope, lambda: put(session, in_order, scope, instance))
    return nodes.resident(whole), Layout.lying_in(order, array.shape)
