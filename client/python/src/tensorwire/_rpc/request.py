"""One Evaluate message: its operands, its destinations and its results."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from .. import _dtypes as dtypes
from .._dtypes import Array, DType, Shape
from .._errors import Error, InvalidArgumentError
from .._layout import broadcasts
from . import messages
from .encoding import Destination, Encoded, Keep, Operand, encode_request
from .replicas import Replica
from .scope import Scope
from .tensor import Resident

if TYPE_CHECKING:
    from .session import Session

__all__ = ["Destination", "Keep", "Operand"]

Result: TypeAlias = Array | Resident

# An answer that names new tensors is worth this wait after an interrupt, to learn what to release.
_KEEP_GRACE_SECONDS = 2.0


class Request(NamedTuple):
    program: str
    inputs: Mapping[str, Operand]
    destinations: Sequence[Destination] = ()  # One for each result, or none.

    def arrays(self) -> dict[str, Array]:
        return {name: x for name, x in self.inputs.items() if isinstance(x, np.ndarray)}

    def owner(self, scope: Scope, beside: str = "") -> str:
        """The instance id of the server that has its resident tensors, if there are any."""
        views = (*self.inputs.values(), *self.destinations)
        owners = {x.tensor.instance: x.tensor.session for x in views if isinstance(x, Resident)}
        if len(owners) > 1:
            for instance, session in owners.items():
                session.transport.check_not_restarted(instance, scope)
            raise InvalidArgumentError(
                f"this call has tensors on different servers (instances "
                f"{' and '.join(sorted(owners))}), and must run on one; bring them together with "
                "client.put(x.numpy(), beside=y)"
            )
        return next(iter(owners), beside)

    def encode(self, session: Session) -> Encoded:
        return encode_request(*self, session.settings.lease)

    @property
    def keeps(self) -> bool:
        return any(isinstance(each, Keep) for each in self.destinations)


def check_out(out: object) -> Array:
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise InvalidArgumentError(f"out must be an array, not {type(out).__name__}")
    dtypes.checked(out.dtype)
    if not out.flags.writeable:
        raise InvalidArgumentError("out is read-only")
    covered = out.itemsize
    for step, extent in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
        if extent > 1 and step < covered and out.size:
            raise InvalidArgumentError(f"out overlaps itself: its strides are {out.strides}")
        covered += step * (extent - 1)
    return out


def check_fit(shape: Shape, destination: Destination) -> None:
    if isinstance(destination, np.ndarray) and not broadcasts(shape, destination.shape):
        raise InvalidArgumentError(
            f"a result of shape {shape} does not broadcast to out, of shape {destination.shape}"
        )


class Description(NamedTuple):
    results: list[tuple[DType, Shape]]
    chunkable: bool
    max_message_bytes: int

    def bytes_of(self, index: int) -> int:
        dtype, shape = self.results[index]
        return dtype.itemsize * math.prod(shape)


def _call_describe(session: Session, request: Request, scope: Scope, explain: bool) -> Any:
    data = request.encode(session)[0] + messages.encode(messages.DescribeRequest(explain=explain))
    owner = request.owner(scope)
    to = session.transport.owner(owner, scope) if owner else None
    data, _ = session.transport.call("Describe", data, scope, to)
    return messages.decode(messages.DescribeResponse, data)[0]


def describe(session: Session, request: Request, scope: Scope) -> Description:
    response = _call_describe(session, request, scope, explain=False)
    results = [(dtypes.from_code(each.dtype), tuple(each.shape)) for each in response.outputs]
    return Description(results, response.chunkable, response.max_message_bytes)


def explain(session: Session, request: Request, scope: Scope) -> str:
    plan: str = _call_describe(session, request, scope, explain=True).plan
    if not plan:
        raise Error("the server is too old to explain a program; upgrade it")
    return plan


@functools.lru_cache(maxsize=16)
def _response_limit(most_bytes: int) -> bytes:
    return messages.encode(messages.EvaluateRequest(max_response_bytes=most_bytes))


def exchange(
    session: Session,
    request: Request,
    scope: Scope,
    to: Replica | None,
    bulk: bool,
    max_response_bytes: int = 0,
) -> list[Result]:
    """Sends the request as one message. No local destination is written unless all fit."""
    fields, sent, _ = request.encode(session)
    fields += _response_limit(max_response_bytes)
    session.transport.meter.add_request()
    scope.grace = _KEEP_GRACE_SECONDS * request.keeps
    data = messages.with_payloads(fields, sent)
    data, replica = session.call_for_memory("Evaluate", data, scope, to, bulk)
    scope.grace = 0.0
    response, payloads = messages.decode(messages.EvaluateResponse, data)
    if response.compiles:
        session.transport.meter.add_answer(compiles=response.compiles)

    kept = [session.adopt(each, replica) for each in response.kept]
    scope.check()  # An interrupted caller has its arrays back.
    arrays = [
        messages.elements(payloads, each.payload, dtypes.from_code(each.dtype), tuple(each.shape))
        for each in response.outputs
    ]
    if not request.destinations:
        return [array.copy() for array in arrays]
    local = [each for each in request.destinations if not isinstance(each, (Keep, Resident))]
    keeps = sum(isinstance(each, Keep) for each in request.destinations)
    if (len(local), keeps) != (len(arrays), len(kept)):
        raise Error("the server sent other results than were asked for")
    for array, out in zip(arrays, local, strict=True):
        check_fit(array.shape, out)

    results: list[Result] = []
    for destination in request.destinations:
        if destination is None:
            results.append(arrays.pop(0).copy())
        elif isinstance(destination, Keep):
            results.append(kept.pop(0))
        elif isinstance(destination, np.ndarray):
            np.copyto(destination, arrays.pop(0))
            results.append(destination)
        else:
            assert isinstance(destination, Resident), "only a sequence takes a name"
            results.append(destination)
    return results
