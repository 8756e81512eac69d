"""NumPy's elementwise functions that take a number apart, or ask what kind it is."""

import math
from typing import Any

import numpy as np

from .._array import deliver, implements
from .._dtypes import BOOL, FLOAT64, kind
from .._operands import NUMBERS, array_of
from .._record.arrays import Remote
from ._rearranging import stand_in


def resolved(
    ufunc: np.ufunc, *operands: Any, dtype: Any = None, casting: Any = "same_kind"
) -> list[Any]:
    """The operands, in the dtypes in which NumPy would compute."""
    arrays: list[Any] = [x if type(x) in NUMBERS else array_of(x) for x in operands]
    types = [BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in arrays]
    forced: dict[str, Any] = (
        {}
        if dtype is None
        else {"signature": (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)}
    )
    dtypes = ufunc.resolve_dtypes((*types, *[None] * ufunc.nout), casting=casting, **forced)
    return [
        np.array(x, to) if type(x) in NUMBERS else x.astype(to) for x, to in zip(arrays, dtypes)
    ]


@implements(np.fmod)
def fmod(x1: Any, x2: Any) -> Any:
    x, y = resolved(np.fmod, x1, x2)
    if kind(x.dtype) == "f":
        # `copysign` alone has these values, but no slope at 0.
        return np.where(abs(x) < abs(y), x, np.copysign(abs(x) % abs(y), x))[()]
    rest = x % y
    return np.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)[()]


@implements(np.modf)
def modf(x: Any) -> tuple[Any, Any]:
    (x,) = resolved(np.modf, x)
    whole = np.trunc(x)
    fraction = np.copysign(np.where(np.isinf(x), 0, x - whole), x)
    return np.where(whole == 0, x, fraction)[()], whole  # `copysign` has no slope at 0.


@implements(np.ldexp)
def ldexp(x1: Any, x2: Any) -> Any:
    x, power = resolved(np.ldexp, x1, x2)
    result, power = x.astype(FLOAT64), power.astype(FLOAT64)
    for _ in range(2):  # A step down stops 53 bits above the subnormals, so only the last rounds.
        step = np.where(power > 1023, 1023, np.where(power < -1022, -1022 + 53, 0))
        result, power = result * np.exp2(step), power - step
    return (result * np.exp2(np.clip(power, -1022, 1023))).astype(x.dtype)


@implements(np.frexp)
def frexp(x: Any) -> tuple[Any, Any]:
    (x,) = resolved(np.frexp, x)
    size, has_exponent = abs(x.astype(FLOAT64)), np.isfinite(x) & (x != 0)
    guess = np.floor(np.log2(size)).astype(np.int32)  # One too high, if the logarithm rounds up.
    power = np.where(has_exponent, guess + (ldexp(size, -guess) >= 1), 0)[()]
    return ldexp(x, -power), power


@implements(np.spacing)
def spacing(x: Any) -> Any:
    (x,) = resolved(np.spacing, x)
    up = x.dtype.type(math.inf)
    return np.nextafter(x, up if x.dtype == np.float16 else np.where(x < 0, -up, up)) - x + (x - x)


def _magnitude(x: Any) -> Any:
    """Unsigned, so that the least integer has one too."""
    return abs(x).astype(f"u{x.dtype.itemsize}")


@implements(np.gcd)
def gcd(x1: Any, x2: Any) -> Any:
    x, y = resolved(np.gcd, x1, x2)
    a, b = _magnitude(x), _magnitude(y)
    for _ in range(12 * x.dtype.itemsize + 1):  # Euclid takes at most 1.44 steps for each bit.
        a, b = np.where(b == 0, a, b), a % b
    return a.astype(x.dtype)[()]


@implements(np.lcm)
def lcm(x1: Any, x2: Any) -> Any:
    x, y = resolved(np.lcm, x1, x2)
    return (_magnitude(x) // _magnitude(gcd(x, y)) * _magnitude(y)).astype(x.dtype)


@implements(np.bitwise_count)
def bitwise_count(x: Any) -> Any:
    """Adds neighbouring bits, then pairs, then nibbles, and the bytes by one multiplication."""
    n = _magnitude(*resolved(np.bitwise_count, x)).astype(np.uint64)
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        n = (n & mask) + (n >> width & mask)
    return (n * 0x0101010101010101 >> 56).astype(np.uint8)


@implements(np.heaviside)
def heaviside(x1: Any, x2: Any) -> Any:
    x, at_zero = resolved(np.heaviside, x1, x2)
    return np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))[()]


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag if kind(z.dtype) == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


def isscalar(element: Any) -> bool:
    """Also true of a remote array that stands where NumPy has a scalar."""
    return element._view.is_scalar if isinstance(element, Remote) else np.isscalar(element)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return x.imag != 0


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return x.imag == 0


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return deliver(_real(x) == math.inf, out)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return deliver(_real(x) == -math.inf, out)


def _real(x: Any) -> Any:
    if kind((x := array_of(x)).dtype) == "c":
        raise TypeError("a complex infinity has no sign")
    return x


@implements(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Any:
    """It waits, since the values decide the dtype."""
    if kind(a.dtype) != "c":
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a


@implements(np.sort_complex)
def sort_complex(a: Any) -> Any:
    return np.sort(a).astype(np.sort_complex(np.empty(0, a.dtype)).dtype)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> bool:
    try:
        np.broadcast_shapes(np.shape(a1), np.shape(a2))
    except ValueError:
        return False
    return bool(np.equal(a1, a2).all())


@implements(np.common_type)
def common_type(*arrays: Any) -> Any:
    return np.common_type(*map(stand_in, arrays))


@implements(np.min_scalar_type)
def min_scalar_type(a: Any, /) -> Any:
    return a.dtype if a.ndim else np.min_scalar_type(a.numpy())
