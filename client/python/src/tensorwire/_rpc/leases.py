"""Leases of resident tensors, and the thread that renews and ends them.

The client makes its tensors with holders' leases, which the server keeps after they lapse unless it
needs the room. So a renewal that fails or comes late is only tried again, however long it has been.

Each holder of a tensor renews it under an id of its own, and the server lets the lease lapse early only
when all of them have let go.

While a sequence is at work, a release goes through that, behind the work that names the tensor.
"""

import contextlib
import itertools
import secrets
import threading
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Protocol

from .._errors import DeadlineExceededError, Error, UnavailableError
from . import background
from .messages import ReleaseRequest, RenewRequest, encode
from .replicas import Replica
from .scope import Scope
from .transport import Transport, instance_of

_CALL_SECONDS = 2.0
_MOST_HANDLES = 4096
_MOST_REMEMBERED = 65_536  # As many tensors as a server keeps by default.
_OUTAGE_SECONDS = 10.0
_GATHER_SECONDS = 0.01  # For a release to find a request to ride in, or others to go with.

ANONYMOUS_HOLDER, MAKER_AS_HOLDER = 0, 1  # As `RenewRequest.holders` defines them.


def new_holder_id() -> int:
    return secrets.randbits(63) + 2


class Lease(weakref.ref[object]):
    """A weak reference to a `Tensor`. Its callback is written in C, because a `__del__` can be
    interrupted before it has done anything."""

    __slots__ = (
        "alarm",
        "charge",
        "due",
        "handle",
        "holder",
        "is_shared",
        "owned",
        "replica",
        "ttl",
    )
    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__

    handle: str
    ttl: float
    owned: bool  # Whether to release the tensor in the end.
    is_shared: bool  # Others may need the tensor after its owner has let go.
    replica: Replica | None  # Keeps it known after it has left the names.
    holder: int
    charge: int  # The bytes that its release would free. 0 unless this client has made it.
    due: float
    alarm: weakref.ref[object] | None  # Wakes the keeper. None once the lease is dropped by hand.

    @property
    def is_dropped(self) -> bool:
        return self.alarm is None or self() is None

    @property
    def ends_tensor(self) -> bool:
        return self.owned and not self.is_shared

    @property
    def period(self) -> float:
        """Leaves time for two renewals to fail. The upper bound is for a lease that someone else
        shortens."""
        return min(max(self.ttl / 4, 0.005), 15.0)


class Carrier(Protocol):
    """A sequence, as the keeper sees it."""

    def carry(self, lease: Lease) -> bool: ...

    def carried(self) -> list[Lease]:
        """Those that it has not released yet, and that its work may still need."""

    def has_delayed_use_of(self, lease: Lease) -> bool: ...

    def is_busy(self) -> bool: ...

    def flush(self, scope: Scope) -> None: ...


