"""What a client and its arrays share: connections, leases, sequences and the home of new tensors."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from weakref import WeakSet

from .. import _dtypes as dtypes
from .. import _errors as errors
from .._layout import Layout
from . import background, messages
from .leases import ANONYMOUS_HOLDER, MAKER_AS_HOLDER, Keeper, copies_keepers
from .pickles import FoundCredentials, Origin, OwnCredentials
from .profile import Profile
from .replicas import Replica
from .scope import Progress, Scope
from .sequence import Sequence, Sequences
from .settings import Settings
from .tensor import Resident, Tensor
from .transport import Transport, instance_of

__all__ = ["Resident", "Session", "Tensor"]

T = TypeVar("T")

_FORK_SECONDS = 10.0


class Session:
    def __init__(self, settings: Settings, credentials: OwnCredentials | FoundCredentials) -> None:
        self.settings, self.credentials = settings, credentials
        self.transport = Transport(settings, credentials.current)
        self.keeper = Keeper(self.transport)
        self._sequences = Sequences(settings, self.transport, self.keeper)
        self._on_close: list[Callable[[bool], object]] = []
        self._home: Replica | None = None
        self._home_lock, self._close_lock = threading.Lock(), threading.Lock()
        self._closed = False
        _sessions.add(self)
        _keepers.add(self.keeper)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_session, (self.settings, self.credentials.origin)

    def scope(self, timeout: float | None = None, progress: Progress = False) -> Scope:
        """Begins a call."""
        if self._closed:
            raise errors.InvalidArgumentError(f"the client of {self.settings.address} is closed")
        self.keeper.start()  # A forked child has lost the thread.
        return Scope(self.settings.timeout if timeout is None else timeout, progress)

    def sequence(self, instance: str, scope: Scope) -> Sequence:
        """This process's sequence to a server. With no `instance`, to the home of new tensors."""
        known = self._sequences.to(instance) if instance else self._sequence_at_home()
        return known or self.transport.blocking(scope, lambda: self._open(instance, scope))

    def clear_sequence(self, instance: str) -> Sequence | None:
        """The sequence to a server, if it is open and none of its work waits for room."""
        sequence = None if self._closed else self._sequences.to(instance)
        return None if sequence is None or sequence.sender.delays.causes else sequence

    def drain(self, scope: Scope) -> None:
        """Waits until all the work that has been submitted is answered, or still lacks room."""
        for sender in self._sequences.senders():
            sender.drain(scope)

    def require(self, tensors: Iterable[Tensor], scope: Scope, is_drained: bool = False) -> None:
        """Waits until the tensors can be used outside their sequence, and raises if one waits for
        room. They are `is_drained` if no work for them has come since an earlier wait."""
        handles = {tensor.handle for tensor in tensors}
        for sender in self._sequences.senders():
            sender.require(handles, scope, is_drained)

    def attach(self, handle: str, scope: Scope) -> Resident:
        """Takes on a tensor that another client made. It is renewed, and never released."""
        if not (handle.isascii() and handle.isprintable() and handle.count("-") == 2):
            raise errors.NotFoundError(
                "that is not a handle, which has three parts with dashes between"
            )

        def work() -> Resident:
            owner = self.transport.owner(instance_of(handle), scope)
            request = messages.encode(messages.RenewRequest(handles=[handle]))
            data, _ = self.transport.call("Renew", request, scope, owner)
            (described,) = messages.decode(messages.RenewResponse, data)[0].tensors
            return self.adopt(described, owner, owned=False)

        return self.transport.blocking(scope, work)

    @contextlib.contextmanager
    def profile(self) -> Iterator[Profile]:
        """Counts what is done inside. It ends by waiting for the backlog, whose calls and compiles
        belong to it. That wait is not counted."""
        with self.transport.meter.profile() as profile:
            yield profile
            self._drain_if_possible()

    def totals(self) -> Profile:
        return self.transport.meter.totals()

    def on_close(self, callback: Callable[[bool], object]) -> None:
        """`callback(at_exit)` is called once, after the backlog has drained and the tensors are
        released."""
        self._on_close.append(callback)

    def close(self, at_exit: bool = False) -> None:
        """Releases every tensor that it owns. At exit it spares those that a copy could still use.
        After an interrupt it goes on in the background."""

        def work() -> None:
            with self._close_lock:
                self._drain_if_possible()
                self._sequences.close()
                self.keeper.end_all(even_shared=not at_exit)
                if not at_exit:
                    self.credentials.close()
                    for replica in self.transport.replicas.known():
                        replica.forget_connections()

        self._closed |= not at_exit  # The program's own exit handlers may still use it.
        background.shielded(work, Scope.internal(None))
        while self._on_close:
            self._on_close.pop(0)(at_exit)

    def before_fork(self, undo: contextlib.ExitStack) -> None:
        """A child must find the parent's work done, and its tensors as they were."""
        self.keeper.share_all()
        self._drain_if_possible()
        for sender in self._sequences.senders():
            undo.callback(sender.resume)
            sender.pause(_FORK_SECONDS)

    def after_fork(self) -> None:
        self._home_lock, self._close_lock = threading.Lock(), threading.Lock()
        self.transport.replicas.after_fork()
        self.keeper.after_fork()
        self._sequences.after_fork()

    def adopt(self, described: Any, replica: Replica, owned: bool = True) -> Resident:
        """Takes on a tensor from its `ResidentTensor` message."""
        dtype, shape = dtypes.from_code(described.dtype), tuple(described.shape)
        holder, ttl = MAKER_AS_HOLDER if owned else ANONYMOUS_HOLDER, described.ttl_millis / 1000
        tensor = Tensor(self, described.handle, dtype, shape, ttl, replica, holder)
        if owned:
            self._sequences.made_outside.add(tensor.lease, tensor.nbytes)
        self.transport.owners[tensor.instance] = replica
        self._home = self._home or replica
        if not self._closed:
            self._sequences.open_early(self, tensor.instance, replica)
        return Resident(tensor, Layout.row_major(shape))

    def refresh_room(self, instance: str) -> None:
        """Asks the server for its room, if the last report is stale."""
        if sequence := self._sequences.to(instance):
            sequence.sender.refresh_room()

    def call_for_memory(
        self, method: str, request: bytes, scope: Scope, to: Replica | None, bulk: bool = False
    ) -> tuple[bytes, Replica]:
        """If tensors that were just dropped may have been in its way, tries again without them."""
        releasing = [each for each in {self.keeper, *copies_keepers} if each.is_releasing()]
        try:
            return self.transport.call(method, request, scope, to, bulk=bulk)
        except errors.ResourceExhaustedError:
            if not releasing:
                raise
        for keeper in releasing:
            keeper.release(scope)
        return self.transport.call(method, request, scope, to, bulk=bulk)

    def on_one_replica(
        self, work: Callable[[Replica], T], scope: Scope, owner: str, keeps: bool
    ) -> T:
        """Does work that makes tensors. Unless it is tied to an `owner`, it starts again on another
        replica if the first is lost. `keeps` says that tensors will outlive it."""
        if owner:
            return work(self.transport.owner(owner, scope))
        at_home = keeps and not self.settings.spread_tensors
        purpose = "Allocate" if keeps else "Evaluate"
        lost: set[Replica] = set()
        failovers_left = self.settings.max_failovers
        while True:
            replica = self._find_home(scope) if at_home else self._find_healthy(scope, purpose)
            losses = replica.losses
            try:
                return work(replica)
            except (errors.UnavailableError, errors.NotFoundError):
                if self._home is replica:
                    self._home = None
                if replica in lost or self.transport.replicas.current(scope) == [replica]:
                    raise
                if replica.losses > losses:  # Or it was gone before the work came.
                    if not failovers_left:
                        raise
                    failovers_left -= 1
                lost.add(replica)

    def _sequence_at_home(self) -> Sequence | None:
        """If it takes no call to tell that new tensors belong there."""
        home = self._home
        if home is None or not (sequence := self._sequences.fresh_on(home)):
            return None
        if self.transport.replicas.is_only(home):
            return sequence
        stays = not self.settings.spread_tensors and self.keeper.holds_any_on(home)
        return sequence if stays else None

    def _open(self, instance: str, scope: Scope) -> Sequence:
        def work(replica: Replica) -> Sequence:
            sequence = self._sequences.open(self, replica, scope, instance)
            self._home = self._home or replica
            return sequence

        return self.on_one_replica(work, scope, instance, keeps=True)

    def _drain_if_possible(self) -> None:
        for sender in self._sequences.senders():
            with contextlib.suppress(errors.Error):
                sender.drain(Scope.internal(self.settings.timeout))

    def _find_healthy(self, scope: Scope, purpose: str, prefer: Replica | None = None) -> Replica:
        replicas = self.transport.replicas.current(scope)
        if len(replicas) == 1:
            return replicas[0]
        return self.transport.info(scope, purpose=purpose, prefer=prefer)[1]

    def _find_home(self, scope: Scope) -> Replica:
        """A draining home is left only once it has none of our tensors for new ones to meet."""
        with self._home_lock:
            home = self._home
            if home is None or not self.keeper.holds_any_on(home):
                home = self._home = self._find_healthy(scope, "Allocate", prefer=home)
            return home


