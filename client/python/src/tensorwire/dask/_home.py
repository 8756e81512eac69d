"""A worker's replica, and how chunks get on it and off it.

A chunk leaves a worker by value, whether for another worker, the disk or the user, so each tensor has
one owner and ends with its chunk. One that arrives stays in the worker's memory until a task needs it.
So Dask's comms never wait for room on a replica.

The methods that move an array do so in place: it keeps its value, and gets another view.
"""

import contextlib
import copyreg
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .._array import RemoteArray, array_for
from .._client import Client, compute, persist
from .._dtypes import Array
from .._errors import Error, NotFoundError, UnavailableError
from .._record import jobs, pickles, placement
from .._record.views import new_view
from .._rpc.evaluate import get
from .._rpc.replicas import Replica
from ._chunks import as_numpy, holding

logger = logging.getLogger("distributed.worker.tensorwire")

_MOST_BYTES_IN_A_REQUEST = 512 << 10

_current: "Home | None" = None


def restart(why: str) -> NoReturn:
    """Ends the worker's process at once. Dask recomputes what a dead worker had, and a nanny starts
    another. An orderly close would first pass the failure on, as that of a task or a transfer."""
    logger.critical("This worker ends, so that Dask recomputes its chunks: %s", why)
    os._exit(1)


def is_taken() -> bool:
    """Whether a worker of this process has a home."""
    return _current is not None


class Home:
    def __init__(self, client: Client, replica: Replica, info: Any) -> None:
        """`client` is the worker's own, and `info` is what the replica has said of itself."""
        self.client, self.replica, self._instance = client, replica, info.instance_id
        self.memory_bytes: int = info.limits.caller_memory_bytes or info.limits.memory_bytes
        self._session = client._session
        self._visitors: deque[weakref.ref[RemoteArray]] = deque()
        self._visitors_lock = threading.Lock()
        self._is_closed = False

    def enter(self) -> None:
        """From now on, this process's new arrays go to the replica, and its pickles hold values."""
        global _current
        _current = self
        self._session.transport.replicas.keep_to(self.replica)
        placement.prefer(self._session)
        copyreg.pickle(RemoteArray, self._depart)
        pickles.on_load.append(self._note_visitor)

    def leave(self) -> None:
        global _current
        _current = None
        del copyreg.dispatch_table[RemoteArray]
        pickles.on_load.remove(self._note_visitor)

    def close(self) -> None:
        """Releases the tensors, for a worker that is closing."""
        self._is_closed = True
        self.client.close()

    # Around a task.

    def bring(self, arrays: Sequence[RemoteArray]) -> None:
        """Puts a task's inputs on the replica. Tiny ones travel in the requests that use them."""
        self._fetch_visitors()
        for array in arrays:
            self._adopt(array)
        if small := self._upload_large(arrays):
            persist(*small)

    def store(self, arrays: Sequence[RemoteArray]) -> None:
        """Computes a task's results, so that they keep nothing else alive and cannot fail later."""
        large, tiny = [], []
        for array in arrays:
            self._adopt(array)
            if not (size := array.nbytes):
                array._view = holding(as_numpy(array), self._session, False)
            elif size <= jobs.TINY_BYTES:
                tiny.append(array)
            else:
                if size < array._view.storage.node.nbytes:  # It is part of a larger one.
                    array._view = array.copy()._view
                large.append(array)
        if large:
            self._upload_large(large)
            persist(*large)
        if tiny:
            for array, values in zip(tiny, compute(*tiny), strict=True):
                array._view = holding(values, self._session, array._view.is_scalar)

    def _upload_large(self, arrays: Sequence[RemoteArray]) -> list[RemoteArray]:
        """Of those whose values are in this process. Gives the smaller ones, but for the tiny: one
        request can store them all, where an upload takes three calls for each."""
        small = []
        for array in arrays:
            if (values := _local_values(array)) is not None:
                if values.nbytes > _MOST_BYTES_IN_A_REQUEST:
                    array._view = self.client.put(values)._view
                elif values.nbytes > jobs.TINY_BYTES:
                    small.append(array)
        return small

    # Faults.

    def usage(self) -> Any:
        """Ends the worker if the server has gone, or another has taken its place."""
        try:
            info, _ = self._session.transport.info(self._session.scope(), self.replica)
        except UnavailableError as error:
            restart(str(error))
        if info.instance_id != self._instance:
            restart(f"the server at {self.replica} has restarted")
        return info.usage

    def check(self, chunks: Sequence[RemoteArray] = ()) -> None:
        """Ends the worker if the server or any of these chunks has gone."""
        with contextlib.suppress(Error):  # A server that refuses a call is still there.
            self.usage()
            for chunk in chunks:
                if chunk._view.storage.node.is_resident and chunk.size:
                    self._download(chunk[(slice(1),) * chunk.ndim])

    def _download(self, chunk: RemoteArray) -> Array:
        try:
            return _values_of(chunk)
        except Error as error:
            is_gone = self._is_closed or isinstance(error, (UnavailableError, NotFoundError))
            if is_gone and chunk._view.session is self._session:
                restart(str(error))
            raise

    # Between processes.

    def _depart(self, chunk: RemoteArray) -> tuple[Any, ...]:
        values = _local_values(chunk)
        return _arrive, (self._download(chunk) if values is None else values, chunk._view.is_scalar)

    def _note_visitor(self, array: RemoteArray) -> None:
        """For an array that the user has put in a graph, which comes as handles. This runs on the
        worker's event loop, so a download is left to the next task."""
        if array._view.storage.node.instance:
            self._visitors.append(weakref.ref(array))
        else:
            self._adopt(array)

    def _fetch_visitors(self) -> None:
        with self._visitors_lock:
            while self._visitors:
                if (array := self._visitors.popleft()()) is not None:
                    with contextlib.suppress(Error):  # The task that uses it will say why.
                        self._adopt(array)

    def _adopt(self, array: RemoteArray) -> None:
        """Makes an array of any client one of this worker's."""
        view, own = array._view, self._session
        if view.storage.node.session is own or placement.settle([view.storage.node], own) is own:
            return
        if view.node.instance:
            array._view = holding(array.numpy(), own, view.is_scalar)
        else:  # A formula with no tensors can run anywhere.
            formula = pickles.unflatten(pickles.flatten(view), own)
            array._view = new_view(formula, None, view.is_scalar)


def _local_values(array: RemoteArray) -> Array | None:
    values = array._view.node.value
    return values if type(values) is np.ndarray else None


def _values_of(chunk: RemoteArray) -> Array:
    """A stored chunk comes as its tensor's bytes. Unlike a program, that works on a full replica."""
    view = chunk._view
    node, (shape, strides, offset) = view.storage.node, view.layout
    if not node.is_resident or node.size > chunk.size or view.picks or view.part:
        return chunk.numpy()
    scope, size = view.session.scope(), chunk.itemsize
    jobs.await_tensors([node], scope)
    if node.outcome:
        node.outcome.check([view.storage])
    raw = get(view.session, node.value, None, scope).reshape(-1).view(np.uint8)
    return np.ndarray(shape, chunk.dtype, raw, offset * size, [step * size for step in strides])


def _arrive(values: Array, is_scalar: bool) -> Any:
    """A chunk is a remote array in a worker, and NumPy's anywhere else."""
    if _current is None:
        return values[()] if is_scalar else values
    return array_for(holding(values, _current._session, is_scalar))
