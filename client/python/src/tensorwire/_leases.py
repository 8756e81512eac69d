"""Resident tensors, and the thread that renews and releases them.

The client makes its tensors with holders' leases, which the server keeps after they lapse unless it
needs the room. So a renewal that fails or comes late is only tried again, however long it has been.
"""

import contextlib
import itertools
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from ._errors import Error
from ._messages import ReleaseRequest, RenewRequest, RenewResponse, decode, encode
from ._replicas import Replica
from ._scope import Scope
from ._settings import milliseconds
from ._transport import Transport, instance_of

_CALL_SECONDS = 2.0
_MOST_HANDLES = 4096
# The lease that an owner leaves on a pickled tensor. It lapses at once, and copies know it by this.
_HANDED_OVER_MILLIS = 1


def is_handed_over(tensor: Any) -> bool:
    """Whether the owner of this `ResidentTensor` has left it to its copies."""
    return bool(tensor.held and tensor.ttl_millis == _HANDED_OVER_MILLIS)


@dataclass(eq=False, slots=True)
class Lease:
    handle: str
    ttl: float
    owned: bool  # Whether to release the tensor in the end.
    replica: Replica | None  # Keeps it known after it has left the names.
    due: float = 0.0
    dropped: bool = False
    pickled: bool = False  # A copy may need the tensor after its owner has let go.

    @property
    def period(self) -> float:
        """Leaves time for two renewals to fail. The upper bound is for a lease that someone else
        shortens."""
        return min(max(self.ttl / 4, 0.005), 15.0)


class Keeper:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._leases: set[Lease] = set()
        self._reset()

    def _reset(self) -> None:
        # `drop` runs in finalisers, at any point of any thread, and so takes no lock.
        self._dropped: deque[Lease] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._running = self._releasing = False
        self._next_due = 0.0
        self.calling = threading.Lock()  # Held during each of its calls.

    def after_fork(self) -> None:
        self._leases.difference_update(self._dropped)
        for lease in self._leases:
            lease.owned = False
        self._reset()

    def hold(self, lease: Lease) -> None:
        with self._lock:
            self._leases.add(lease)
            if lease.due < self._next_due:
                self._next_due = lease.due
                self._wake.put(None)
        self.start()

    def start(self) -> None:
        if self._running:
            return
        with self._lock:
            if self._leases and not self._running:
                threading.Thread(target=self._work, name="tensorwire-leases", daemon=True).start()
                self._running = True

    def drop(self, lease: Lease) -> None:
        lease.dropped = True
        self._dropped.append(lease)
        self._wake.put(None)

    def holds_any_on(self, replica: Replica) -> bool:
        with self._lock:
            return any(lease.replica is replica and not lease.dropped for lease in self._leases)

    def is_releasing(self) -> bool:
        return bool(self._dropped) or self._releasing

    def release(self, everything: bool = False) -> None:
        """Returns once the server has heard of the tensors that were dropped."""
        with self.calling:
            self._releasing = True
            with self._lock:
                ended = {self._dropped.popleft() for _ in range(len(self._dropped))}
                ended = set(self._leases) if everything else ended & self._leases
                self._leases -= ended
            try:
                owned = [lease for lease in ended if lease.owned]
                self._tell("Release", ReleaseRequest, [x for x in owned if not x.pickled])
                if pickled := [x for x in owned if x.pickled]:
                    self._set_ttl(pickled, _HANDED_OVER_MILLIS)
                    time.sleep(_HANDED_OVER_MILLIS / 1000)  # Only then is their room to be had.
            finally:
                self._releasing = False
        if everything:
            self._wake.put(None)

    def close(self) -> None:
        """Releases every tensor that it owns, even if a copy could still use it."""
        with self._lock:
            for lease in self._leases:
                lease.pickled = False
        self.release(everything=True)

    def _work(self) -> None:
        while True:
            if self._dropped:
                self.release()
            with self._lock:
                if not self._leases:
                    self._running = False
                    return
                due = self._take_due()
            with self.calling, contextlib.suppress(Error):
                self._renew(due)
            with contextlib.suppress(Empty):
                self._wake.get(timeout=max(self._next_due - time.monotonic(), 0))

    def _take_due(self) -> list[Lease]:
        """Those that are soon due go along, so that tensors come to share a call."""
        if (now := time.monotonic()) < self._next_due:
            return []
        due = [lease for lease in self._leases if lease.due <= now + lease.period / 2]
        for lease in due:
            lease.due = now + lease.period
        self._next_due = min(lease.due for lease in self._leases)
        return due

    def _renew(self, leases: list[Lease]) -> None:
        """Leaves each lease as it is, but a copy becomes the owner of one that was handed over."""
        leases = [lease for lease in leases if not lease.dropped]
        handed_over = {
            tensor.handle
            for response in self._tell("Renew", RenewRequest, leases)
            for tensor in decode(RenewResponse, response)[0].tensors
            if is_handed_over(tensor)
        }
        if taken := [lease for lease in leases if lease.pickled and lease.handle in handed_over]:
            self._set_ttl(taken, milliseconds(max(lease.ttl for lease in taken)))
            for lease in taken:
                lease.owned = True

    def _set_ttl(self, leases: list[Lease], millis: int) -> None:
        self._tell("Renew", RenewRequest, leases, ttl_millis=millis, held=True)

    def _tell(self, method: str, message: Any, leases: list[Lease], **fields: Any) -> list[bytes]:
        """Gives the responses of the calls that worked."""
        by_instance, responses = defaultdict(list), []
        for lease in leases:
            by_instance[instance_of(lease.handle)].append(lease)
        for instance, group in by_instance.items():
            handles = (lease.handle for lease in group)
            while batch := list(itertools.islice(handles, _MOST_HANDLES)):
                # A tensor that is not released lapses, and the next use of a lost one says so.
                with contextlib.suppress(Error):
                    scope = Scope(_CALL_SECONDS)
                    owner = self._transport.owner(instance, scope)
                    for lease in group:
                        lease.replica = owner
                    request = encode(message(handles=batch, **fields))
                    response, _ = self._transport.call(method, request, scope, owner, attempts=2)
                    responses.append(response)
        return responses
