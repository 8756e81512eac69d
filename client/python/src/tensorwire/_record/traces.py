"""Keeps the graph of a function whole, so that the server can differentiate or repeat it.

The function gets a tracer for each argument, and whatever is computed from one is traced. A traced
node is never stored or read by itself, since a tensor in its place would be a constant.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from .._errors import UnsupportedError
from . import drafts, nodes
from .nodes import Node, Op

_innermost: ContextVar[int] = ContextVar("trace", default=0)
_innermost_loop: ContextVar[int] = ContextVar("loop", default=0)
_open: set[int] = set()  # In any thread.


@contextlib.contextmanager
def tracing() -> Iterator[int]:
    """Gives the serial at which the trace begins, which also names it."""
    drafts.realise()  # Their serials must say that they are from outside.
    token = _innermost.set(trace := nodes.serial())
    try:
        _open.add(trace)
        yield trace
    finally:
        _open.discard(trace)
        _innermost.reset(token)


@contextlib.contextmanager
def tracing_a_step() -> Iterator[None]:
    with tracing() as trace:
        token = _innermost_loop.set(trace)
        try:
            yield
        finally:
            _innermost_loop.reset(token)


def is_open() -> bool:
    """In this thread."""
    return bool(_innermost.get())


def tracer(op: Op, argument: Node) -> Node:
    """Of the present trace."""
    node = Node(op, (nodes.typed(argument),), argument.dtype, argument.shape)
    node.trace = _innermost.get()
    return node


def released(values: Sequence[Node]) -> list[Node]:
    """The results of a trace that has ended. They belong to the trace around it, if there is one. A
    request for one of them has all of the traced graph."""
    results = [nodes.copy(node) for node in values]
    trace = _innermost.get()
    if _open and not trace:  # A traced function may have handed its values to this thread.
        trace = max((node.trace for node in nodes.walk(values) if node.trace in _open), default=0)
    for result in results:
        result.trace = trace
    return results


def unreadable() -> UnsupportedError:
    return UnsupportedError(
        "this value comes from an argument of a function that grad or a loop has traced, and cannot "
        "be read. Write np.where(c, a, b) for `a if c else b`, np.where(mask, x, 0) for x[mask], "
        "np.exp(x) for math.exp(x), np.stack([x, y]) for np.array([x, y]), tensorwire.numpy.zeros "
        "for an np.zeros that is written to, tensorwire.numpy.asarray(a)[i] for a[i] of a local "
        "array, and while_loop for `while`. To see a value, return it: in a loop's state, or under "
        "grad with has_aux=True"
    )


def check_writable(made_at: int, trace: int) -> None:
    """For a traced write to an array that was made at that serial."""
    if made_at < trace:
        raise UnsupportedError(
            "a function that grad or a loop traces cannot write its own values to an array that was "
            "made outside it; write to a .copy(), and return that"
        )


def check_repeatable(made_at: int) -> None:
    """For any write. One to an array from before a loop would happen once, and not at each step."""
    if made_at < _innermost_loop.get():
        raise UnsupportedError(
            "the function of a loop cannot write to an array that was made outside it; put that "
            "array in the loop's state, or write to a .copy()"
        )
