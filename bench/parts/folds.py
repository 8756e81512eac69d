"""The kernels of reductions and scans, beside a copy."""

from harness import Bench, json_lines


def measure(bench: Bench) -> None:
    small = ["--bytes=4MiB", "--repeats=3"] if bench.quick else []
    for row in json_lines(bench.bin / "fold_bench", f"--backend={bench.backend}", *small):
        bench.record("fold", **row)
