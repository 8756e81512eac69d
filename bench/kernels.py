#!/usr/bin/env python3
"""Races the kernels against PyTorch's and FlagGems', and prints the tables.

On a GPU every figure is a share of a device-to-device copy. On the CPU it is GB/s read and written.
FlagGems (the `flag-gems` package) is left out if it is not installed.
"""

import argparse
import importlib.util
import itertools
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Op = Callable[..., Any]

TORCH_OPS: dict[str, Op] = {
    "abs": torch.abs,
    "exp2": torch.exp2,
    "erfinv": torch.erfinv,
    "i0e": torch.special.i0e,
    "logaddexp2": torch.logaddexp2,
}
# Where PyTorch's name differs. Any other op is looked for in torch.special, and then in torch.
TORCH_NAMES = {
    "equal": "eq",
    "fma": "addcmul",
    "j0": "bessel_j0",
    "j1": "bessel_j1",
    "y0": "bessel_y0",
    "y1": "bessel_y1",
}
# PyTorch has no kernel for these on real input: it gives a view or the input itself, or refuses.
NO_TORCH_KERNEL = {"positive", "real", "imag", "conj"}
SLOWEST_ALLOWED = 1.1
FLAG_GEMS_FILES = {
    "abs": "experimental_ops/abs.py",
    "exp2": "experimental_ops/exp2.py",
    "erfinv": "experimental_ops/erfinv.py",
    "i0e": "ops/special_i0e.py",
    "logaddexp2": "experimental_ops/logaddexp2.py",
}


