"""Assignment. It is one request, in place, after the pending readers of the old value are stored."""

import contextlib
import math
from typing import NamedTuple

from .._dtypes import INT64
from .._errors import ResourceExhaustedError
from .._layout import Layout
from .._rpc.scope import Scope
from .._site import Site, caller
from . import cuts, jobs, known, nodes, orphans, placement, reads, storing, traces, users
from .jobs import Job, Write
from .nodes import Node, Op
from .views import View, part_of

_COMPLEX = Op("complex")
# A request costs more than a pass over so few bytes. So a write to all of such an array stays lazy,
# and fuses with what follows.
MOST_LAZY_BYTES = 1 << 20


class Scatter(NamedTuple):
    """Index arrays for the first axes of a view, and the op that puts values there."""

    op: Op
    indices: tuple[Node, ...]


def write(
    view: View, value: Node, mask: Node | None = None, scatter: Scatter | None = None
) -> None:
    """`value` has the view's dtype. It and `mask` broadcast to the view's shape, or to that of the
    elements that `scatter` chooses."""
    if 0 in view.layout.shape:
        return
    storage = view.storage
    traces.check_repeatable(storage.serial)
    site = caller(2)
    if storage.node.session is nodes.UNPLACED or value.session is nodes.UNPLACED:
        others = [*view.indices, *([mask] if mask else scatter.indices if scatter else ())]
        placement.settle([storage.node, value, *others])
    session = view.session
    scope = session.scope()
    session.sequence(storage.node.instance, scope)  # Opening it waits, so it comes before the lock.
    with jobs.lock:
        # What the write leaves as it was is read under the lock, since other threads may write it.
        value = nodes.typed(value)
        if mask is not None:
            value = Node(nodes.WHERE, (mask, value, view.node), value.dtype, view.shape)
        if view.part and scatter:
            value, scatter = _scattered(view.node, scatter, value, site), None
        if view.part:
            view, value = _as_complex(view, value)

        old = storage.node
        if old.trace or value.trace or view.picks or scatter:
            indices = [*view.indices, *(scatter.indices if scatter else ())]
            if trace := max(node.trace for node in (old, value, *indices)):
                traces.check_writable(storage.serial, trace)
                _write_lazily(view, value, scatter, site)
                return
        is_all = math.prod(view.layout.shape) == old.size and not (view.picks or scatter)
        prefers_lazy = is_all and (old.nbytes <= MOST_LAZY_BYTES or not _may_change(old))
        if not (prefers_lazy and _replace(view, value, site, scope)):
            _write_in_place(view, value, scatter, site, scope)
        node = storage.node
    if node.is_resident:
        session.sequence(node.instance, scope).pace(scope)
    else:
        cuts.cut(node)


def _as_complex(view: View, value: Node) -> tuple[View, Node]:
    whole = view.with_part("")
    if view.part == "real":
        parts = value, part_of(whole.node, "imag")
    else:
        parts = part_of(whole.node, "real"), value
    return whole, Node(_COMPLEX, parts, whole.dtype, whole.shape)


def _scattered(old: Node, scatter: Scatter, value: Node, site: Site) -> Node:
    new = Node(scatter.op, (old, *scatter.indices, value), old.dtype, old.shape)
    return nodes.checked_later(new, site)


def _may_change(base: Node) -> bool:
    return base.is_resident and not base.value.tensor.is_shared and not reads.is_being_read(base)


def _readers_to_store(base: Node) -> list[Node] | None:
    """None if the write needs a new tensor."""
    if not _may_change(base):
        return None
    readers = users.held_readers([base])
    if readers and known.copy_of(base) is not None:
        readers = [x for x in readers if x.op and not known.settle(x)]
    for reader in readers:
        if reader.session is not base.session or reader.instance != base.instance or reader.trace:
            return None
    return readers


