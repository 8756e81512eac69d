"""Getting a sequence's backlog to its server through every failure that passes, and waiting for it."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Collection
from queue import Empty, SimpleQueue
from typing import Any

from .. import _site
from .._errors import DeadlineExceededError, Error, OverloadedError
from . import background, messages
from .backlog import Backlog
from .delays import raise_delay
from .failures import Failure, restarted
from .leases import Keeper, Lease, copies_keepers
from .replicas import Replica
from .room import Room
from .scope import Scope
from .settings import Settings
from .stream import IDLE_SECONDS, NoThreadError, Stream
from .transport import FIRST_PAUSE, LONGEST_PAUSE, Transport, instance_of, spread
from .work import MOST_WEIGHT, Work

# How long requests gather before a busy caller stops to let them go. It is short after a wait, when the
# server is idle, and doubles with each message, because one costs as much as tens of requests.
_FIRST_GATHER, _LONGEST_GATHER = 0.00025, 0.004
_HAND_OVER_SECONDS = 0.001
_WITHDRAW_GRACE_SECONDS = 0.05  # Most requests end sooner than a new stream would start.
_CALL_SECONDS = 2.0


def open_sequence(transport: Transport, replica: Replica, scope: Scope, **how: Any) -> Any:
    data, _ = transport.call("OpenSequence", b"", scope, replica, **how)
    opened, _ = messages.decode(messages.OpenSequenceResponse, data)
    transport.owners[instance_of(opened.sequence)] = replica
    return opened


class Sender:
    """Its thread runs one stream after another while there is anything to send."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        keeper: Keeper,
        replica: Replica,
        opened: Any,
        room: Room,
    ) -> None:
        self._attempts, self._transport, self._keeper = settings.attempts, transport, keeper
        self._meter = transport.meter
        self.replica, self.instance = replica, instance_of(opened.sequence)
        self._backlog = Backlog(opened.sequence, opened.max_message_bytes, room)
        self.delays = self._backlog.delays
        self._room, self._working_since = room, 0.0
        self.lost: Error | None = None  # What all its work is answered with from now on.
        self.fresh_until = time.monotonic() + IDLE_SECONDS  # Until then, no restart went unseen.
        self._gather, self._due = _FIRST_GATHER, 0.0
        self._stream: Stream | None = None
        self._reset()

    def _reset(self) -> None:
        self._thread = background.OnDemand()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._hurry: SimpleQueue[None] = SimpleQueue()  # Ends the pause between two attempts.
        self._taken: SimpleQueue[None] | None = None
        # Each is told None when its condition holds, and the error of every attempt that fails.
        self._waiters: dict[SimpleQueue[Error | None], Callable[[], bool]] = {}
        self._trouble: Error | None = None  # Why the last attempt failed.
        self._is_paused = self._has_given_up = self._lacks_threads = False

    # For any thread.

    def submit(self, work: Work) -> None:
        backlog = self._backlog
        if not backlog.inbox:
            now = time.monotonic()
            self._due = now + self._gather
            if not backlog.has_work():
                self._working_since = now
        if not work.is_submitted:
            self._meter.add_request()
        backlog.submit(work)
        self._rouse()

    def admit(self, work: Work, scope: Scope, must_run_now: bool) -> None:
        delays = self.delays
        if must_run_now:
            self._wait_for_weight(self._backlog.submitted_weight, scope)
        if (must_run_now or delays.weight > MOST_WEIGHT) and delays.obstacle_to(work):
            self._retry_delayed(scope)
            raise_delay(delays.obstacle_to(work))

    def needs_pacing(self) -> bool:
        """For work that makes no tensors: whether `pace` may do anything."""
        backlog = self._backlog
        ahead = backlog.submitted_weight - backlog.settled_weight
        return ahead > MOST_WEIGHT or time.monotonic() >= self._due

    def pace(self, scope: Scope) -> None:
        backlog = self._backlog
        if backlog.submitted_weight - backlog.settled_weight > MOST_WEIGHT:
            self._wait_for_weight(backlog.submitted_weight - MOST_WEIGHT // 2, scope)
        elif (time.monotonic() >= self._due or self._room.needs_releases()) and not self._trouble:
            self._hand_over()

    def wait(self, work: Work, scope: Scope, abandon: bool) -> None:
        causes = self.delays.causes
        try:
            self._wait_until(lambda: work.is_settled or work in causes, scope)
            if not work.is_settled:
                self._retry_delayed(scope)
                raise_delay(causes.get(work))
        except BaseException:
            if abandon and not work.is_answered:
                work.is_withdrawn = True
                background.spawn(self._withdraw)
            raise

    def drain(self, scope: Scope) -> None:
        self._wait_for_weight(self._backlog.submitted_weight, scope)
        if self.delays.causes:
            self._retry_delayed(scope)

    def require(self, handles: Collection[str], scope: Scope, is_drained: bool) -> None:
        if not is_drained:
            self._wait_for_weight(self._backlog.submitted_weight, scope)
        if self.delays.why_unfinished(handles):
            self._retry_delayed(scope)
            raise_delay(self.delays.why_unfinished(handles))

    def is_busy(self) -> bool:
        return not self._backlog.is_empty()

    def has_room(self, nbytes: int, count: int) -> bool:
        if self.delays.causes:
            return not count
        return not count or self._room.fits(nbytes, count, self._is_report_stale())

    def refresh_room(self) -> None:
        if self._is_report_stale() and not self._backlog.has_work():
            with contextlib.suppress(Error):
                self._send_blank(Scope.internal(_CALL_SECONDS))

    def carry(self, lease: Lease) -> bool:
        """False if it is at rest. No work can then need the tensor, and a call is less than a stream."""
        if not (self._stream or self.is_busy() or self.delays.causes):
            return False
        self._room.free(lease, self._backlog.releases)
        self._rouse()
        return True

    def carried(self) -> list[Lease]:
        return self._room.freeing()

    def has_delayed_use_of(self, lease: Lease) -> bool:
        return self.delays.names(lease.handle)

    def flush(self, scope: Scope) -> None:
        """Like `drain`, and for the releases too."""
        if self.is_busy():
            self._send_blank(scope)

    def pause(self, seconds: float) -> None:
        """Leaves gRPC until `resume`, and waits at most so long for that."""
        self._is_paused = True
        deadline = time.monotonic() + seconds
        if stream := self._stream:
            background.shielded(stream.cancel, Scope.internal(None))
        while self._stream and time.monotonic() < deadline:
            time.sleep(0.001)

    def resume(self) -> None:
        self._is_paused = False
        if self.is_busy():
            self._rouse()

    def after_fork(self) -> None:
        """The sequence is the parent's, and so are the releases."""
        why = "the process forked before this request was answered"
        cause = next(iter(self.delays.causes.values()), None)
        self.lost = Error(f"{why}, since {cause}" if cause else why)
        self._backlog.after_fork(self.lost)
        self._stream = None
        self._reset()

    def _is_report_stale(self) -> bool:
        """A report does not age while work is in flight, whose answer will bring the next."""
        until = self._room.fresh_until
        return time.monotonic() > until and (
            self._working_since > until or not self._backlog.has_work()
        )

    def _retry_delayed(self, scope: Scope) -> None:
        """Returns once each delayed request is answered, or has been delayed again."""

        def retry() -> None:
            self._keeper.dispatch()  # What has been dropped may make room.
            self._backlog.retry_delayed()
            self._rouse()

        background.shielded(retry, scope)
        self._send_blank(scope)

    def _send_blank(self, scope: Scope) -> None:
        blank = Work()
        blank.is_submitted = True
        self._backlog.inbox.append(blank)
        self._wait_until(lambda: blank.is_settled, scope)

    def _rouse(self) -> None:
        self._has_given_up = False
        self._wake.put(None)
        if not self._thread.claim:
            try:
                self._thread.start(self._work, self._is_needed)
            except RuntimeError:
                self._lacks_threads = True

    def _hand_over(self) -> None:
        """A thread that only computes keeps the GIL for 5 ms at a time, and a message needs it several
        times on its way out. So this one steps aside until the requests have been taken."""
        taken = self._taken = SimpleQueue()
        if self._backlog.inbox:
            with contextlib.suppress(Empty):
                taken.get(timeout=_HAND_OVER_SECONDS)
            self._gather = min(2 * self._gather, _LONGEST_GATHER)
        self._due = time.monotonic() + self._gather

    def _wait_for_weight(self, weight: int, scope: Scope) -> None:
        if not self._backlog.has_settled(weight):
            self._wait_until(functools.partial(self._backlog.has_settled, weight), scope)

    def _wait_until(self, is_done: Callable[[], bool], scope: Scope) -> None:
        if is_done():
            return
        # The writer is waking meanwhile, so this is the cheapest time to look up the line.
        start, line = time.monotonic(), scope.is_users and _site.describe(_site.caller())
        reports: SimpleQueue[Error | None] = SimpleQueue()
        try:
            if self._trouble and not self._waiters:
                self._hurry.put(None)
            self._waiters[reports] = is_done
            self._gather = _FIRST_GATHER
            if self._backlog.inbox or not self._stream:  # An interrupt may have cut `submit` short.
                self._rouse()
            self._listen(reports, is_done, scope)
        finally:
            self._waiters.pop(reports, None)
            if line:
                self._meter.add_wait(line, time.monotonic() - start)

    def _listen(
        self, reports: SimpleQueue[Error | None], is_done: Callable[[], bool], scope: Scope
    ) -> None:
        """Gives up at the deadline, or after so many attempts in a row that got no answer."""
        failures, answered = 0, self._backlog.first
        while not is_done():
            scope.check()
            if (left := scope.deadline - time.monotonic()) <= 0:
                why = f": {self._trouble}" if self._trouble else f" before {self.replica} answered"
                raise DeadlineExceededError(f"the timeout passed{why}")
            if self._lacks_threads:
                self._send_without_threads(scope.within(None))
                continue
            try:
                error = reports.get(timeout=min(left, background.POLL_SECONDS))
            except Empty:
                continue
            if error and not is_done():
                failures = 1 + (failures if answered == self._backlog.first else 0)
                answered = self._backlog.first
                if failures >= self._attempts or error.reason == "TOKEN_REFUSED":
                    raise copy.copy(error)

    def _send_without_threads(self, scope: Scope) -> None:
        """Early versions of Python 3.12 start none once the main thread has ended."""
        with self._thread.alone:
            if self.lost:
                self._lose(self.lost)
            try:
                while message := self._next_message():
                    self._answer(self._transport.call("Submit", message, scope, self.replica)[0])
            finally:
                self._backlog.rewind(may_have_run=True, slowly=bool(self._backlog.sent))
            self._lacks_threads = False

    # For background threads.

    def close(self, why: Error) -> None:
        """Ends the sequence. Work that is still unanswered fails with `why`, or with what held it up."""
        if self.lost:
            return
        self.pause(_CALL_SECONDS)
        self._lose(self._trouble or next(iter(self.delays.causes.copy().values()), why))
        self.resume()
        if not self._trouble:
            request = self._backlog.closing_message()
            with contextlib.suppress(Error), self._keeper.calling:  # Or the server will forget it.
                scope = Scope.internal(_CALL_SECONDS)
                self._transport.call("Submit", request, scope, self.replica, attempts=2)

    def abandon(self, why: Error) -> None:
        """Fails what is left for a server that has gone."""
        self.pause(_CALL_SECONDS)
        self._lose(why)
        self.resume()

    def _is_needed(self) -> bool:
        return self.is_busy() and not (self._is_paused or self._has_given_up or self._lacks_threads)

    def _work(self) -> None:
        pause, failures = 0.0, 0
        while self._is_needed():
            if self.lost:
                self._lose(self.lost)
                continue
            answered = self._backlog.first
            try:
                failure = self._attempt()
            except NoThreadError:
                self._lacks_threads = True
                continue
            except Exception as fault:  # noqa: BLE001 - the waiters raise it.
                self._lose(
                    fault if isinstance(fault, Error) else Error(f"sending failed: {fault!r}")
                )
                continue
            if failure is None or answered != self._backlog.first:
                pause, failures = 0.0, 0
            if failure is None or not self.is_busy():
                continue
            self._trouble, failures = failure.error, failures + 1
            for reports in self._waiters.copy():
                reports.put(failure.error)
            if failures >= self._attempts and self._backlog.has_only_releases():
                self._has_given_up = not self._waiters  # The leases will lapse.
            pause = self._back_off(max(pause, failure.retry_after), failure)

    def _back_off(self, pause: float, failure: Failure) -> float:
        """Gives the next pause. A new waiter starts them afresh, as a new call would."""
        if isinstance(failure.error, OverloadedError):
            time.sleep(spread(pause := max(pause, FIRST_PAUSE)))
        else:
            with contextlib.suppress(Empty):
                self._hurry.get(timeout=spread(pause or FIRST_PAUSE))
                return FIRST_PAUSE
        return min(2 * (pause or FIRST_PAUSE), LONGEST_PAUSE)

    def _attempt(self) -> Failure | None:
        """Runs one stream. Gives its failure if that may pass, and raises it if the sequence is lost."""
        backlog, token = self._backlog, self._transport.token()
        stream = self._stream = Stream(
            self._wake, self._next_message, self._answer, backlog.is_empty
        )
        try:
            failure = None if self._is_paused else stream.run(self._transport, self.replica)
            crowded = backlog.sent > 1 or stream.has_answered
            reason = failure and failure.error.reason
            unknown = reason == "NO_SUCH_SEQUENCE"
            may_have_run = not unknown and (failure is None or failure.may_have_run)
            backlog.rewind(may_have_run, slowly=bool(failure and backlog.sent and not unknown))
            self.fresh_until = self.fresh_until if failure is None else 0.0
            if failure is None or failure.may_pass:
                return failure
            if unknown and not backlog.may_have_run():
                return self._reopen()
        finally:
            self._stream = None
        if reason == "LIMIT_EXCEEDED" and crowded:  # The next message acknowledges the responses.
            return None
        if reason == "TOKEN_REFUSED":  # The work waits for a token that works.
            return None if token != self._transport.token() else failure
        raise restarted(self.replica, self.instance) if reason == "OTHER_SERVER" else failure.error

    def _reopen(self) -> Failure | None:
        """The server forgot the sequence while it was idle, so nothing is in doubt."""
        try:
            opened = open_sequence(self._transport, self.replica, Scope.internal(None), attempts=1)
        except Error as error:
            if not (failure := Failure(error.with_traceback(None))).may_pass:
                raise
            return failure
        if instance_of(opened.sequence) != self.instance:
            raise restarted(self.replica, self.instance)
        self._backlog.move_to(opened.sequence)
        return None

    def _next_message(self) -> bytes | None:
        self._room.note_pickup()
        self._keeper.dispatch()  # The requests may need the room.
        if copies_keepers:
            for keeper in copies_keepers.copy():
                keeper.dispatch()
        if message := self._backlog.next_message():
            self._meter.add_call(len(message))
            if self._backlog.has_ready():
                self._wake.put(None)
        elif self._waiters:
            self._notify()
        if taken := self._taken:
            self._taken = None
            taken.put(None)
        return message

    def _answer(self, data: bytes) -> None:
        answer = messages.parse(messages.SubmitResponse, data)
        responses = answer.responses[:]
        self._meter.add_answer(len(data), sum([response.compiles for response in responses]))
        self._trouble, self.fresh_until = None, time.monotonic() + IDLE_SECONDS
        backlog = self._backlog
        backlog.answer(responses, answer.room)
        self._notify()
        if backlog.has_ready():
            self._wake.put(None)
        if backlog.sent and backlog.has_withdrawn_at_head():
            background.spawn(self._withdraw)

    def _notify(self) -> None:
        for reports, is_done in self._waiters.copy().items():
            if is_done():
                self._waiters.pop(reports, None)
                reports.put(None)

    def _withdraw(self) -> None:
        """The next stream sends a blank in its place. Cancelling stops whatever the server is running,
        so it waits until the messages before have been answered."""
        time.sleep(_WITHDRAW_GRACE_SECONDS)
        if (stream := self._stream) and self._backlog.has_withdrawn_at_head():
            stream.cancel()

    def _lose(self, error: Error) -> None:
        self.lost = self.lost or copy.copy(error)
        self._keeper.take_back(self._backlog.fail(self.lost))
        self._notify()