def our_rows(binary: Path, *flags: str) -> list[dict[str, Any]]:
    output = subprocess.run([binary, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def load_flag_gems() -> dict[str, Op]:
    """Loads the five files alone: they need only Triton, and the package needs much more."""
    package = importlib.util.find_spec("flag_gems")
    if package is None or package.origin is None:
        print("leaving out FlagGems, which is not installed", file=sys.stderr)
        return {}
    ops = {}
    for op, file in FLAG_GEMS_FILES.items():
        path = Path(package.origin).parent / file
        spec = importlib.util.spec_from_file_location(f"flag_gems_{op}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        ops[op] = getattr(module, path.stem)
    return ops


def make_operands(row: dict[str, Any], device: str) -> list[Any]:
    """The same shapes, layouts and range of values as kernel_bench's."""
    dtype = getattr(torch, row["dtype"])
    rows, columns = row["shape"]

    def random(*shape: int) -> Any:
        tensor = torch.empty(shape, dtype=dtype, device=device)
        (torch.view_as_real(tensor) if dtype.is_complex else tensor).uniform_(*row["range"])
        return tensor

    if row["layout"].startswith("row"):
        last = random(columns)
    elif row["layout"].startswith("transposed"):
        last = random(columns, rows).T
    else:
        last = random(rows, columns)
    others = [random(rows, columns) for _ in range(row["arity"] - 1)]
    return [x > 0 if k < row["conditions"] else x for k, x in enumerate(others)] + [last]


def gpu_seconds(work: Callable[[], Any], repeats: int = 15) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    work()
    work()
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) for start, end in itertools.pairwise(events)]
    return float(statistics.median(times)) / 1e3


def cpu_seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def gpu_table_row(row: dict[str, Any], flag_gems: dict[str, Op]) -> str:
    operands = make_operands(row, "cuda")
    op = TORCH_OPS[row["op"]]
    want = op(*operands).contiguous()
    out = torch.empty_like(want)

    def share(work: Callable[[], Any]) -> str:
        return f"{row['bytes'] / gpu_seconds(work) / 1e9 / row['copy_gb_s']:.0%}"

    def flag_gems_share(peer: Op) -> str:
        try:
            got = peer(*operands)
        except Exception:  # noqa: BLE001 - each op refuses dtypes in its own way.
            return "refused"
        tolerance = 100 * torch.finfo(want.dtype).eps
        close = torch.isclose(got.to(want.dtype), want, rtol=tolerance, atol=tolerance)
        return share(lambda: peer(*operands)) + ("" if close.all() else " (wrong)")

    cells = [
        row["op"],
        row["dtype"],
        row["layout"],
        f"{row['gb_s']:.0f}",
        f"{row['gb_s'] / row['copy_gb_s']:.1%}",
        # Like ours, its result is row-major: given the choice, PyTorch would keep the transposition.
        share(lambda: op(*operands, out=out)),
        flag_gems_share(flag_gems[row["op"]]) if flag_gems else "",
    ]
    return "| " + " | ".join(cells) + " |"


def gpu_table(binary: Path, pattern: str) -> None:
    rows = our_rows(binary, f"--filter={pattern}")
    flag_gems = load_flag_gems()
    copy = statistics.median(row["copy_gb_s"] for row in rows)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; copy: {copy:.0f} GB/s\n")
    print("| Op | Dtype | Layout | GB/s | Of a copy | PyTorch | FlagGems |\n" + "|---" * 7 + "|")
    for row in rows:
        print(gpu_table_row(row, flag_gems), flush=True)


def torch_counterpart(op: str) -> Op | None:
    name = TORCH_NAMES.get(op, op)
    found = getattr(torch.special, name, getattr(torch, name, None))
    return None if op in NO_TORCH_KERNEL else found


def time_against_torch(row: dict[str, Any]) -> float | None:
    """Our time over PyTorch's, whose results come from its caching allocator."""
    peer = torch_counterpart(row["op"])
    if peer is None:
        return None
    operands = make_operands(row, "cuda")
    seconds: float = row["bytes"] / row["gb_s"] / 1e9
    return seconds / gpu_seconds(lambda: peer(*operands), repeats=9)


def every_op_table(binary: Path, pattern: str) -> bool:
    """Prints three ops a line, and gives whether none is too slow."""
    rows = our_rows(binary, "--every_op", "--repeats=9", f"--filter={pattern}/float32/contiguous")
    ratios = {row["op"]: time_against_torch(row) for row in rows}
    slow = [op for op, ratio in ratios.items() if ratio is not None and ratio > SLOWEST_ALLOWED]

    def cells(row: dict[str, Any]) -> str:
        ratio = ratios[row["op"]]
        against = "none" if ratio is None else f"{ratio:.2f}"
        return f"| {row['op']} | {row['gb_s'] / row['copy_gb_s']:.0%} | {against} "

    print(f"{torch.cuda.get_device_name()}, float32, against PyTorch {torch.__version__}\n")
    print("| Op | Of a copy | Time / PyTorch's " * 3 + "|\n" + "|---" * 9 + "|")
    for first in range(0, len(rows), 3):
        print("".join(cells(row) for row in rows[first : first + 3]) + "|")
    print(f"\nOver {SLOWEST_ALLOWED} times PyTorch's time: {', '.join(slow) or 'no op'}")
    return not slow


def cpu_rates(row: dict[str, Any]) -> tuple[float, float]:
    operands = make_operands(row, "cpu")
    out = torch.empty_like(operands[0])
    seconds = cpu_seconds(lambda: TORCH_OPS[row["op"]](*operands, out=out))
    return row["gb_s"], row["bytes"] / seconds / 1e9


def cpu_table(binary: Path, thread_counts: list[int]) -> None:
    print(f"float32 on the CPU, GB/s: ours / PyTorch {torch.__version__}'s\n")
    print("| Threads | " + " | ".join(TORCH_OPS) + " | Geometric mean |\n" + "|---" * 7 + "|")
    for threads in thread_counts:
        torch.set_num_threads(threads)
        size = "64MiB" if threads < 4 else "512MiB"
        flags = ["--backend=cpu", f"--cpu_threads={threads}", f"--bytes={size}", "--repeats=5"]
        rates = [
            cpu_rates(row) for row in our_rows(binary, *flags, "--filter=*/float32/contiguous")
        ]
        mean = math.prod(ours / theirs for ours, theirs in rates) ** (1 / len(rates))
        cells = " | ".join(f"{ours:.1f} / {theirs:.1f}" for ours, theirs in rates)
        print(f"| {threads} | {cells} | {mean:.2f} times |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder that holds kernel_bench")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--filter", default="*", help="a shell pattern for OP/DTYPE/LAYOUT")
    parser.add_argument(
        "--every-op",
        action="store_true",
        help="race all float32 ops on the GPU, not only the core five; --filter is then for OP",
    )
    arguments = parser.parse_args()
    if arguments.every_op:
        sys.exit(0 if every_op_table(arguments.bin / "kernel_bench", arguments.filter) else 1)
    elif arguments.backend == "cuda":
        gpu_table(arguments.bin / "kernel_bench", arguments.filter)
    else:
        cpu_table(arguments.bin / "kernel_bench", sorted({1, torch.get_num_threads()}))


if __name__ == "__main__":
    main()
