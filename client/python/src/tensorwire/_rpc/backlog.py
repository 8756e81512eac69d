"""The requests of a sequence, from their submission to their answers. It does no I/O."""

import copy
import functools
import math
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from .. import _dtypes as dtypes
from .._errors import Error
from .._memo import Memo
from . import messages
from .delays import Delays, is_needed, may_wait
from .failures import error_of
from .leases import Lease
from .room import NOTHING, Room
from .work import NOBODY, Work

_MOST_REQUESTS_IN_MESSAGE = 1024
_MOST_BATCH_BYTES = 1 << 20
_MOST_RELEASES_IN_REQUEST = 256
SPARE_BYTES = 32 << 10  # What a message needs beside one request: its header, and those releases.

# Of a `SubmitRequest`: the number of one field, and the tags of others.
_REQUESTS = 4
_FIRST_TAG, _ACKNOWLEDGED_TAG, _CLOSE_TAG = b"\x10", b"\x18", b"\x28"

_request_starts = Memo(functools.partial(messages.field_start, _REQUESTS))


class Backlog:
    """`submit` and the questions are for any thread, and take no lock. The rest is for background
    threads."""

    def __init__(self, name: str, max_message_bytes: int, room: Room) -> None:
        self._room = room
        self._name_field = _name_field(name)
        self._most_bytes = min(max_message_bytes - SPARE_BYTES, _MOST_BATCH_BYTES)
        self.lock = threading.RLock()
        self.inbox: deque[Work] = deque()  # Submitted, and with no number yet.
        self.releases: deque[Lease] = deque()  # Dropped, and in no request yet.
        self._ready: deque[Work] = deque()  # Numbered, and not sent on the present stream.
        self._in_flight: deque[list[Work]] = deque()  # By message.
        self.first = 0  # The number of the first request that has no answer.
        self.sent = 0  # How many are in flight.
        self._queued = 0  # How many are in flight or ready.
        self._window = math.inf  # The most that may be in flight.
        self._is_in_doubt = False  # Whether any work may be marked `may_have_run`.
        self._unheard = 0  # Messages that were on their way when the server halted.
        self.submitted_weight = self.settled_weight = 0
        self.delays = Delays()

    def submit(self, work: Work) -> None:
        """After an interrupt, a repeat may add the work or its counts twice. Neither does harm."""
        if not work.is_submitted:
            work.end = self.submitted_weight = self.submitted_weight + work.weight
            if work.made:
                work.kept = self._room.keep(work.made)
            self.inbox.append(work)
            work.is_submitted = True
        work.tensors = ()

    def has_work(self) -> bool:
        return not self.has_settled(self.submitted_weight)

    def is_empty(self) -> bool:
        return not (self.releases or self.inbox or self._queued)

    def has_settled(self, weight: int) -> bool:
        """Delayed work does not count."""
        return self.settled_weight >= weight or not (self.inbox or self._queued)

    def has_ready(self) -> bool:
        return bool(self._ready)

    def has_withdrawn_at_head(self) -> bool:
        """Whether the message that the server is working on has a request that is not wanted."""
        with self.lock:
            head = self._in_flight[0] if self._in_flight else ()
            return any(work.is_withdrawn and work.body for work in head)

    def next_message(self) -> bytes | None:
        with self.lock:
            self._queue_submitted()
            most = int(min(self._window - self.sent, _MOST_REQUESTS_IN_MESSAGE))
            batch: list[Work] = []
            parts, size, ready = [b""], 0, self._ready
            while ready and len(batch) < most:
                work = ready[0]
                if work.owner.is_doomed() and not work.may_have_run:
                    if batch or self.sent:  # It may doom later work, once its own failure is known.
                        break
                    self._skip_first()
                    continue
                if work.is_withdrawn:
                    work.body = b""
                length = len(work.body) + len(work.release_fields)
                size += length + 8
                if batch and size > self._most_bytes:
                    break
                parts += _request_starts[length], work.release_fields, work.body
                batch.append(ready.popleft())
            if not batch:
                return None
            parts[0] = self._header()
            batch[-1].outside = self._room.outside.total
            self._in_flight.append(batch)
            self.sent += len(batch)
        return b"".join(parts)

    def closing_message(self) -> bytes:
        return self._header() + _CLOSE_TAG + messages.varint(True)

    def answer(self, responses: Sequence[Any], report: Any) -> None:
        """Settles the requests of the oldest message in flight."""
        with self.lock:
            if self._unheard and not responses:
                self._unheard -= 1
                return
            halts = bool(responses) and responses[-1].HasField("status")
            asked = len(self._in_flight[0]) if self._in_flight else -1
            if not (len(responses) == asked or (halts and len(responses) < asked)):
                raise Error("the server sent other responses than were asked for")
            message = self._in_flight.popleft()
            batch = message[: len(responses)]
            self.first += len(batch)
            self.sent -= len(message)
            self._window = 2 * self._window if self._window < 1 << 16 else math.inf
            for work, response in zip(batch, responses, strict=True):
                try:
                    if work.returns_arrays or work.is_withdrawn or (halts and work is batch[-1]):
                        _read(work, response)
                except Error as error:
                    work.error = error.with_traceback(None)
            if halts:
                batch[-1].outside = message[-1].outside
                self._halt(message[len(batch) :])
                if self._delay(batch[-1]):
                    batch.pop()
                else:
                    self._release_first(batch[-1])
            if batch:
                self._update_room(batch, report)
            for work in batch:
                self._settle(work)

    def retry_delayed(self) -> None:
        with self.lock:
            self._queue_submitted(retry=True)

    def rewind(self, may_have_run: bool, slowly: bool) -> None:
        """Makes ready to send again all that has no answer. A link that breaks after so many bytes, or
        a server with room for few responses, gets through only if it is sent `slowly` at first."""
        with self.lock:
            while self._in_flight:
                for work in reversed(self._in_flight.pop()):
                    work.may_have_run |= may_have_run
                    self._ready.appendleft(work)
            self.sent = self._unheard = 0
            self._is_in_doubt |= may_have_run
            if slowly:
                self._window = 1

    def may_have_run(self) -> bool:
        with self.lock:
            return any(work.may_have_run for work in self._ready)

    def has_only_releases(self) -> bool:
        with self.lock:
            return not (self.inbox or self.sent or any(work.is_submitted for work in self._ready))

    def move_to(self, name: str) -> None:
        with self.lock:
            self._name_field, self.first = _name_field(name), 0

    def fail(self, error: Error) -> list[Lease]:
        """Settles everything with the error, and gives the releases that were not made."""
        with self.lock:
            self.rewind(may_have_run=True, slowly=False)
            self.retry_delayed()
            releases: list[Lease] = []
            while self._ready:
                work = self._ready.popleft()
                releases += work.releases
                work.error = copy.copy(error)
                self._settle(work)
            return releases

    def after_fork(self, error: Error) -> None:
        """The work and the releases are the parent's."""
        self.lock = threading.RLock()
        for works in (self.inbox, self._ready, self.delays.causes, *self._in_flight):
            for work in works:
                work.is_inherited = True
        self.fail(error)

    def _header(self) -> bytes:
        acknowledged = messages.varint(self.first)
        first = messages.varint(self.first + self.sent) if self.sent else acknowledged
        return b"".join((self._name_field, _FIRST_TAG, first, _ACKNOWLEDGED_TAG, acknowledged))

    def _queue_submitted(self, retry: bool = False) -> None:
        """The releases are counted first, so all work from before their drops is among the new."""
        self._queued += 1  # So that the backlog never looks empty meanwhile.
        dropped = len(self.releases)
        new = []
        for _ in range(len(self.inbox)):
            if not (work := self.inbox.popleft()).is_queued:
                work.is_queued = True
                new.append(work)
        releases = [self.releases.popleft() for _ in range(dropped)]
        if self.delays.causes and (retry or any(self.delays.names(x.handle) for x in releases)):
            delayed, withheld = self.delays.take()
            new, releases = delayed + new, withheld + releases
        self._queue(new, releases)
        self._queued -= 1

    def _queue(self, works: list[Work], releases: list[Lease]) -> None:
        works, releases = self.delays.sift(works, releases)
        if releases:
            works = _place(releases, works) + works
        self._ready += works
        self._queued += len(works)

    def _halt(self, rest: list[Work]) -> None:
        """After a failure the server has run nothing: not the `rest` of its message, nor any other."""
        unheard = len(self._in_flight)
        self.rewind(may_have_run=False, slowly=bool(rest or unheard))
        self._unheard = unheard
        self._ready.extendleft(reversed(rest))
        for work in self._ready if self._is_in_doubt else ():
            work.may_have_run = False
        self._is_in_doubt = False

    def _delay(self, failed: Work) -> bool:
        """Sets it aside if it is to wait for room, and sifts all that is ready."""
        if not (failed.error and may_wait(failed)):
            return False
        if not is_needed(failed, {*self._ready, *self.delays.causes, *self.inbox.copy()}):
            return False
        self.delays.add(failed, failed.owner.explain_delay(failed.error))
        failed.error, failed.may_have_run = None, False
        taken = [failed, *self._ready]
        self._ready.clear()
        releases = [lease for work in taken for lease in work.releases]
        for work in taken:
            work.carry(())
        self._queue([work for work in taken[1:] if work.is_submitted], releases)
        self._queued -= len(taken)
        return True

    def _release_first(self, failed: Work) -> None:
        """A request that fails makes none of its releases."""
        if failed.releases:
            self._ready.appendleft(Work())
            self._ready[0].carry(failed.releases)
            self._queued += 1
            failed.carry(())

    def _skip_first(self) -> None:
        """Its owner knows the cause."""
        work = self._ready.popleft()
        self._release_first(work)
        work.error = Error("the request depends on one that failed")
        self._room.settle(work.kept, [lease for lease, _ in work.made])
        self._settle(work)

    def _update_room(self, batch: list[Work], report: Any) -> None:
        gone: list[Lease] = []
        kept = NOTHING
        for work in batch:
            if work.releases:
                gone += work.releases
            if work.made:
                kept = max(kept, work.kept)
                gone += [lease for lease, _ in work.made] if work.error else []
        self._room.settle(kept, gone)
        # After a reconnect, the report may cover later requests too, which would then count twice.
        later = self._in_flight[0] if self._in_flight else self._ready
        if not (later and later[0].may_have_run):
            self._room.take_report(report, batch[-1].outside)

    def _settle(self, work: Work) -> None:
        owner, work.owner = work.owner, NOBODY
        work.body = b""
        work.borrowed = work.made = work.written = work.releases = ()
        work.is_answered = True
        try:
            owner.on_answer(work)
        finally:
            work.is_settled = True
            if self.delays.causes:
                self.delays.forget(work)
            if work.end > self.settled_weight:  # noqa: PLR1730 - max() is slower.
                self.settled_weight = work.end
            self._queued -= 1


def _name_field(name: str) -> bytes:
    return messages.encode(messages.SubmitRequest(sequence=name))


def _place(releases: list[Lease], new: list[Work]) -> list[Work]:
    """Puts each release on the last of the new requests to name its tensor, which may then take over
    the memory. Gives requests for the rest, to go before the new ones."""
    left = {lease.handle: lease for lease in releases}
    for work in reversed(new):
        if not left:
            break
        if named := [left.pop(x) for x in work.handles if x in left]:
            work.carry(named)
    rest, carriers = list(left.values()), []
    for start in range(0, len(rest), _MOST_RELEASES_IN_REQUEST):
        carriers.append(Work())
        carriers[-1].carry(rest[start : start + _MOST_RELEASES_IN_REQUEST])
    return carriers


def _read(work: Work, response: Any) -> None:
    if response.HasField("status"):
        raise error_of(response.status)
    if work.is_withdrawn and not response.HasField("times"):
        raise Error("the request was withdrawn before it ran", reason="CANCELLED")
    for output in response.outputs[:]:
        dtype, shape = dtypes.from_code(output.dtype), output.shape[:]
        work.arrays.append(
            messages.elements(response.payloads, output.payload, dtype, shape).copy()
        )
