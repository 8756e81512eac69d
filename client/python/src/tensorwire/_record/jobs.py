"""One request, and what becomes of its nodes."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from weakref import ref

import numpy as np

from .._dtypes import Array
from .._errors import Error, ResourceExhaustedError
from .._layout import Layout
from .._rpc.request import Destination, Operand, Request
from .._rpc.scope import Scope
from .._rpc.session import Resident, Tensor
from .._rpc.transfer import put
from .._site import Site
from . import nodes
from .failures import Effect, Outcome
from .nodes import Node
from .programs import Program

lock = nodes.lock

# A stored value of up to this size is also sent back, and the client's copy takes the place of the
# tensor once that is no longer among the latest. So a list of a million means takes few tensors.
TINY_BYTES = 4 << 10
_MOST_ECHOED_TENSORS = 256
_echoed: deque[ref[Node]] = deque()


class Write(NamedTuple):
    value: Node
    base: Node  # A resident one.
    layout: Layout


class Job:
    """Stores `keep` in new tensors, sends `fetch` back, and makes a `write`.
    With `echo`, the tiny ones of `keep` come back too.

    With the lock held, make it and `submit` it. Then `commit` it: at once, or after `wait` if a
    failure is to leave its nodes lazy.
    """

    def __init__(
        self,
        scope: Scope,
        *,
        keep: Sequence[Node] = (),
        fetch: Sequence[Node] = (),
        write: Write | None = None,
        site: Site | None = None,
        echo: bool = False,
    ) -> None:
        first = write.base if write else (fetch or keep)[0]
        assert first.session
        session = first.session
        self._scope, self._write, self._fetch = scope, write, fetch
        self._echoed: dict[Node, int] = {}
        if echo and keep:
            self._echoed = _tiny_ones(keep, session.sequence(first.instance, scope).most_bytes)
        program = Program([*fetch, *keep, *([write.value] if write else ()), *self._echoed])
        inputs = program.inputs
        tensors = [x.value.tensor for x in program.sources if type(x.value) is Resident]
        instance = tensors[0].instance if tensors and not write else first.instance
        self.sequence = sequence = session.sequence(instance, scope)
        self.borrows = False  # Another client's tensor, which that client may change.
        self._spans_servers = False
        for tensor in tensors:
            if tensor.instance != instance:
                self._spans_servers = True
            if tensor.session is not session:
                self.borrows |= not tensor.is_shared
                tensor.session.require([tensor], scope, is_drained=tensor.is_shared)
        if program.has_arrays:
            self._make_room(inputs, first)

        destinations: list[Destination] = [None] * len(fetch)
        self._kept: dict[Node, Tensor] = {}
        for node in keep:
            tensor = self._kept[node] = sequence.new_tensor(node.dtype, node.shape)
            destinations.append(tensor)
        if write:
            destinations.append(Resident(write.base.value.tensor, write.layout))
        destinations += [None] * len(self._echoed)
        self._request = Request(program.text, inputs, destinations)

        self.effect = Effect(
            session, program.sources, program.sites, site, write.base if write else None
        )
        self._work = sequence.prepare(self._request, self.effect)

    def check_servers(self) -> None:
        """Says why, if its tensors are on several. The server could only call one of them missing."""
        if self._spans_servers:
            self._request.owner(self._scope)

    def submit(self) -> None:
        self.sequence.submit(self._work)

    def commit(self) -> None:
        made = self.effect.made
        for node, tensor in self._kept.items():
            if not node.is_resident:  # Another thread may have stored it during a wait.
                node.outcome = made
                node.become(Resident(tensor, Layout.row_major(node.shape)))
                node.is_fallible = made.is_doubtful
                if node in self._echoed:
                    node.echo = self._work, len(self._fetch) + self._echoed[node]
                    _echoed.append(ref(node))
        if self._write:
            self._write.base.outcome = self.effect.written
        if self._fetch and not made.lost:
            remember(self._fetch, self._work.arrays, made)
        if len(_echoed) > _MOST_ECHOED_TENSORS:
            evict(_MOST_ECHOED_TENSORS)

    def send(self, then: Callable[[], object] = lambda: None) -> None:
        """Submits and commits. An interrupt cannot part the two from each other, or from `then`."""
        self.sequence.admit(self._work, self._scope, must_run_now=self.borrows)
        self._work.is_relied_on = True
        try:
            self._send(then)
        except BaseException:
            self._send(then)
            raise
        if self.borrows:  # The other client's later writes and releases must not overtake it.
            try:
                self.sequence.drain(self._scope)
            finally:
                for tensor in self._work.borrowed:  # None, once it is answered.
                    tensor.share()

    def send_and_confirm(self) -> None:
        """Waits, and raises a lack of room before any node has come to rely on the request."""
        self.submit()
        self.wait()
        if isinstance(self.error, ResourceExhaustedError):
            raise copy.copy(self.error)
        self.commit()

    def wait(self) -> list[Array]:
        """Gives what was fetched, unless `effect.made` says that it is lost."""
        try:
            return self.sequence.wait(self._work, self._scope, abandon=True)[: len(self._fetch)]
        except Error:
            if self.effect.made.lost and self._work.error:
                return []
            raise

    @property
    def error(self) -> Error | None:
        return self._work.error

    def _send(self, then: Callable[[], object]) -> None:
        self.submit()
        self.commit()
        then()

    def _make_room(self, inputs: dict[str, Operand], near: Node) -> None:
        """Local arrays that do not fit in the request go ahead of it."""
        room = self.sequence.most_bytes
        for name, value in inputs.items():
            if type(value) is np.ndarray:
                if value.nbytes <= room:
                    room -= value.nbytes
                else:
                    inputs[name] = self._upload(value, near)

    def _upload(self, array: Array, near: Node) -> Resident:
        sequence = self.sequence
        if array.nbytes > sequence.most_bytes:
            assert near.session
            return put(near.session, array, self._scope, sequence.instance)
        tensor: Tensor = sequence.new_tensor(array.dtype, array.shape)
        work = sequence.prepare(Request("x", {"x": array}, [tensor]))
        work.is_relied_on = True
        sequence.submit(work)
        return Resident(tensor, Layout.row_major(array.shape))


def await_tensors(values: Iterable[Node], scope: Scope) -> None:
    """Waits until the resident ones can be used outside their sequences."""
    tensors = [value.tensor for node in values if type(value := node.value) is Resident]
    for session in {tensor.session for tensor in tensors}:
        session.require(tensors, scope)


def by_size(values: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Those to keep on the server and those to keep in the client, if the request is waited for."""
    large: list[Node] = []
    tiny: list[Node] = []
    for node in values:
        (large if node.nbytes > TINY_BYTES else tiny).append(node)
    return large, tiny


def remember(values: Sequence[Node], arrays: Sequence[Array], outcome: Outcome | None) -> None:
    """A tiny value that has been read needs neither its graph nor another call."""
    for node, array in zip(values, arrays, strict=False):
        if node.op and array.nbytes <= TINY_BYTES:
            node.outcome = outcome
            node.become(array.copy())


def _tiny_ones(values: Sequence[Node], room: int) -> dict[Node, int]:
    """As many as fit in one response, with their places in it."""
    places: dict[Node, int] = {}
    for node in values:
        if (size := node.nbytes) <= min(TINY_BYTES, room):
            places[node] = len(places)
            room -= size
    return places


def echo_of(node: Node) -> Array | None:
    """The client's copy of a stored value, if it has arrived."""
    if (echo := node.echo) and echo[0].is_answered and node.outcome and not node.outcome.lost:
        return echo[0].arrays[echo[1]]
    return None


def evict(spared: int) -> None:
    """Gives up the tensors of the oldest echoed values."""
    while len(_echoed) > spared:
        if (node := _echoed[0]()) and node.echo:
            if not node.echo[0].is_answered:
                return
            if (array := echo_of(node)) is not None:
                node.become(array.copy())  # The original keeps its whole response alive.
        _echoed.popleft()
