"""The formulas of formulas.py, as a user of PyTorch would write them."""

from typing import Any

import torch


def chain(x: Any, y: Any) -> Any:
    return torch.logaddexp2(torch.exp2(torch.erfinv(x)), torch.special.i0e(torch.abs(y)))


def rice(m: Any, a: float, s2: float) -> Any:
    bessel = torch.log(torch.special.i0e(m * a / s2))
    return torch.sum(torch.log(m / s2) - (m - a) ** 2 / (2 * s2) + bessel)
