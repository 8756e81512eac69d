"""The constants of RoughRsqrt in kernels/ops/elementary.h, and a float32 model of it."""

from functools import cache

import numpy as np

from header import constant, family
from narrow import Array, fma, to_float32


def _seed(z: Array, magic: int) -> Array:
    bits = z.astype(np.float32).view(np.uint32)
    return (np.uint32(magic) - (bits >> 1)).view(np.float32).astype(np.float64)


@cache
def _constants() -> tuple[int, float, float]:
    """The seed with the best first Newton step, and for each step a 3/2 that centres its error."""
    z = np.arange(1, 4, 2.0**-12)  # The relative error repeats every two binades.

    def shortfall(r: Array) -> float:
        return float(1 - np.min(r * (1.5 - z * r * r) * np.sqrt(2 * z)))

    magic = min(range(0x5EF00000, 0x5F000000, 0x100), key=lambda m: shortfall(_seed(z, m)))
    r = _seed(z, magic)
    first = float(to_float32(1.5 + shortfall(r) / 2))
    second = float(to_float32(1.5 + shortfall(r * (first - z * r * r)) / 2))
    return magic, first, second


def rough_rsqrt(z: Array) -> Array:
    """Gives the bits that RoughRsqrt<float> gives."""
    magic, *steps = _constants()
    r = _seed(z, magic)
    for three_halves in steps:
        r = to_float32(r * fma(-to_float32(z * r), r, three_halves))
    return r


def section() -> str:
    """RsqrtFit."""
    magic, first, second = _constants()
    # A double's high word has three more exponent bits, and the magic holds 3/2 of the bias.
    seeds = {"float": magic, "double": (magic >> 3) + ((1023 - 127) * 3 << 19)}
    members = {
        scalar: constant("U32", "kSeed", seed)
        + constant(scalar, "kFirstStep", first)
        + constant(scalar, "kSecondStep", second)
        for scalar, seed in seeds.items()
    }
    return family("RsqrtFit", members)