def _assigned(
    base: Node, view: View, value: Node, scatter: Scatter | None, site: Site
) -> tuple[Node, Layout]:
    """The part of `base` that may change, with its new value."""
    if not (view.picks or scatter):
        return value, view.layout
    layout, (op, arrays) = view.outer_layout, scatter or (nodes.PLACE, ())
    scatter = Scatter(op, (*view.indices, *arrays))
    return _scattered(nodes.strided(base, layout), scatter, value, site), layout


def _write_lazily(view: View, value: Node, scatter: Scatter | None, site: Site) -> None:
    """For a trace, which needs the write as a node."""
    storage, old = view.storage, nodes.typed(view.storage.node)
    part, (shape, strides, offset) = _assigned(old, view, value, scatter, site)
    op = Op("put_strided", (("shape", shape), ("strides", strides)), ("offset",))
    storage.replace(Node(op, (old, part, nodes.number(offset, INT64)), old.dtype, old.shape))
    storage.version += 1


def _replace(view: View, value: Node, site: Site, scope: Scope) -> bool:
    """Makes `value` that of the storage, of which the view is all. False if it cannot.

    So `t = a * b; t += c; t.sum()` is one pass. When a line comes round again it is in a loop, and
    a large array is then stored, to be written in place from there on.
    """
    storage, old = view.storage, view.storage.node
    if value.is_fallible or value.session not in (old.session, None):
        return False
    if view.layout != Layout.row_major(old.shape):
        order = view.layout.slowest_first
        if not view.layout.transpose(order).is_contiguous:
            return False
        value = nodes.reshape(nodes.transpose(nodes.broadcast(value, view.shape), order), old.shape)
    new = nodes.copy(nodes.broadcast(value, old.shape))
    new.session, new.instance = old.session, new.instance or old.instance
    storage.replace(new)
    storage.version += 1
    if new.nbytes <= MOST_LAZY_BYTES:
        return True
    if site not in storage.lazy_writes:
        storage.lazy_writes += (site,)
    elif new.nbytes <= max(storing.AFFORDABLE_BYTES, storing.footprint(nodes.walk([new]))):
        with contextlib.suppress(ResourceExhaustedError):  # The write is made all the same.
            orphans.with_room(view.session, scope, lambda: storing.store([new], scope, echo=False))
    return True


def _write_in_place(
    view: View, value: Node, scatter: Scatter | None, site: Site, scope: Scope
) -> None:
    storage, number = view.storage, None
    is_element = not (view.layout.shape or view.picks or scatter)
    if is_element and (copy := known.copy_of(storage.node)) is not None:
        number = known.number_of(value)
        if number is not None and number.tobytes() == copy.flat[view.layout.offset].tobytes():
            return
    users.link(value)  # Storing the readers must not leave it a costly step to repeat.
    readers = _readers_to_store(storage.node)
    # The right-hand side reads the old value too. Afterwards it can read what was written.
    follows = (
        readers is not None
        and value in readers
        and value.shape == view.shape
        and not (view.picks or scatter or value.is_fallible)
    )
    if readers and follows:
        readers.remove(value)
    if readers is None or (readers and nodes.bytes_of(readers) > storage.node.nbytes):
        new = nodes.copy(storage.node)
        new.instance = new.instance or value.instance
        orphans.with_room(view.session, scope, lambda: storing.store([new], scope, echo=False))
        storage.replace(new)
        follows = False
    elif readers:
        storage.node.echo = None
        orphans.with_room(view.session, scope, lambda: storing.store(readers, scope))
    base = storage.node
    base.echo = None

    result, layout = _assigned(base, view, value, scatter, site)
    follows = follows and value.op is not None
    _, extras = storing.plan_without_waiting([result], [value] * follows, scope)
    job = Job(scope, keep=extras, write=Write(result, base, layout), site=site, echo=True)
    job.check_servers()
    if follows:
        job.effect.follow(value)

    def finish() -> None:
        storage.version += 1
        base.facts = base.facts and known.after_write(base.facts, layout, number)
        if follows:
            value.outcome = job.effect.made
            value.become_view(base, layout)

    job.send(finish)
