#!/usr/bin/env python3
"""Offers a server ten times the load that it can serve, and prints what it does.

The job is float32 erfinv, with --host-memory-limit 256MiB. Each row has a fresh server: a closed
loop finds its peak, four open loops then offer ten times that, and the closed loop runs again.
"""

import argparse
import json
import subprocess
from pathlib import Path

from wire import Report, print_row, serving

SENDERS = 4


def resident_mebibytes(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) >> 10


def overload(programs: Path, backend: str, seconds: float, size: str, callers: int) -> None:
    flags = ["--listen=127.0.0.1:0", f"--backend={backend}", "--host-memory-limit=256MiB"]
    with serving(programs / "tensorwire-server", *flags) as (port, pid):

        def start(*more: str) -> subprocess.Popen[bytes]:
            load = [f"--server=127.0.0.1:{port}", f"--bytes={size}", "--attempts=5", "--json"]
            timing = [f"--duration={seconds}", "--warmup=0.5"]
            command = [str(programs / "tensorwire-load"), *load, *timing, *more]
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

        def finish(load: subprocess.Popen[bytes]) -> Report:
            report: Report = json.loads(load.communicate(timeout=120)[0])
            return report

        def answered(report: Report) -> float:
            return float(report["requests_per_second"])

        subprocess.run(
            [programs / "tensorwire", "eval", "erfinv(x)", "x=[0]", f"--server=127.0.0.1:{port}"],
            check=True,
            capture_output=True,
        )
        idle = resident_mebibytes(pid, "VmRSS")
        peak = answered(finish(start(f"--concurrency={callers}")))
        flood = [
            start(f"--rate={10 * peak / SENDERS:.0f}", f"--concurrency={10 * callers // SENDERS}")
            for _ in range(SENDERS)
        ]
        reports = [finish(load) for load in flood]
        after = finish(start(f"--concurrency={callers}"))
        print_row(
            size,
            f"{peak:,.0f}",
            f"{sum(map(answered, reports)) / peak:.0%}",
            f"{sum(report['errors'] for report in reports):,}",
            f"{sum(report['mismatches'] for report in [*reports, after]):,}",
            f"{resident_mebibytes(pid, 'VmHWM') - idle}",
            f"{answered(after) / peak:.0%}, {after['errors']} errors",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder that holds the programs")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    arguments = parser.parse_args()

    print_row(
        "Operand",
        "Peak, calls/s",
        "Useful under overload",
        "Refused",
        "Wrong",
        "Memory over idle, MiB",
        "Just after",
    )
    print("|---" * 7 + "|")
    for size, callers in [("4KiB", 64), ("1MiB", 32), ("16MiB", 4)]:
        overload(arguments.bin, arguments.backend, arguments.seconds, size, callers)


if __name__ == "__main__":
    main()
