"""Threads, in a program whose main thread can be interrupted between any two calls.

A KeyboardInterrupt can leave a `Condition`, an `Event` or a `Queue` locked for good, and so also
grpcio and `Thread.start`, which use them. The main thread therefore touches only what is written in C
(a `Lock` in a `with`, a `deque`, a `SimpleQueue`), and leaves all else to other threads.
"""

import _thread
import contextlib
import functools
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from .scope import Scope

T = TypeVar("T")

# A signal that another thread took, or `interrupt_main`, does not end a wait, so waits are this short.
POLL_SECONDS = 0.1
_STOP_SECONDS = 0.5
_IDLE_SECONDS = 60.0


def spawn(target: Callable[..., object], *arguments: object) -> None:
    """Starts a daemon thread. Some versions of Python start none while the program exits."""
    with contextlib.suppress(RuntimeError):
        _thread.start_new_thread(target, arguments)


class OnDemand:
    """A thread that runs only while there is something for it to do."""

    def __init__(self) -> None:
        self.claim: list[None] = []  # Has an item while its thread runs.
        self.alone = threading.Lock()  # Held during the work.

    def start(self, work: Callable[[], None], is_needed: Callable[[], object]) -> None:
        """Raises RuntimeError if no thread can start. An interrupt may start a second, which waits
        for the first."""
        if not self.claim:
            claim = [None]
            _thread.start_new_thread(self._run, (work, is_needed, claim))
            self.claim = claim

    def _run(
        self, work: Callable[[], None], is_needed: Callable[[], object], claim: list[None]
    ) -> None:
        try:
            with self.alone:
                work()
        finally:
            claim.clear()
        if is_needed():  # Since `work` last looked.
            with contextlib.suppress(RuntimeError):
                self.start(work, is_needed)


class _Outcome(NamedTuple):
    value: Any
    error: BaseException | None


_idle_workers: list[SimpleQueue[Any]] = []


def after_fork() -> None:
    _idle_workers.clear()


def shielded(work: Callable[[], T], scope: Scope) -> T:
    """Calls `work` where no interrupt can reach it. If the caller is interrupted, `scope` is stopped,
    and whatever `work` still returns is dropped. Progress is reported on the caller's thread."""
    if threading.get_ident() != threading.main_thread().ident or not (jobs := _find_worker()):
        return work()
    reports: SimpleQueue[Any] = SimpleQueue()
    running: list[None] = []  # Has an item while the worker is in `work`.
    show = scope.report
    report: Any = None
    try:
        scope.is_interruptible = True
        if show:
            scope.report = functools.partial(_relay, reports)
        jobs.put((work, running, reports))
        while not isinstance(report, _Outcome):
            if report and show:
                show(*report)
            try:
                report = reports.get(timeout=POLL_SECONDS)
            except Empty:
                report = None
    except BaseException:
        report = None
        _stop(scope, running)
        raise
    finally:
        scope.report = show
        del reports  # A traceback may live long, and a late result may hold a tensor.
    if report.error is None:
        return report.value  # type: ignore[no-any-return]
    try:
        raise report.error
    finally:
        del report  # A cycle through this frame would keep the caller's tensors.


def _relay(reports: SimpleQueue[Any], done: int, total: int) -> None:
    reports.put((done, total))


def _stop(scope: Scope, running: list[None]) -> None:
    """Waits only briefly for the worker, which may be in a call that cannot be cancelled."""
    scope.is_stopped = True
    spawn(scope.stop_after_grace)
    deadline = time.monotonic() + _STOP_SECONDS
    while running and time.monotonic() < deadline:
        time.sleep(0.001)


def _find_worker() -> SimpleQueue[Any] | None:
    """None if no thread can start."""
    try:
        return _idle_workers.pop()
    except IndexError:
        jobs: SimpleQueue[Any] = SimpleQueue()
    try:
        _thread.start_new_thread(_serve, (jobs,))
    except RuntimeError:
        return None
    return jobs


def _serve(jobs: SimpleQueue[Any]) -> None:
    while True:
        try:
            work, running, reports = jobs.get(timeout=_IDLE_SECONDS)
        except Empty:
            with contextlib.suppress(ValueError):  # It has just been chosen.
                _idle_workers.remove(jobs)
                return
            continue
        # Once the caller goes on, this thread must hold none of its tensors.
        running.append(None)
        outcome = [_attempt(work)]
        del work
        running.clear()
        _idle_workers.append(jobs)
        reports.put(outcome.pop())
        del reports


def _attempt(work: Callable[[], object]) -> _Outcome:
    try:
        return _Outcome(work(), None)
    except BaseException as error:  # noqa: BLE001 - the caller's thread raises it.
        return _Outcome(None, error)
