#!/usr/bin/env python3
"""Races jobs on resident tensors against PyTorch on the same device, and prints the tables.

Our times are medians at the client, over loopback gRPC. PyTorch's are medians in this process, each
from the call until the result is ready.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


class Peer:
    """The jobs of resident_bench, on inputs of the same shapes and ranges."""

    def __init__(self, device: str) -> None:
        import torch  # Not needed with --no-peers.

        self.torch = torch
        self.device = device

    def uniform(self, shape: list[int], low: float, high: float, dtype: str = "float32") -> Any:
        tensor = self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)
        return tensor.uniform_(low, high)

    def milliseconds(self, work: Callable[..., Any], *operands: Any, repeats: int = 30) -> float:
        times = []
        for _ in range(repeats + 2):
            start = time.perf_counter()
            result = work(*operands)
            if result.dim() == 0:
                result.item()
            elif self.device == "cuda":
                self.torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times[2:])

    def compiled_and_eager(self, row: Row) -> list[float]:
        torch = self.torch

        def rice(m: Any, a: Any, s2: Any) -> Any:
            bessel = torch.log(torch.special.i0e(m * a / s2))
            return torch.sum(torch.log(m / s2) - (m - a) ** 2 / (2 * s2) + bessel)

        def chain(x: Any, y: Any) -> Any:
            return torch.logaddexp2(torch.exp2(torch.erfinv(x)), torch.special.i0e(torch.abs(y)))

        shape = [row["count"]]
        work: Callable[..., Any]
        if row["job"] == "rice":
            work, operands = rice, [self.uniform(shape, 0.5, 8, row["dtype"]), 4.0, 1.5]
        else:
            work, operands = chain, [self.uniform(shape, -1, 1), self.uniform(shape, -20, 20)]
        return [self.milliseconds(each, *operands) for each in (torch.compile(work), work)]

    def copy(self, row: Row) -> float:
        """Without the wait that each of the other times includes."""
        x = self.uniform(row["shape"], 0, 1)
        y = self.torch.empty_like(x)
        return self.milliseconds(lambda: [y.copy_(x) for _ in range(20)][-1], repeats=5) / 20

    def sum(self, row: Row) -> float:
        axis = {"everything": None, "each row": 1, "each column": 0}[row["over"]]
        return self.milliseconds(self.torch.sum, self.uniform(row["shape"], 0, 1), axis)

    def option(self, row: Row) -> tuple[float, float]:
        """The time and the price."""

        def price() -> Any:
            z = self.torch.randn(row["count"], device=self.device)
            final = 100 * self.torch.exp((0.03 - 0.2**2 / 2) + 0.2 * z)
            return math.exp(-0.03) * self.torch.clamp_min(final - 105, 0).mean()

        return self.milliseconds(price, repeats=7), price().item()


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for cells in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def ms(value: float) -> str:
    return f"{value:.3f} ms" if value < 10 else f"{value:,.0f} ms"


def power_of_two(count: int) -> str:
    return f"2^{count.bit_length() - 1}"


def expressions_table(rows: list[Row], peer: Peer | None) -> None:
    table = []
    for row in rows:
        size = power_of_two(row["count"])
        if row["job"] == "rice":
            title = f"Rice log-likelihood, {size} {row['dtype']}"
        else:
            title = f"Five ops, {size} float32, result {row['result']}"
        # A written result shares its kernel and its peers with the kept one before it.
        repeat = row.get("result") == "written"
        peers = [ms(t) for t in peer.compiled_and_eager(row)] if peer and not repeat else ["", ""]
        first = "" if repeat else ms(row["first_ms"])
        table.append([title, ms(row["client_ms"]), ms(row["kernel_ms"]), first, *peers])
    heading = ["Resident inputs", "At the client", "Kernels", "First answer"]
    print_table([*heading, "torch.compile", "PyTorch eager"], table)


def sums_table(rows: list[Row], copy: Row, peer: Peer | None) -> None:
    copy_ms = min(copy["kernel_ms"], peer.copy(copy)) if peer else copy["kernel_ms"]
    size = 4 * math.prod(copy["shape"])
    print(f"Reading {size >> 20} MiB of float32, as a share of the fastest copy's ", end="")
    print(f"{2 * size / copy_ms / 1e6:,.0f} GB/s read and written:\n")

    def share(milliseconds: float) -> str:
        return f"{copy_ms / 2 / milliseconds:.0%} ({ms(milliseconds)})"

    table = [
        [
            f"{row['over']} of {row['shape']}",
            share(row["client_ms"]),
            share(row["pipelined_ms"]),
            share(row["kernel_ms"]),
            share(peer.sum(row)) if peer else "",
        ]
        for row in rows
    ]
    print_table(["Sum of", "One call", "16 in flight", "Kernels", "PyTorch eager"], table)


def print_option(row: Row, peer: Peer | None) -> None:
    print(
        f"European option, {power_of_two(row['count'])} float32 paths: {row['price']:.4f} in "
        f"{ms(row['client_ms'])} (kernels {ms(row['kernel_ms'])}), under --memory-limit 64MiB; "
        f"the most seen in use was {row['memory_bytes']:,} bytes."
    )
    if peer:
        theirs, price = peer.option(row)
        ratio = theirs / row["client_ms"]
        print(f"PyTorch eager: {price:.4f} in {ms(theirs)}, which is {ratio:.1f} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder that holds resident_bench")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--no-peers", action="store_true", help="leave out PyTorch")
    arguments = parser.parse_args()

    small = ["--shrink=4", "--repeats=10"] if arguments.backend == "cpu" else []
    command = [arguments.bin / "resident_bench", f"--backend={arguments.backend}", *small]
    # Otherwise the driver would remember kernels from an earlier run, and first answers be quick.
    fresh = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    output = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=fresh
    ).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    peer = None if arguments.no_peers else Peer(arguments.backend)

    def of(*jobs: str) -> list[Row]:
        return [row for row in rows if row["job"] in jobs]

    expressions_table(of("rice", "chain"), peer)
    sums_table(of("sum"), of("copy")[0], peer)
    for row in of("transfer"):
        rates = f"upload {row['up_gb_s']:.2f} GB/s, download {row['down_gb_s']:.2f} GB/s"
        print(f"{row['bytes'] >> 20} MiB: {rates}.")
    for row in of("largest"):
        print(
            f"The largest program of {row['of']} ({row['steps']}) first answers in "
            f"{row['seconds']:.2f} s, with {row['compiles']} compiled."
        )
    print_option(of("option")[0], peer)


if __name__ == "__main__":
    main()
