"""Jobs on resident tensors, beside PyTorch on the same device.

Our times are medians at the client, over loopback gRPC. PyTorch's are medians in this process, each
from the call until the result is ready, on inputs of the same shapes and ranges.
"""

import math
import os
from collections.abc import Callable
from typing import Any

import torch

from harness import Bench, Row, json_lines, median_seconds
from peers import torch_formulas


class Peer:
    def __init__(self, device: str) -> None:
        self.device = device

    def uniform(self, shape: list[int], low: float, high: float, dtype: str = "float32") -> Any:
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=self.device)
        return tensor.uniform_(low, high)

    def milliseconds(self, work: Callable[..., Any], *operands: Any, repeats: int = 30) -> float:
        def until_ready() -> None:
            result = work(*operands)
            if result.dim() == 0:
                result.item()
            elif self.device == "cuda":
                torch.cuda.synchronize()

        return 1e3 * median_seconds(until_ready, repeats, warm_ups=2)

    def compiled_and_eager(self, work: Callable[..., Any], *operands: Any) -> Row:
        # A quick run only traces: on the CPU the compiles would take a minute.
        compiled = torch.compile(work, backend="inductor" if self.device == "cuda" else "eager")
        return {
            "compiled_ms": self.milliseconds(compiled, *operands),
            "eager_ms": self.milliseconds(work, *operands),
        }

    def rice(self, row: Row) -> Row:
        m = self.uniform([row["count"]], 0.5, 8, row["dtype"])
        return self.compiled_and_eager(torch_formulas.rice, m, 4.0, 1.5)

    def chain(self, row: Row) -> Row:
        if row["result"] == "written":  # It shares its peers with the kept result.
            return {}
        x, y = self.uniform([row["count"]], -1, 1), self.uniform([row["count"]], -20, 20)
        return self.compiled_and_eager(torch_formulas.chain, x, y)

    def copy(self, row: Row) -> Row:
        """Without the wait that each of the other times includes."""
        x = self.uniform(row["shape"], 0, 1)
        y = torch.empty_like(x)
        twenty = self.milliseconds(lambda: [y.copy_(x) for _ in range(20)][-1], repeats=5)
        return {"eager_ms": twenty / 20}

    def sum(self, row: Row) -> Row:
        axis = {"everything": None, "each row": 1, "each column": 0}[row["over"]]
        return {"eager_ms": self.milliseconds(torch.sum, self.uniform(row["shape"], 0, 1), axis)}

    def option(self, row: Row) -> Row:
        def price() -> Any:
            z = torch.randn(row["count"], device=self.device)
            final = 100 * torch.exp((0.03 - 0.2**2 / 2) + 0.2 * z)
            return math.exp(-0.03) * torch.clamp_min(final - 105, 0).mean()

        return {"eager_ms": self.milliseconds(price, repeats=7), "eager_price": price().item()}


def measure(bench: Bench) -> None:
    small = ["--shrink=5", "--repeats=5"] if bench.quick else []
    # Otherwise the driver would remember kernels from an earlier run, and first answers be quick.
    fresh = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    program = bench.bin / "resident_bench"
    rows = []
    with bench.attempt("our resident jobs"):
        for row in json_lines(program, f"--backend={bench.backend}", *small, env=fresh):
            rows.append(bench.record(row.pop("job"), **row))

    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # Its pool takes longer to start than to use.
    peer = Peer(bench.backend)
    for row in rows:
        if race := getattr(peer, row["kind"], None):
            with bench.attempt(f"PyTorch's {row['kind']}"):
                bench.amend(row, **race(row))
