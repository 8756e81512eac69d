#!/usr/bin/env python3
"""PyTorch's worst float32 error on a GPU over all 2^32 inputs, to set beside accuracy_sweep's.

The reference is PyTorch's own float64 result, whose error is far below a float32 ULP.
"""

from collections.abc import Callable
from typing import Any

import torch

BATCH = 1 << 27


def worst_ulp(op: Callable[[Any], Any]) -> float:
    worst = 0.0
    for first in range(-(1 << 31), 1 << 31, BATCH):
        x = torch.arange(first, first + BATCH, device="cuda").to(torch.int32).view(torch.float32)
        exact = op(x.double())
        exponent = torch.frexp(exact).exponent.where(exact != 0, -125).clamp(min=-125)
        error = (op(x).double() - exact).abs() / torch.exp2(exponent.double() - 24)
        worst = max(worst, error.nan_to_num(0, 0).max().item())  # Special values are left out.
    return worst


def main() -> None:
    for name, op in [("exp2", torch.exp2), ("erfinv", torch.erfinv), ("i0e", torch.special.i0e)]:
        print(f"PyTorch {torch.__version__} {name}: {worst_ulp(op):.2f} ULP")


if __name__ == "__main__":
    main()