@functools.lru_cache(maxsize=copies_keepers.maxlen)
def _shared_session(settings: Settings, origin: Origin) -> Session:
    """Unpickled arrays share one, so that a worker connects once and not for each task."""
    session = Session(settings, FoundCredentials(settings, origin))
    copies_keepers.append(session.keeper)
    return session


_sessions: WeakSet[Session] = WeakSet()
_keepers: WeakSet[Keeper] = WeakSet()  # One outlives its session until it has released everything.
_forking = threading.local()


def _before_fork() -> None:
    """gRPC survives a fork only if no thread is inside it."""
    undo = _forking.undo = contextlib.ExitStack()
    for session in list(_sessions):
        session.before_fork(undo)
    for keeper in list(_keepers):
        if keeper.calling.acquire(timeout=_FORK_SECONDS):
            undo.callback(keeper.calling.release)


def _after_fork_in_parent() -> None:
    _forking.undo.close()


def _after_fork_in_child() -> None:
    background.after_fork()
    _keepers.clear()
    for session in list(_sessions):
        session.after_fork()
        _keepers.add(session.keeper)


@atexit.register
def _close_all() -> None:
    sessions = list(_sessions)
    with contextlib.ExitStack() as closing:  # Each is closed even if another raises.
        for keeper in set(_keepers) - {session.keeper for session in sessions}:
            closing.callback(keeper.release)
        for session in sessions:
            closing.callback(session.close, at_exit=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
