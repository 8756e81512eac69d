"""The bytes of a request.

A loop sends the same program over the same views at every step, and building them as protobuf objects
would cost more than all else that the client does. A message is the concatenation of its fields, so
each field is encoded once, up to the handle or the number that it ends with.
"""

import functools
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .. import _dtypes as dtypes
from .._dtypes import Array, DType, Shape
from .._errors import InvalidArgumentError
from .._layout import Layout
from .._memo import Memo
from . import messages
from .messages import field_start
from .settings import milliseconds
from .tensor import Resident, Tensor


class Keep(NamedTuple):
    """Makes a result a new resident tensor, which the server names."""

    dtype: DType | None = None


Operand: TypeAlias = Array | Resident | bool | int | float
# None is a new local array. A `Tensor` is the name for a new one. Outside a sequence, a resident view
# must not be among the operands.
Destination: TypeAlias = Array | Resident | Tensor | Keep | None

# Field numbers, by message.
_REQUEST_INPUTS, _REQUEST_OUTPUTS, _REQUEST_RELEASE = 2, 3, 7
_INPUT_NUMBER, _INPUT_RESIDENT = 3, 4
_OPTIONS_KEEP, _OPTIONS_INTO = 2, 3
_VIEW_HANDLE, _VIEW_LAYOUT, _KEEP_HANDLE = 1, 2, 3
_LAYOUT_SHAPE = 1
_NUMBER_REAL_TAG, _LAYOUT_OFFSET_TAG = b"\x11", b"\x18"

_pack_real = struct.Struct("<d").pack


# The fields that Evaluate and Describe share, the payloads, and all the tensors that it names.
Encoded: TypeAlias = tuple[bytes, list[Array], Collection[Tensor]]


def pack(array: Array) -> tuple[Array, Layout | None]:
    """The distinct elements in the order that they lie in, and how to view them as the array."""
    if array.flags.c_contiguous:
        return array, None
    distinct = array[tuple(slice(None if step else 1) for step in array.strides)]
    order = sorted(range(array.ndim), key=lambda d: -abs(array.strides[d]))
    return distinct.transpose(order), Layout.lying_in(order, distinct.shape).broadcast(array.shape)


def encode_request(
    program: str, inputs: Mapping[str, Operand], destinations: Sequence[Destination], lease: float
) -> Encoded:
    """`lease` is for the tensors that it makes."""
    parts = [program_field(program)]
    payloads: list[Array] = []
    tensors: dict[Tensor, None] = {}
    for name, value in inputs.items():
        if isinstance(value, Resident):
            parts.append(_resident(name, value))
            tensors[value[0]] = None
        elif isinstance(value, (float, int)):
            parts.append(number_input(name, value))
        else:
            parts.append(_array_input(name, value, payloads))
    for destination in destinations:
        if isinstance(destination, Resident):
            parts.append(_resident(None, destination))
            tensors[destination[0]] = None
        elif isinstance(destination, Tensor):
            handle = destination.handle.encode()
            parts += _keep(destination.dtype, lease, len(handle)), handle
            tensors[destination] = None
        elif isinstance(destination, Keep):
            parts.append(_keep(destination.dtype, lease, 0))
        else:
            parts.append(_returned(None if destination is None else destination.dtype))
    return b"".join(parts), payloads, tensors


def encode_releases(handles: Iterable[str]) -> bytes:
    return b"".join([_nest(_REQUEST_RELEASE, handle.encode()) for handle in handles])


def _nest(number: int, start: bytes, rest: int = 0) -> bytes:
    """A field that holds `start`, and then `rest` more bytes that are still to come."""
    return field_start(number, len(start) + rest) + start


@functools.lru_cache(maxsize=256)
def program_field(text: str) -> bytes:
    return messages.encode(messages.EvaluateRequest(program=text))


@functools.lru_cache(maxsize=1024)
def _name(name: str) -> bytes:
    return messages.encode(messages.Input(name=name))


def number_input(name: str, value: float) -> bytes:
    if isinstance(value, float):
        return _real_input[name] + _pack_real(value)
    return _integer_input(name, value)


