"""Ordered work: requests that are sent without waiting, and take effect once each and in order.

y = sequence.new_tensor(x.tensor.dtype, x.layout.shape)
sequence.submit(sequence.prepare(Request("exp(x)", {"x": x}, [y])))
sequence.pace(scope)
read = sequence.prepare(Request("sum(y)", {"y": Resident(y, Layout.row_major(y.shape))}))
sequence.submit(read)
(total,) = sequence.wait(read, scope)
"""

from __future__ import annotations

import contextlib
import copy
import secrets
import struct
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from .._dtypes import Array, DType, Shape
from .._errors import DeadlineExceededError, Error, InvalidArgumentError, ResourceExhaustedError
from . import background, messages
from .backlog import SPARE_BYTES
from .encoding import encode_request
from .failures import restarted
from .leases import Keeper
from .replicas import Replica
from .request import Request
from .room import Room, Tally, charge_for
from .scope import Scope
from .sender import Sender, open_sequence
from .settings import Settings
from .stream import IDLE_SECONDS
from .tensor import Resident, Tensor
from .transport import Transport
from .work import NOBODY, Owner, Work

if TYPE_CHECKING:
    from .session import Session

__all__ = ["Owner", "Sequence", "Sequences", "Work"]

_NAMES_AT_ONCE = 256
_NAME = struct.Struct("<Q16s")  # A serial and a secret.
_EARLY_OPEN_SECONDS = 2.0


class Sequence:
    """A process's ordered work on one server. `Session.sequence` gives it."""

    def __init__(self, session: Session, sender: Sender, opened: Any) -> None:
        self._session, self.sender, self.instance = session, sender, sender.instance
        self._lease = session.settings.lease
        self._most_request_bytes = opened.max_message_bytes - SPARE_BYTES
        # The most bytes of arrays that one request may carry, or get back.
        self.most_bytes: int = min(
            opened.max_message_bytes // 2,
            opened.max_unacknowledged_bytes // 2,
            4 * session.settings.chunk_bytes,
        )
        self._random: list[tuple[int, bytes]] = []

    def new_tensor(self, dtype: DType, shape: Shape) -> Tensor:
        """Names a tensor for a request to make. It does no harm if none ever does."""
        try:
            serial, secret = self._random.pop()
        except IndexError:  # Drawing is a system call, which would give up the GIL for each name.
            *self._random, (serial, secret) = _NAME.iter_unpack(
                secrets.token_bytes(_NAME.size * _NAMES_AT_ONCE)
            )
        handle = f"{self.instance}-{serial | 1 << 63}-{secret.hex()}"
        return Tensor(self._session, handle, dtype, shape, self._lease, self.sender.replica)

    def prepare(self, request: Request, owner: Owner = NOBODY) -> Work:
        """Encodes a request, with copies of its local arrays, and has no effect."""
        body, payloads, tensors = encode_request(*request, self._lease)
        if payloads:
            body = messages.with_payloads(body, payloads)
        if len(body) > self._most_request_bytes:
            raise ResourceExhaustedError(
                f"the request has {len(body):,} bytes, and the server takes "
                f"{self._most_request_bytes:,}; put its arrays first",
                reason="MESSAGE_TOO_LARGE",
            )
        work = Work(body, tensors, owner)
        for tensor in tensors:
            work.handles.append(tensor.handle)
            if tensor.lease.is_shared or tensor.session is not self._session:
                work.borrowed += (tensor,)
        work.returns_arrays = not request.destinations
        for each in request.destinations:
            if type(each) is Resident:
                work.written += (each.tensor.lease,)
            elif type(each) is Tensor:
                work.made += ((each.lease, charge_for(each.nbytes)),)
            else:
                work.returns_arrays = True
        return work

    def prepare_encoded(
        self, fields: list[bytes], tensors: list[Tensor], written: Tensor | None, owner: Owner
    ) -> Work | None:
        """For a request that reads `tensors`, and whose one result is `written` or else comes back.
        None unless they are all this sequence's own, and the written one may change."""
        if len(body := b"".join(fields)) > self._most_request_bytes:
            return None
        work = Work(body, tensors, owner)
        if written is None:
            work.returns_arrays = True
        elif written.lease.is_shared:
            return None
        else:
            tensors.append(written)
            work.written = (written.lease,)
        for tensor in tensors:
            if tensor.session is not self._session or tensor.instance != self.instance:
                return None
            work.handles.append(tensor.handle)
            if tensor.lease.is_shared:
                work.borrowed += (tensor,)
        return work

    def has_room(self, nbytes: int, count: int) -> bool:
        """Whether `count` new tensors of `nbytes` in all will very probably fit, after the work that
        has been submitted. It never blocks. Waiting for any request brings it up to date."""
        return self.sender.has_room(nbytes, count)

    def admit(self, work: Work, scope: Scope, must_run_now: bool) -> None:
        """Call it before `submit`, for work that nobody waits for. Raises if the work would wait for
        room though it `must_run_now`, or behind as much as a backlog may have."""
        self.sender.admit(work, scope, must_run_now)

    def submit(self, work: Work) -> None:
        """Never blocks. After an interrupt, call it again: the work still runs once. Callers take
        turns, since the order of the calls is the order of the work."""
        self.sender.submit(work)

    def pace(self, scope: Scope) -> None:
        """Call it after each `submit`. It lets the work go out, and waits if the backlog is full."""
        self.sender.pace(scope)

    def wait(self, work: Work, scope: Scope, abandon: bool = False) -> list[Array]:
        """Gives the results that came back, or raises the request's error. With `abandon`, a wait that
        fails withdraws the request unless it has run, and its error then has the reason CANCELLED."""
        self.sender.wait(work, scope, abandon)
        if work.error:
            raise copy.copy(work.error)  # A traceback in the work would keep the caller's tensors.
        return work.arrays

    def drain(self, scope: Scope) -> None:
        """Waits until all the work that has been submitted is answered, or still lacks room."""
        self.sender.drain(scope)


