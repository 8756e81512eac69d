"""Calls of the server's routines, such as a product, a factorisation or a sort.

One with a single result is lazy, like a reduction. One with several is sent at once and keeps them
all, so that it runs once in whatever order they are read. A traced one is always lazy.
"""

from collections.abc import Sequence

from .._dtypes import DType, Shape
from . import jobs, orphans, placement, reads, storing
from .nodes import RESULT, Node, Op

# With an operand of this size, a routine may be past the server's limit on work. It then gets a
# request of its own, so that no other value fails with it.
_MANY_ELEMENTS = 1 << 27


def op(name: str, *keywords: str, **options: object) -> Op:
    """The last operands are passed by `keywords`. The `options` are literals."""
    literals = tuple((keyword, repr(value)) for keyword, value in options.items())
    return Op(name, literals, keywords, is_costly=True, is_routine=True)


def call(routine: Op, operands: Sequence[Node], dtype: DType, shape: Shape) -> Node:
    node = Node(routine, tuple(operands), dtype, shape)
    if any(operand.size >= _MANY_ELEMENTS for operand in operands):
        send([node])
    return node


def results(routine: Op, operands: Sequence[Node], *forms: tuple[DType, Shape]) -> list[Node]:
    """A node for each result. Pass them to `send` or `confirm` before making arrays of them."""
    return results_of(Node(routine._replace(results=len(forms)), tuple(operands), *forms[0]), forms)


def results_of(whole: Node, forms: Sequence[tuple[DType, Shape]]) -> list[Node]:
    if len(forms) == 1:
        return [whole]
    return [Node(Op(RESULT, (("place", i),)), (whole,), *form) for i, form in enumerate(forms)]


def send(values: Sequence[Node]) -> None:
    """Stores new values in one request, without waiting."""
    if values[0].trace:
        return
    session, instance = placement.session_of(values[0]), values[0].instance
    scope = session.scope()
    sequence = session.sequence(instance, scope)  # Opening it waits, so it comes before the lock.
    with jobs.lock:
        orphans.with_room(session, scope, lambda: storing.store_together(values, scope))
    sequence.pace(scope)


def confirm(values: Sequence[Node]) -> None:
    """Stores new values in one request, and waits to raise its failure at the caller's line."""
    if not values[0].trace:
        reads.confirm(values, placement.session_of(values[0]).scope())
