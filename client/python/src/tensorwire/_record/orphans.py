"""Frees the tensors of dropped arrays, which lazy values keep alive, by storing those values."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from .._errors import ResourceExhaustedError
from .._rpc.scope import Scope
from .._rpc.session import Session
from . import jobs, nodes, storing, users
from .nodes import Node, bytes_of

T = TypeVar("T")

_MOST_ORPHANS, _MOST_ORPHAN_BYTES = 64, 32 << 20
_LEAST_GAIN = 4  # Until memory is short, a smaller saving is not worth the loss of fusion.


def tidy(session: Session, scope: Scope) -> None:
    """Call it before making tensors. Most calls do not even search."""
    if not nodes.residents.is_due_for_search():
        return
    with jobs.lock:
        orphans = _orphans(session)
        if len(orphans) > _MOST_ORPHANS or bytes_of(orphans) > _MOST_ORPHAN_BYTES:
            with contextlib.suppress(ResourceExhaustedError):
                storing.store(_smaller_readers(orphans, _LEAST_GAIN), scope)


def free_memory(session: Session, scope: Scope) -> bool:
    """Stores all values that would free any. True if there were some."""
    with jobs.lock:
        chosen = _smaller_readers(_orphans(session), 1)
        with contextlib.suppress(ResourceExhaustedError):
            storing.store(chosen, scope)
    return any(node.op is None for node in chosen)


def with_room(session: Session, scope: Scope, work: Callable[[], T]) -> T:
    """Does work that needs memory on the server, and that changes nothing if there is none."""
    tidy(session, scope)
    try:
        return work()
    except ResourceExhaustedError as error:
        if error.reason == "TOO_MANY_TENSORS":
            session.drain(scope)
            with jobs.lock:
                jobs.evict(spared=0)
        if not free_memory(session, scope) and error.reason != "TOO_MANY_TENSORS":
            raise
    session.drain(scope)
    return work()


def _orphans(session: Session) -> set[Node]:
    return {x for x in nodes.residents.search() if not x.is_held and x.session is session}


def _smaller_readers(orphans: set[Node], gain: int) -> list[Node]:
    chosen: set[Node] = set()
    while orphans:
        orphan = orphans.pop()
        readers = [x for x in users.held_readers([orphan]) if x.session is orphan.session]
        steps = nodes.walk(readers)
        nodes.residents.charge(len(steps))
        freed = {x for node in steps for x in node.operands if x in orphans}
        orphans -= freed
        if gain * bytes_of(readers) < bytes_of({orphan, *freed}):
            chosen.update(readers)
    return sorted(chosen, key=nodes.by_age)
