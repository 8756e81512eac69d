"""The ways in which a remote array becomes local data. Each waits for the server."""

import cmath
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._dtypes import Array
from ._errors import UnsupportedError
from ._record import direct, reads
from ._record.arrays import Remote
from ._rpc.request import check_out
from ._rpc.scope import Progress, Scope

_MOST_IMPLICIT_BYTES = 1 << 20
_HOST = (1, 0)  # The CPU, as DLPack numbers devices.


class Downloads(Remote):
    __slots__ = ()

    def numpy(
        self, *, out: Array | None = None, timeout: float | None = None, progress: Progress = False
    ) -> Array:
        """Computes and downloads the array, whatever its size."""
        is_plain = self._draft and out is None and progress is False
        if is_plain and (array := direct.read(self, timeout)) is not None:
            return array
        scope = self._scope(timeout, progress)
        return reads.read([self._view], scope, None if out is None else check_out(out))[0]

    def _scope(self, timeout: float | None = None, progress: Progress = False) -> Scope:
        return self._view.session.scope(timeout, progress)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a remote array cannot become a local one without a copy")
        if (size := math.prod(self._view.shape) * self._view.dtype.itemsize) > _MOST_IMPLICIT_BYTES:
            raise UnsupportedError(
                f"this would download {size:,} bytes, and only up to 1 MiB is downloaded "
                "implicitly; call .numpy() to download the array"
            )
        array = np.asarray(self.numpy(), dtype)
        # Where NumPy would give the array itself, a write to this copy would be lost.
        array.flags.writeable = (
            bool(copy) or self._view.is_scalar or array.dtype != self._view.dtype
        )
        return array

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a copy in host memory. Unless the host or a copy is asked for, it is an implicit
        download, with the limits of one."""
        refuse_stream(stream)
        if copy is False:
            raise BufferError("a remote array cannot be exported without a copy")
        if dl_device is not None and tuple(dl_device) != _HOST:
            raise BufferError(f"a remote array is exported to the CPU, not to device {dl_device}")
        array = self.numpy() if copy or dl_device else self.__array__(copy=True)
        if not max_version or max_version < (1, 0):  # Those have no flag for read-only.
            return array.__dlpack__()
        array.flags.writeable = bool(copy)
        return array.__dlpack__(max_version=max_version)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        """Where an export lies. DLPack has no name for another machine."""
        return _HOST

    def item(self: Any, *index: Any) -> Any:
        if index:
            place = index[0] if len(index) == 1 else index
            return (self if isinstance(place, tuple) else self.flat)[place].item()
        if math.prod(self._shape) != 1:
            raise ValueError(f"an array of shape {self._shape} is not one number")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def _number(self) -> Array:
        if self._shape:
            raise TypeError(f"an array of shape {self._shape} is not a number; use .numpy()")
        return self.numpy()

    def __bool__(self) -> bool:
        if math.prod(self._shape) != 1:
            raise ValueError(f"the truth of shape {self._shape} is ambiguous; use .any() or .all()")
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self._number().item())

    def __int__(self) -> int:
        return int(self._number().item())

    def __complex__(self) -> complex:
        return complex(self._number().item())

    def __index__(self) -> int:
        if self._view.dtype.kind not in "iu":
            raise TypeError(f"an array of {self._view.dtype} is not an integer")
        return operator.index(self._number().item())

    def __hash__(self) -> int:
        if not self._view.is_scalar:
            raise TypeError("unhashable type: 'RemoteArray'")
        number = self._number().item()
        # Python hashes a NaN by its address, and each read makes another.
        return object.__hash__(self) if cmath.isnan(number) else hash(number)

    def __round__(self, ndigits: int | None = None) -> Any:
        scalar: Any = self._number()[()]
        return round(scalar, ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self._number().item(), spec) if spec or not self._view.shape else str(self)


def refuse_stream(stream: object) -> None:
    if stream is not None:
        raise ValueError(f"remote arrays have no streams, so stream must be None, not {stream!r}")
