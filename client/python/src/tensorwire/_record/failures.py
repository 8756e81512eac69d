"""Who hears of a request that failed while nobody waited for it.

A value that was never made fails at each read. A write that failed has changed nothing, so it is
raised once for each array that depends on it, and the program may then go on as if it had caught
the error at that line.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol
from weakref import ref

from .._errors import Error, InvalidArgumentError, OutOfRangeError
from .._rpc.sequence import Owner, Work
from .._rpc.session import Session
from .._site import Site, describe
from . import drafts
from .nodes import Node, serial

_MOST_SKIPPED = 16  # A loop may fail at each step, and its first failures say the most.
_MOST_SITES = 10
_POSITION = re.compile(r"^(line \d+, )?column \d+: ")


class Reader(Protocol):
    @property
    def serial(self) -> int: ...


class Peek(NamedTuple):
    """A reader that shows a failure and does not raise it, so that nobody need have heard."""

    serial: int


class Origin(NamedTuple):
    """The user's lines that a request comes from."""

    statement: Site | None  # None if the user is waiting there, and so gets a traceback.
    indices: Sequence[Site]  # Those whose indices the server is to check.


class Failure:
    def __init__(self, error: Error, origin: Origin) -> None:
        self.origin, self._kind, self._reason = origin, type(error), error.reason
        self._message = _POSITION.sub("", str(error))  # The user has not seen the program.
        self._sites: Sequence[Site] = [origin.statement] if origin.statement else []
        if origin.indices and error.reason == "BAD_INDEX":
            self._kind, self._sites = OutOfRangeError, origin.indices
        self._raised_at: int | None = None
        self._told: set[int] = set()

    @property
    def was_raised(self) -> bool:
        return self._raised_at is not None

    def is_news_to(self, reader: Reader) -> bool:
        if self._raised_at is None:
            return True
        return reader.serial < self._raised_at and reader.serial not in self._told

    def tell(self, readers: Sequence[Reader] = ()) -> Error:
        """Gives the exception to raise."""
        if not any(isinstance(each, Peek) for each in readers):
            raised_at = self._raised_at = self._raised_at or serial()
            self._told.update(each.serial for each in readers if each.serial < raised_at)
        lines = list(dict.fromkeys(map(describe, self._sites)))
        if len(lines) > _MOST_SITES:
            lines[_MOST_SITES:] = [f"one of {len(lines) - _MOST_SITES} more lines"]
        message = f"{self._message} (at {' or '.join(lines)})" if lines else self._message
        return self._kind(message, reason=self._reason)


class Outcome:
    """What went wrong on the way to a value. It is final once its request is answered."""

    is_doubtful = False  # Whether the value may be lost through a user's mistake.
    lost: Failure | None = None  # Why the value was never made.
    skipped: tuple[Failure, ...] = ()  # Writes that it should have seen.

    def check(self, readers: Sequence[Reader]) -> None:
        if self.lost or self.skipped:
            drafts.realise()  # Their serials must say that they are older than the news.
        if self.lost:
            raise self.lost.tell(readers)
        for failure in self.skipped:
            if any(map(failure.is_news_to, readers)):
                raise failure.tell(readers)


_SOUND = Outcome()


class Effect(Owner):
    """Passes failures from what a request reads to what it makes and writes."""

    __slots__ = (
        "_before",
        "_follower",
        "_indices",
        "_read",
        "_session",
        "_statement",
        "_views",
        "made",
        "written",
    )

    def __init__(
        self,
        session: Session,
        sources: Iterable[Node],
        indices: Sequence[Site],
        statement: Site | None,
        target: Node | None,
    ) -> None:
        self._session, self._statement, self._indices = session, statement, indices
        self._read: list[Outcome] = []
        self.made = made = Outcome()
        self._follower: ref[object] | None = None
        self._views: tuple[Node, ...] = ()  # Such values of earlier requests, which it needs.
        if indices:
            made.is_doubtful = True
        for node in sources:
            if outcome := node.outcome:
                self._read.append(outcome)
                if node.op:
                    self._views += (node,)
                if outcome.is_doubtful:
                    made.is_doubtful = True
        self._before = (target and target.outcome) or _SOUND
        self.written = Outcome() if target else None
        if self.written and self._before.is_doubtful:
            self.written.is_doubtful = True

    @property
    def _origin(self) -> Origin:
        return Origin(self._statement, self._indices)

    def is_doomed(self) -> bool:
        for outcome in self._read:
            if outcome.lost:
                return True
        return self._before.lost is not None

    def follow(self, value: object) -> None:
        """Notes a node, or an array with a draft, that is read from where the request writes it."""
        self._follower = ref(value)

    def has_follower(self) -> bool:
        return self._follower is not None and self._follower() is not None

    def explain_delay(self, lack: Error) -> Error:
        where = Failure(lack, self._origin).tell()
        return type(lack)(
            f"the server has no room for a value that must be stored first: {where}",
            reason=lack.reason,
        )

    def on_answer(self, work: Work) -> None:
        """The outcomes that it read are final by now."""
        before, error = self._before, work.error
        cause = before.lost
        skipped: tuple[Failure, ...] = ()
        for outcome in self._read:
            cause = cause or outcome.lost
            skipped += outcome.skipped
        if not (cause or error or skipped or before.skipped):
            self.made.is_doubtful = False
            if self.written:
                self.written.is_doubtful = False
            return
        failure = cause or (self._failure(error) if error else None)
        self.made.lost, self.made.is_doubtful = failure, failure is not None
        self.made.skipped = _most_telling(skipped)
        if self.written:
            self.written.lost = failure if work.is_inherited else before.lost
            self.written.is_doubtful = self.written.lost is not None
            if failure:
                skipped += (failure,)
                _note_unread(self._session, failure)
            self.written.skipped = _most_telling([*before.skipped, *skipped])

    def _failure(self, error: Error) -> Failure:
        """A line that fails at each step of a loop is heard of once."""
        earlier = self._before.skipped
        same = (each for each in earlier if each.origin == self._origin and not each.was_raised)
        return next(same, None) or Failure(error, self._origin)


@contextlib.contextmanager
def naming(origin: Origin) -> Iterator[None]:
    """Adds the user's lines to the mistake in a request that is not in a sequence."""
    try:
        yield
    except InvalidArgumentError as error:
        raise Failure(error, origin).tell() from None


def _most_telling(failures: Iterable[Failure]) -> tuple[Failure, ...]:
    return tuple(sorted(dict.fromkeys(failures), key=lambda each: each.was_raised)[:_MOST_SKIPPED])


_unread: dict[Session, list[Failure]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unread.clear)  # They are the parent's to hear of.


def _note_unread(session: Session, failure: Failure) -> None:
    if session not in _unread:
        session.on_close(functools.partial(_report, session))
    waiting = [each for each in _unread.get(session, ()) if not each.was_raised]
    _unread[session] = list(dict.fromkeys([*waiting, failure]))[:_MOST_SKIPPED]


def raise_unread(session: Session) -> None:
    """Raises the first failed write that no read has raised."""
    for failure in _unread.get(session, ()):
        if not failure.was_raised:
            drafts.realise()
            raise failure.tell()


def _report(session: Session, at_exit: bool) -> None:
    failures = [each for each in _unread.pop(session, ()) if not each.was_raised]
    if failures and not at_exit:
        raise failures[0].tell()
    for failure in failures:
        print(f"tensorwire: a write failed, and nothing read it: {failure.tell()}", file=sys.stderr)
