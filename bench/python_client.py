#!/usr/bin/env python3
"""Times the Python package against a server that it starts, beside SciPy on this machine.

Times are medians, over loopback TCP.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import serving
from peers.formulas import rice

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "client/python/src"))

import tensorwire


def median_within(work: Callable[[], object], budget: float) -> float:
    """After one run to warm up, at least three, and more until the budget of seconds is spent."""
    work()
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def likelihood(client: tensorwire.Client, count: int, budget: float) -> dict[str, float]:
    data = 0.5 + 7.5 * np.random.default_rng(1).random(count, np.float32)
    m = client.put(data)
    start = time.perf_counter()
    expected = float(rice(data, 4.0, 1.5))
    scipy_seconds = time.perf_counter() - start
    if not math.isclose(actual := float(rice(m, 4.0, 1.5)), expected, rel_tol=1e-5):
        sys.exit(f"the likelihood is {actual}, and SciPy's is {expected}")

    def new_numbers() -> float:
        return float(rice(m, 4 + time.perf_counter() % 0.1, 1.5))

    return {
        "rice_ms": 1e3 * median_within(new_numbers, budget),
        "rice_building_ms": 1e3 * median_within(lambda: rice(m, 4.0, 1.5), budget / 10),
        "rice_scipy_ms": 1e3 * scipy_seconds,
    }


def transfers(client: tensorwire.Client, size: int, budget: float) -> dict[str, float]:
    data = np.arange(size // 4, dtype=np.int32)
    out = np.ones_like(data)
    put = median_within(lambda: client.put(data), budget)
    m = client.put(data)
    download = median_within(lambda: m.numpy(out=out), budget)
    if not np.array_equal(out, data):
        sys.exit("the download differs from the upload")
    quarter, result = data[: data.size // 4], out[: data.size // 4]
    through = median_within(lambda: client.eval("-x", x=quarter, out=result), budget / 2)
    return {
        "put_gb_s": size / put / 1e9,
        "download_gb_s": size / download / 1e9,
        "eval_gb_s": quarter.nbytes / through / 1e9,
    }


def small_call(client: tensorwire.Client, budget: float) -> dict[str, float]:
    x = np.linspace(-0.9, 0.9, 1024, dtype=np.float32)
    return {"small_call_us": 1e6 * median_within(lambda: client.eval("erfinv(x)", x=x), budget)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    programs = os.environ.get("TENSORWIRE_BIN", ROOT / "build/bin")
    parser.add_argument("--bin", type=Path, default=programs, help="the server's folder")
    parser.add_argument("--backend", default="auto", choices=["auto", "cuda", "cpu"])
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--connections", type=int, help="in place of the client's default")
    parser.add_argument("--chunk-bytes", type=int, help="in place of the client's default")
    args = parser.parse_args()
    count, size, budget = (1 << 16, 16 << 20, 0.1) if args.quick else (1 << 26, 1 << 30, 2.0)
    tuning = {k: v for k in ("connections", "chunk_bytes") if (v := getattr(args, k))}

    flags = ["--listen=127.0.0.1:0", f"--backend={args.backend}"]
    with (
        serving(args.bin / "tensorwire-server", *flags) as server,
        tensorwire.connect(f"127.0.0.1:{server.port}", **tuning) as client,
    ):
        device = client.info()["device"]
        figures = likelihood(client, count, budget) | transfers(client, size, budget)
        figures |= small_call(client, budget / 2)

    labels = {
        "rice_ms": (f"Rice likelihood in NumPy, {count:,} float32", "ms"),
        "rice_building_ms": ("Of that, building the expression", "ms"),
        "rice_scipy_ms": ("The same code on local data, one run", "ms"),
        "put_gb_s": (f"`put` of {size >> 20:,} MiB", "GB/s"),
        "download_gb_s": (f"`numpy(out=)` of {size >> 20:,} MiB", "GB/s"),
        "eval_gb_s": (f"`eval` of {size >> 22:,} MiB, each way", "GB/s"),
        "small_call_us": ("`eval` of 4 KiB", "µs"),
    }
    print(f"| From Python, on {device} | |\n|---|---|")
    for key, (label, unit) in labels.items():
        print(f"| {label} | {figures[key]:,.2f} {unit} |")
    if args.json:
        about = {"device": device, "rice_count": count, "transfer_bytes": size, **tuning}
        args.json.write_text(json.dumps(about | figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