class Sequences:
    """Those of one client, one for each server."""

    def __init__(self, settings: Settings, transport: Transport, keeper: Keeper) -> None:
        self._settings, self._transport, self._keeper = settings, transport, keeper
        self._by_instance: dict[str, Sequence] = {}
        self._by_replica: dict[Replica, Sequence] = {}
        self._senders: list[Sender] = []
        self._opening: dict[Replica, threading.Lock] = {}
        self._opened_early: set[str] = set()
        self.made_outside = Tally()
        weakref.finalize(self, _close_later, self._senders, settings).atexit = False

    def senders(self) -> list[Sender]:
        return self._senders.copy()

    def to(self, instance: str) -> Sequence | None:
        sequence = self._by_instance.get(instance)
        return None if sequence is None or sequence.sender.lost else sequence

    def fresh_on(self, replica: Replica) -> Sequence | None:
        """None if the server there may have restarted unseen."""
        if (sequence := self._by_replica.get(replica)) is None or sequence.sender.lost:
            return None
        return sequence if time.monotonic() < sequence.sender.fresh_until else None

    def open(
        self, session: Session, replica: Replica, scope: Scope, instance: str, **how: Any
    ) -> Sequence:
        """To the server that is there now, which must be `instance` if that is given. Not for the
        main thread."""
        lock = self._opening.setdefault(replica, threading.Lock())
        while not lock.acquire(timeout=background.POLL_SECONDS):
            scope.check()
            if scope.remaining() == 0:
                raise DeadlineExceededError(f"the timeout passed before {replica} answered")
        try:
            sequence = self._still_on(replica, scope, instance)
            if sequence is None:
                before = self.made_outside.total
                opened = open_sequence(self._transport, replica, scope, **how)
                room = Room(opened.room, self.made_outside, before)
                sequence = self._by_replica[replica] = self._add(session, replica, opened, room)
        finally:
            lock.release()
        if instance and sequence.instance != instance:
            raise restarted(replica, instance)
        return sequence

    def open_early(self, session: Session, instance: str, replica: Replica) -> None:
        """Spares the first work on a server the round trip of opening."""

        def work() -> None:
            with contextlib.suppress(Error), self._keeper.calling:
                if instance in self._opened_early:
                    scope = Scope.internal(_EARLY_OPEN_SECONDS)
                    self.open(session, replica, scope, instance, attempts=1)

        if instance not in self._opened_early and instance not in self._by_instance:
            self._opened_early.add(instance)
            background.spawn(work)

    def close(self) -> None:
        """Not for the main thread."""
        with self._keeper.calling:  # Waits for those that are opening early.
            self._opened_early.clear()
        _close(self._senders, self._settings)

    def after_fork(self) -> None:
        for sender in self._senders:
            sender.after_fork()
        self._by_instance, self._by_replica, self._opening = {}, {}, {}
        self._opened_early, self.made_outside = set(), Tally()

    def _still_on(self, replica: Replica, scope: Scope, wanted: str) -> Sequence | None:
        sequence = self._by_replica.get(replica)
        if sequence is None or sequence.sender.lost:
            return None
        if sequence.instance == wanted or (not wanted and self.fresh_on(replica)):
            return sequence
        if self._transport.info(scope, replica)[0].instance_id != sequence.instance:
            sequence.sender.abandon(restarted(replica, sequence.instance))
            return None
        sequence.sender.fresh_until = time.monotonic() + IDLE_SECONDS
        return sequence

    def _add(self, session: Session, replica: Replica, opened: Any, room: Room) -> Sequence:
        sender = Sender(self._settings, self._transport, self._keeper, replica, opened, room)
        if known := self.to(sender.instance):  # The same server, by another address.
            background.spawn(_close, [sender], self._settings)
            return known
        for each in self.senders():
            if each.lost and not each.is_busy():
                with contextlib.suppress(ValueError):
                    self._senders.remove(each)
        self._senders.append(sender)
        self._keeper.carriers[sender.instance] = sender
        sequence = self._by_instance[sender.instance] = Sequence(session, sender, opened)
        return sequence


def _close(senders: list[Sender], settings: Settings) -> None:
    for sender in senders.copy():
        sender.close(InvalidArgumentError(f"the client of {settings.address} is closed"))


def _close_later(senders: list[Sender], settings: Settings) -> None:
    """For a client that was dropped without being closed."""

    def work() -> None:
        for sender in senders:
            with contextlib.suppress(Error):
                sender.drain(Scope.internal(settings.timeout))
        _close(senders, settings)

    if senders:
        background.spawn(work)
