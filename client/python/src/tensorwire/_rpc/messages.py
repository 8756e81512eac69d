"""The service's messages, and their `payloads` field, which bypasses the protobuf library.

The classes come from a private descriptor pool. So they work with any protobuf runtime, and cannot
clash with stubs that were generated from the same files. scripts/python-descriptors writes
descriptors.binpb.
"""

import ctypes
import functools
import struct
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from .._errors import Error

_pool: Any = descriptor_pool.DescriptorPool()
_files = resources.files(__package__).joinpath("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_files).file:
    _pool.AddSerializedFile(_file.SerializeToString())


def _message(name: str) -> Any:
    descriptor = _pool.FindMessageTypeByName(f"tensorwire.v1.{name}")
    factory: Any = message_factory
    if hasattr(factory, "GetMessageClass"):
        return factory.GetMessageClass(descriptor)
    return factory.MessageFactory(_pool).GetPrototype(descriptor)  # Before protobuf 4.22.


AllocateRequest, AllocateResponse = _message("AllocateRequest"), _message("AllocateResponse")
DescribeRequest, DescribeResponse = _message("DescribeRequest"), _message("DescribeResponse")
DownloadRequest, DownloadResponse = _message("DownloadRequest"), _message("DownloadResponse")
EvaluateRequest, EvaluateResponse = _message("EvaluateRequest"), _message("EvaluateResponse")
RenewRequest, RenewResponse = _message("RenewRequest"), _message("RenewResponse")
GetServerInfoResponse = _message("GetServerInfoResponse")
Input, ResidentView = _message("Input"), _message("ResidentView")
Options, KeepOptions = _message("OutputOptions"), _message("OutputOptions.Keep")
OpenSequenceResponse = _message("OpenSequenceResponse")
SubmitRequest, SubmitResponse = _message("SubmitRequest"), _message("SubmitResponse")
ReleaseRequest = _message("ReleaseRequest")
UploadRequest = _message("UploadRequest")

DTYPE_CODES: dict[str, int] = {
    value.name.removeprefix("DTYPE_").lower(): value.number
    for value in _pool.FindEnumTypeByName("tensorwire.v1.Dtype").values
    if value.number
}

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_PAYLOADS = 15
_PAYLOAD_TAG = _PAYLOADS << 3 | _DELIMITED
_LARGE_BYTES = 128 << 10

_two_bytes, _three_bytes = struct.Struct("2B").pack, struct.Struct("3B").pack

_blank_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_address_of_bytes = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyBytes_AsString", ctypes.pythonapi)
)


class _Unfilled:
    """Lets NumPy fill a new `bytes`, the only type that grpcio sends without copying it first."""

    def __init__(self, size: int) -> None:
        self.data: bytes = _blank_bytes(None, size)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (_address_of_bytes(self.data), False),
        }


def varint(value: int) -> bytes:
    if value < 1 << 21:  # Most offsets, in half the time.
        if value >= 1 << 14:
            return _three_bytes(value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80, value >> 14)
        if value >= 0x80:
            return _two_bytes(value & 0x7F | 0x80, value >> 7)
    digits = []
    while value >= 0x80:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*digits, value))


@functools.lru_cache(maxsize=4096)
def field_start(number: int, size: int) -> bytes:
    """The tag and the length of a field of bytes, text or a message."""
    return varint(number << 3 | _DELIMITED) + varint(size)


def encode(message: Any, payloads: Sequence[NDArray[Any]] = ()) -> bytes:
    return with_payloads(message.SerializeToString(), payloads)


def with_payloads(head: bytes, payloads: Sequence[NDArray[Any]]) -> bytes:
    """Appends each array's elements, in row-major order and little-endian."""
    if not payloads:
        return head
    parts: list[NDArray[Any]] = [np.frombuffer(head, np.uint8)]
    for array in payloads:
        parts += np.frombuffer(field_start(_PAYLOADS, array.nbytes), np.uint8), array
    size = sum(part.nbytes for part in parts)
    if size < _LARGE_BYTES and all(array.dtype.isnative for array in payloads):
        return b"".join([part.tobytes() for part in parts])

    # One copy gathers and swaps, and runs without the GIL, which bytes.join would hold.
    unfilled = _Unfilled(size)
    rest = np.asarray(unfilled)
    for part in parts:
        dtype = part.dtype if part.dtype.isnative else part.dtype.newbyteorder()
        np.copyto(np.ndarray(part.shape, dtype, rest), part)
        rest = rest[part.nbytes :]
    return unfilled.data


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def decode(message_class: Any, data: bytes) -> tuple[Any, list[memoryview]]:
    """The message without its payloads, and views of those."""
    fields, payloads, at = [], [], 0
    try:
        while at < len(data):
            first = at
            tag, at = _read_varint(data, at)
            if tag & 7 in (_VARINT, _DELIMITED):
                value, at = _read_varint(data, at)
                size = value if tag & 7 == _DELIMITED else 0
            else:
                size = {_FIXED64: 8, _FIXED32: 4}[tag & 7]
            at += size
            if tag == _PAYLOAD_TAG and at <= len(data):
                payloads.append(memoryview(data)[at - size : at])
            else:
                fields.append(data[first:at])
        return message_class.FromString(b"".join(fields)), payloads
    except (LookupError, DecodeError):
        raise Error(f"the server sent a malformed {message_class.__name__}") from None


def parse(message_class: Any, data: bytes) -> Any:
    """For a message whose payloads are nested, and small enough to copy."""
    try:
        return message_class.FromString(data)
    except DecodeError:
        raise Error(f"the server sent a malformed {message_class.__name__}") from None


def elements(
    payloads: Sequence[bytes | memoryview], index: int, dtype: np.dtype[Any], shape: Sequence[int]
) -> NDArray[Any]:
    """A read-only view of a payload."""
    try:
        return np.frombuffer(payloads[index], dtype).reshape(shape)
    except (IndexError, ValueError):
        raise Error(f"the server sent the wrong bytes for {dtype}{list(shape)}") from None


def as_dict(message: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, str | bytes | int | float):
            return value
        return as_dict(value) if hasattr(value, "ListFields") else list(map(plain, value))

    return {field.name: plain(getattr(message, field.name)) for field in message.DESCRIPTOR.fields}
