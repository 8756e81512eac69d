"""What waits for the server: reading values, and storing them for certain.

A request that is waited for changes its nodes only once it has worked. After a failure, a timeout
or an interrupt, they are as lazy as before.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from .._dtypes import Array
from .._errors import ResourceExhaustedError
from .._layout import Layout
from .._rpc.evaluate import evaluate, get
from .._rpc.request import Request
from .._rpc.scope import Scope
from .._rpc.session import Resident, Tensor
from . import failures, jobs, known, orphans, storing, traces
from .failures import Reader
from .jobs import Job
from .nodes import Node, bytes_of
from .placement import session_of
from .programs import Program
from .views import Storage, View

# By thread, the leaves of a call outside the sequence. A write to them would overtake that call.
_being_read: dict[int, Sequence[Node]] = {}


def is_being_read(base: Node) -> bool:
    return bool(_being_read) and any(base in each for each in list(_being_read.values()))


def read(
    views: Sequence[View], scope: Scope, out: Array | None = None, reader: Reader | None = None
) -> list[Array]:
    """`out` is for a single view. `reader` is the user's array, if the views only stand for it."""
    readers: list[Reader] = [reader] if reader else [view.storage for view in views]
    roots = [view.node for view in views]
    for root in roots:
        if root.trace:
            raise traces.unreadable()
    if len(roots) == 1:
        root = roots[0]
        if root.op and not root.shape:
            _work_out(root, readers, scope)
        if out is not None or (array := _known(root)) is None:
            return _read(roots, readers, scope, out)
        _check(roots, readers)
        return [array.copy()]

    values = {root: _known(root) for root in roots}
    _check([root for root, array in values.items() if array is not None], readers)
    fresh: dict[Node, Array] = {}
    if remote := [root for root, array in values.items() if array is None]:
        for batch in storing.batches(remote):
            fresh.update(zip(batch, _read(batch, readers, scope, None), strict=True))
        values.update(fresh)
    return [fresh.pop(root) if root in fresh else np.array(values[root]) for root in roots]


def read_together(roots: Sequence[Node], scope: Scope) -> list[Array]:
    """Reads new values in one request, however long their graph."""
    return _read(roots, roots, scope, None)


def _known(node: Node) -> Array | None:
    """The value, if the client has it."""
    return node.value if type(node.value) is np.ndarray else jobs.echo_of(node)


def _work_out(root: Node, readers: Sequence[Reader], scope: Scope) -> None:
    """Gives a number its value from the client's copies, if it can."""
    with jobs.lock:
        chosen = [] if known.settle(root) else known.worth_copying(root)
    for leaf, facts in chosen:
        with contextlib.suppress(ResourceExhaustedError):  # One element may still fit.
            (copy,) = _read([leaf], readers, scope, None)
            with jobs.lock:
                facts.copy = copy if known.is_stable(leaf) else None
                known.settle(root)


def persist(views: Sequence[View], scope: Scope) -> None:
    with jobs.lock:
        roots = [_to_persist(view)[0] for view in views]
    _persist(roots, views, scope)


def confirm(roots: Sequence[Node], scope: Scope) -> None:
    """Computes and keeps new values in one request, and raises its failure here."""
    _run(*jobs.by_size(roots), roots, scope)


def share(view: View, scope: Scope) -> Tensor:
    """A tensor with the view's present elements and no others, which will never be written."""
    with jobs.lock:
        root, _ = _to_persist(view, alone=view.node is not view.storage.node)
    _persist([root], [view], scope)
    with jobs.lock:
        tensor: Tensor = root.value.tensor
        tensor.share()
    tensor.session.require([tensor], scope)
    return tensor


@contextlib.contextmanager
def lending(views: Sequence[View], scope: Scope) -> Iterator[list[Resident]]:
    """The views as inputs for a call outside the sequence."""
    if not views:
        yield []
        return
    with contextlib.ExitStack() as stack:
        with jobs.lock:
            places = [_to_persist(view, alone=bool(view.picks or view.part)) for view in views]
            roots = [root for root, _ in places]
            stack.enter_context(_pinned(roots))
        _persist(roots, views, scope)
        yield [Resident(root.value.tensor, layout) for root, layout in places]


