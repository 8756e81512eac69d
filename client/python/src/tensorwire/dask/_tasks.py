"""Running one of Dask's tasks on a worker's replica."""

import contextlib
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from .._array import RemoteArray
from .._errors import NotFoundError, OverloadedError, ResourceExhaustedError
from .._rpc.room import charge_for
from .._rpc.transport import FIRST_PAUSE, LONGEST_PAUSE, spread
from ._chunks import arrays_in
from ._home import Home
from ._spilling import Spiller

_LACKS_OF_ROOM = ("OUT_OF_MEMORY", "QUOTA_EXCEEDED", "TOO_MANY_TENSORS")
_GRACE_SECONDS = 10.0

# Tasks that lack room try again one at a time, so that they do not take it from each other.
_retrying = threading.Lock()


class StoredTask:
    """Takes the place of a task in a worker. It ends only when its result is stored."""

    is_coro = False

    def __init__(self, task: Any, home: Home, spiller: Spiller) -> None:
        self.task, self._home, self._spiller = task, home, spiller

    def __repr__(self) -> str:
        return repr(self.task)

    def __call__(self, inputs: dict[Any, Any]) -> Any:
        chunks = list(arrays_in(inputs))
        try:
            return self._run_with_room(inputs, chunks)
        except Exception as error:
            self._home.check(chunks if isinstance(error, NotFoundError) else ())
            # Dask leaves the error in a cycle with these, and an idle worker collects no garbage.
            inputs.clear()
            chunks.clear()
            _clear_frames(error)
            raise

    def _run_with_room(self, inputs: Mapping[Any, Any], chunks: Sequence[RemoteArray]) -> Any:
        """The tensors of a dead worker keep their room for as long as a lease, so it waits that long."""
        patience = self._home.client._session.settings.lease + _GRACE_SECONDS
        pause, deadline, is_hopeless = 0.0, time.monotonic() + patience, False
        while True:
            try:
                with _retrying if pause else contextlib.nullcontext():
                    if pause:
                        self._spiller.make_room()
                        is_hopeless = time.monotonic() > deadline or self._is_alone(chunks)
                    return self._run(inputs, chunks)
            except ResourceExhaustedError as error:
                if not (isinstance(error, OverloadedError) or error.reason in _LACKS_OF_ROOM):
                    raise
                if is_hopeless:
                    raise type(error)(
                        f"a task does not fit on {self._home.replica}, though its worker has "
                        f"spilled all that it can; use smaller chunks or fewer threads: {error}",
                        reason=error.reason,
                    ) from None
            time.sleep(spread(pause))
            pause = min(2 * pause or FIRST_PAUSE, LONGEST_PAUSE)

    def _run(self, inputs: Mapping[Any, Any], chunks: Sequence[RemoteArray]) -> Any:
        self._home.bring(chunks)
        versions = _versions(chunks)
        try:
            result = self.task(inputs)
            self._home.store(list(arrays_in(result)))
        except ResourceExhaustedError as error:
            if _versions(chunks) == versions:
                raise
            raise ResourceExhaustedError(
                "a task cannot run again, since it has written to its input; write to a copy: "
                f"{error}"
            ) from None
        return result

    def _is_alone(self, chunks: Sequence[RemoteArray]) -> bool:
        """Whether the replica holds nothing but these, so that waiting would free no memory."""
        session = self._home.client._session
        session.keeper.release(session.scope())
        usage = self._home.usage()
        stored = {x._view.storage.node for x in chunks}
        own = sum(charge_for(node.nbytes) for node in stored if node.is_resident)
        padding = usage.reclaimable_tensors * charge_for(0)
        return bool(usage.memory_bytes <= own + usage.reclaimable_bytes + padding)


def _versions(chunks: Sequence[RemoteArray]) -> list[int]:
    return [chunk._view.storage.version for chunk in chunks]


def _clear_frames(error: BaseException | None) -> None:
    """Drops the local variables that the error and its causes keep."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
