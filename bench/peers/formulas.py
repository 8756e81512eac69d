"""The two model formulas, as programs and as a user of NumPy and SciPy would write them."""

from typing import Any

import numpy as np
import scipy.special

CHAIN = "logaddexp2(exp2(erfinv(x)), i0e(abs(y)))"
RICE = "sum(log(m/s2) - (m-a)**2/(2*s2) + log(i0e(m*a/s2)))"


def chain(x: Any, y: Any) -> Any:
    return np.logaddexp2(np.exp2(scipy.special.erfinv(x)), scipy.special.i0e(np.abs(y)))


def rice(m: Any, a: float, s2: float) -> Any:
    bessel = np.log(scipy.special.i0e(m * a / s2))
    return np.sum(np.log(m / s2) - (m - a) ** 2 / (2 * s2) + bessel)