def _persist(roots: Sequence[Node], views: Sequence[View], scope: Scope) -> None:
    readers = [view.storage for view in views]
    for batch in storing.batches([x for x in dict.fromkeys(roots) if not x.is_resident]):
        _run(batch, (), readers, scope)
    jobs.await_tensors(roots, scope)
    _check(roots, readers)
    for session in {session_of(root) for root in roots}:
        failures.raise_unread(session)


def _read(
    roots: Sequence[Node], readers: Sequence[Reader], scope: Scope, out: Array | None
) -> list[Array]:
    session, size = session_of(roots[0]), bytes_of(roots)
    instance = roots[0].instance
    if instance and out is None and size <= session.sequence(instance, scope).most_bytes:
        arrays = _run((), roots, readers, scope)
        scope.expect(size)
        scope.advance(size)
        return arrays

    # A plain call can be cut into chunks, and can move to another replica if it has no tensors.
    with jobs.lock:
        extras = _plan((), roots)
    for batch in storing.batches(extras):  # If one fails, so will the call, and say why.
        _run(*jobs.by_size(batch), None, scope)
    with contextlib.ExitStack() as stack:
        with jobs.lock:
            program = Program(roots)
            text, inputs, sources = program.text, program.inputs, list(program.sources)
            stack.enter_context(_pinned(sources))
        jobs.await_tensors(sources, scope)
        _check(sources, readers)
        if len(roots) == 1 and isinstance(view := inputs.get(text), Resident):
            return [get(session, view, out, scope)]
        outs = [out] * len(roots)
        with failures.naming(failures.Origin(None, program.sites)):
            results = evaluate(session, Request(text, inputs, outs), scope, instance)
    arrays = [result for result in results if isinstance(result, np.ndarray)]
    if out is None:
        with jobs.lock:
            jobs.remember(roots, arrays, None)
    return arrays


def _run(
    keep: Sequence[Node], fetch: Sequence[Node], readers: Sequence[Reader] | None, scope: Scope
) -> list[Array]:
    """Without `readers`, nobody has asked for the values, and no failure counts as heard of."""
    session = session_of(first := (fetch or keep)[0])
    session.sequence(first.instance, scope)  # Opening it waits, so it comes before the lock.
    orphans.tidy(session, scope)
    with_extras, may_free = True, readers is not None
    while True:
        with jobs.lock:
            if keep and not (keep := [node for node in keep if not node.is_resident]) and not fetch:
                return []
            extras = _plan(keep, fetch) if with_extras else []
            large, tiny = jobs.by_size(extras)
            job = Job(scope, keep=[*keep, *large], fetch=[*fetch, *tiny])
            job.check_servers()
            job.submit()
            arrays = job.wait() if job.borrows else None
        arrays = job.wait() if arrays is None else arrays
        lacks_room = isinstance(job.error, ResourceExhaustedError)
        if job.error and extras:  # Nobody asked for them, and they may be the cause.
            with_extras = False
        elif lacks_room and may_free and orphans.free_memory(session, scope):
            may_free = False
        else:
            break
    made = job.effect.made
    if readers is not None:
        made.check(readers)
    if not made.lost:
        with jobs.lock:
            job.commit()
    return arrays[: len(fetch)]


def _plan(keep: Sequence[Node], fetch: Sequence[Node]) -> list[Node]:
    """What else the request should store."""
    settled = {*keep, *jobs.by_size(fetch)[1]}
    return storing.plan([*keep, *fetch], settled, storing.AFFORDABLE_BYTES)[1]


def _to_persist(view: View, alone: bool = False) -> tuple[Node, Layout]:
    """The node to store, and the view's place in it. With `alone`, it has no other elements."""
    base, value = view.storage.node, view.node
    if value.trace:
        raise traces.unreadable()
    # All of a lazy value may be far too large to store.
    is_small_part = not base.is_resident and 2 * value.size <= base.size
    if not (snapshot := view.current_snapshot()) and (alone or is_small_part):
        view.snapshot = (snapshot := Storage(value)), view.storage.version
    root = snapshot.node if snapshot else base
    root.echo = None
    return root, view.layout if root is base else Layout.row_major(root.shape)


@contextlib.contextmanager
def _pinned(leaves: Sequence[Node]) -> Iterator[None]:
    try:
        _being_read[threading.get_ident()] = leaves
        yield
    finally:
        _being_read.pop(threading.get_ident(), None)


def _check(sources: Sequence[Node], readers: Sequence[Reader]) -> None:
    for node in sources:
        if node.outcome:
            node.outcome.check(readers)