def view(name: str | None, handle: str, shape: Shape, strides: Shape, offset: int) -> bytes:
    """An input, or with no name a destination. Its extents and its offset come last, as a loop
    changes those most."""
    end = _extents[shape] + _varints[offset]
    return _before_extents[name, handle, strides, len(end)] + end


def _resident(name: str | None, resident: Resident) -> bytes:
    tensor, layout = resident
    if layout.shape != tensor.shape or not resident.is_whole:
        return view(name, tensor.handle, *layout)
    handle = _handle(tensor.handle)
    return _view_start(name, len(handle)) + handle


_varints = Memo(messages.varint)


@functools.lru_cache(maxsize=1024)
def _handle(handle: str) -> bytes:
    return _nest(_VIEW_HANDLE, handle.encode())


@Memo
def _extents(shape: Shape) -> bytes:
    """With the tag of the offset after them."""
    return _nest(_LAYOUT_SHAPE, b"".join(map(_varints.__getitem__, shape))) + _LAYOUT_OFFSET_TAG


@Memo
def _before_extents(key: tuple[str | None, str, Shape, int]) -> bytes:
    name, handle, strides, rest = key
    start = _handle(handle) + _nest(_VIEW_LAYOUT, _strides(strides), rest)
    return _view_start(name, len(start) + rest) + start


@functools.lru_cache(maxsize=1024)
def _strides(strides: Shape) -> bytes:
    return messages.encode(messages.ResidentView(layout={"strides": strides}).layout)


@functools.lru_cache(maxsize=4096)
def _view_start(name: str | None, view_bytes: int) -> bytes:
    if name is None:
        return _nest(_REQUEST_OUTPUTS, field_start(_OPTIONS_INTO, view_bytes), view_bytes)
    entry = _name(name) + field_start(_INPUT_RESIDENT, view_bytes)
    return _nest(_REQUEST_INPUTS, entry, view_bytes)


@Memo
def _real_input(name: str) -> bytes:
    return _nest(_REQUEST_INPUTS, _name(name) + _nest(_INPUT_NUMBER, _NUMBER_REAL_TAG, 8), 8)


@functools.lru_cache(maxsize=1024, typed=True)
def _integer_input(name: str, value: int) -> bytes:
    entry = messages.Input(name=name)
    if isinstance(value, bool):
        entry.number.boolean = value
    elif not -(1 << 63) <= value < 1 << 64:
        raise InvalidArgumentError(f"input {name!r} does not fit in int64 or uint64; pass a float")
    elif value < 1 << 63:
        entry.number.integer = value
    else:
        entry.number.unsigned_integer = value
    return _nest(_REQUEST_INPUTS, messages.encode(entry))


def _array_input(name: str, array: Array, payloads: list[Array]) -> bytes:
    packed, layout = pack(np.asarray(array))
    entry = messages.Input(name=name)
    entry.tensor.dtype = dtypes.code_of(array.dtype)
    entry.tensor.shape.extend(array.shape)
    entry.tensor.strides.extend(layout.strides if layout else ())
    entry.tensor.payload = len(payloads)
    payloads.append(packed)
    return _nest(_REQUEST_INPUTS, messages.encode(entry))


def _cast(dtype: DType | None) -> bytes:
    return b"" if dtype is None else messages.encode(messages.Options(dtype=dtypes.code_of(dtype)))


# These caches are typed because NumPy holds that float64 equals None.
@functools.lru_cache(maxsize=256, typed=True)
def _keep(dtype: DType | None, lease: float, handle_bytes: int) -> bytes:
    keep = messages.encode(messages.KeepOptions(ttl_millis=milliseconds(lease), held=True))
    keep += field_start(_KEEP_HANDLE, handle_bytes)
    options = _cast(dtype) + _nest(_OPTIONS_KEEP, keep, handle_bytes)
    return _nest(_REQUEST_OUTPUTS, options, handle_bytes)


@functools.lru_cache(maxsize=256, typed=True)
def _returned(dtype: DType | None) -> bytes:
    return _nest(_REQUEST_OUTPUTS, _cast(dtype))