class Keeper:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._leases: set[Lease] = set()
        self._dropped: deque[Lease] = deque()
        self._on_drop = self._dropped.append  # One object for all leases, to spare the collector.
        self._reset()

    def _reset(self) -> None:
        self.carriers: dict[str, Carrier] = {}  # By instance.
        self._ending: deque[Lease] = deque()  # Dropped, and for calls of their own.
        self._in_use: list[Lease] = []  # Shared and dropped, and named by work that waits for room.
        # Owned and shared, and dropped. Only closing releases them.
        self._left_to_others: deque[Lease] = deque(maxlen=_MOST_REMEMBERED)
        self._wake: SimpleQueue[object] = SimpleQueue()
        self._alarm = self._wake.put
        self._lock = threading.RLock()
        self._thread = background.OnDemand()
        self._is_ending = False
        self._next_due = self._outage_until = 0.0
        self.calling = threading.RLock()  # Held during each of its calls.

    def share_all(self) -> None:
        """Before a fork."""
        for lease in self._leases.copy():
            if not lease.is_dropped:
                lease.is_shared = True

    def after_fork(self) -> None:
        self._reset()
        for lease in self._leases.copy():
            lease.owned, lease.is_shared, lease.holder, lease.due = False, True, ANONYMOUS_HOLDER, 0
            if (tensor := lease()) is None or lease.is_dropped:
                self._leases.remove(lease)
            else:
                lease.alarm = weakref.ref(tensor, self._alarm)

    def new_lease(
        self, tensor: object, handle: str, ttl: float, replica: Replica | None, holder: int
    ) -> Lease:
        """It lasts as long as `tensor`. The maker of a tensor owns it."""
        lease = Lease(tensor, self._on_drop)
        lease.alarm = weakref.ref(tensor, self._alarm)
        lease.handle, lease.ttl, lease.replica, lease.holder = handle, ttl, replica, holder
        lease.owned, lease.is_shared = holder == MAKER_AS_HOLDER, holder != MAKER_AS_HOLDER
        lease.due, lease.charge = time.monotonic() + lease.period, 0
        self.hold(lease)
        return lease

    def renew_now(self, lease: Lease) -> None:
        """Renews a new copy's lease before it returns, so that the original may then go. If the
        server cannot be reached, the next copies do not wait for it, and the thread tries again."""

        def renew() -> None:
            if time.monotonic() >= self._outage_until:
                with self.calling:
                    if not (failures := self._tell("Renew", _renewal, [lease])):
                        return
                if failures & {UnavailableError, DeadlineExceededError}:
                    self._outage_until = time.monotonic() + _OUTAGE_SECONDS
            lease.due = 0
            self.hold(lease)

        background.shielded(renew, Scope.internal(None))

    def hold(self, lease: Lease) -> None:
        with self._lock:
            if lease.due < self._next_due:
                self._wake.put(None)
                self._next_due = lease.due
            self._leases.add(lease)
        self.start()

    def start(self) -> None:
        if not self._thread.claim and self._is_needed():
            with contextlib.suppress(RuntimeError):  # The program is exiting.
                self._thread.start(self._work, self._is_needed)

    def drop(self, lease: Lease) -> None:
        self._dropped.append(lease)
        self._wake.put(None)
        lease.alarm = None

    def take_back(self, leases: list[Lease]) -> None:
        """Those that a sequence could not release."""
        self._ending += leases
        self._wake.put(None)
        self.start()

    def holds_any_on(self, replica: Replica) -> bool:
        with self._lock:
            return any(lease.replica is replica and not lease.is_dropped for lease in self._leases)

    def is_releasing(self) -> bool:
        """Whether the server may soon have more room."""
        with self._lock:
            if self._dropped or self._ending or self._is_ending:
                return True
        return any(carrier.is_busy() for carrier in list(self.carriers.values()))

    def dispatch(self) -> None:
        """Gives the sequences their releases, and returns once the server has heard of the other
        tensors that were dropped. Not for the main thread."""
        with self._lock:
            while self._in_use:
                self._dropped.append(self._in_use.pop())
            while self._dropped:
                if (lease := self._dropped.popleft()) not in self._leases:
                    continue
                carrier = self.carriers.get(instance_of(lease.handle))
                if carrier and not lease.ends_tensor and carrier.has_delayed_use_of(lease):
                    self._in_use.append(lease)
                    continue
                self._leases.remove(lease)
                if lease.owned and lease.is_shared:
                    self._left_to_others.append(lease)
                if not (lease.ends_tensor and carrier and carrier.carry(lease)):
                    self._ending.append(lease)
        if self._ending or self._is_ending:
            self._end()

    def release(self, scope: Scope | None = None) -> None:
        """Returns once the server has heard of all the tensors that were dropped."""
        within = scope or Scope.internal(None)

        def work() -> None:
            self.dispatch()
            for carrier in list(self.carriers.values()):
                with contextlib.suppress(UnavailableError):  # Its server may not be the full one.
                    carrier.flush(within)
            self.dispatch()  # Work that is answered lets go of the shared tensors that it read.

        background.shielded(work, within)

    def end_all(self, even_shared: bool) -> None:
        """Releases the tensors that it owns, and lets go of the rest. Not for the main thread."""
        with self._lock:
            if even_shared:
                self._leases.update(self._left_to_others)
                self._left_to_others.clear()
            for lease in self._leases:
                lease.is_shared &= not (even_shared and lease.owned)
            self._ending += self._leases
            self._leases.clear()
        self._end()
        self._wake.put(None)

    def _end(self) -> None:
        with self.calling:
            try:
                self._is_ending = True
                ended = [self._ending.popleft() for _ in range(len(self._ending))]
                self._tell("Release", _release, [x for x in ended if x.ends_tensor])
                left = [x for x in ended if not x.ends_tensor and x.holder != ANONYMOUS_HOLDER]
                self._tell("Renew", _letting_go, left)
            finally:
                self._is_ending = False

    def _is_needed(self) -> bool:
        return bool(self._leases or self._ending)

    def _work(self) -> None:
        while True:
            while not self._wake.empty():
                self._wake.get()
            self.dispatch()
            with self._lock:
                if not self._leases:
                    return
                due = [
                    lease
                    for lease in self._take_due()
                    if not lease.is_dropped or lease in self._in_use
                ]
            if due:
                due += [x for carrier in list(self.carriers.values()) for x in carrier.carried()]
                with self.calling:
                    self._tell("Renew", _renewal, due)
            with contextlib.suppress(Empty):
                if self._wake.get(timeout=max(self._next_due - time.monotonic(), 0)) is not None:
                    time.sleep(min(_GATHER_SECONDS, max(self._next_due - time.monotonic(), 0)))

    def _take_due(self) -> list[Lease]:
        """Those that are soon due go along, so that tensors come to share a call."""
        if (now := time.monotonic()) < self._next_due:
            return []
        due = [lease for lease in self._leases if lease.due <= now + lease.period / 2]
        for lease in due:
            lease.due = now + lease.period
        self._next_due = min(lease.due for lease in self._leases)
        return due

    def _tell(
        self, method: str, request_for: Callable[[list[Lease]], bytes], leases: list[Lease]
    ) -> set[type[Error]]:
        """Gives the kinds of error that it met. It raises none, since a tensor that is not
        released lapses, and the next use of a lost one says so."""
        by_instance, failures = defaultdict(list), set()
        for lease in leases:
            by_instance[instance_of(lease.handle)].append(lease)
        for instance, group in by_instance.items():
            rest = iter(group)
            while batch := list(itertools.islice(rest, _MOST_HANDLES)):
                try:
                    scope = Scope.internal(_CALL_SECONDS, is_metered=method != "Renew")
                    owner = self._transport.owner(instance, scope)
                    for lease in batch:
                        lease.replica = owner
                    self._transport.call(method, request_for(batch), scope, owner, attempts=2)
                except Error as error:
                    failures.add(type(error))
        return failures


# Those of unpickled arrays. A copy may be the last holder of a tensor whose room another client of this
# process needs.
copies_keepers: deque[Keeper] = deque(maxlen=32)


def _release(leases: list[Lease]) -> bytes:
    return encode(ReleaseRequest(handles=[lease.handle for lease in leases]))


def _renewal(leases: list[Lease], let_go: bool = False) -> bytes:
    handles, holders = [lease.handle for lease in leases], [lease.holder for lease in leases]
    return encode(RenewRequest(handles=handles, holders=holders, let_go=let_go))


def _letting_go(leases: list[Lease]) -> bytes:
    return _renewal(leases, let_go=True)
