#!/usr/bin/env python3
"""Races the service against plain TCP, a bare gRPC echo and a Python service, over loopback.

The job is float32 erfinv. GB/s is the payload one way over the round-trip time.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]


@contextmanager
def serving(*command: str | Path) -> Iterator[tuple[int, int]]:
    """Runs a server that logs "listening on HOST:PORT", and gives its port and process id."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            log = ""
            for line in process.stderr:
                log += line
                if "listening on" in line:
                    yield int(line.rsplit(":", 1)[1]), process.pid
                    return
            sys.exit(f"{command[0]} did not start:\n{log}")
        finally:
            process.terminate()


def report_of(*command: str | Path) -> Report:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    report: Report = json.loads(done.stdout)
    return report


def gigabytes(report: Report) -> str:
    return f"{report['gigabytes_per_second']:.2f}"


def latency(report: Report) -> str:
    return f"{report['latency_us']['p50']:,.0f} / {report['latency_us']['p99']:,.0f}"


def calls(report: Report) -> str:
    return f"{report['requests_per_second']:,.0f}"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def cpu_ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return int(fields[11]) + int(fields[12])


@dataclass
class Race:
    bin: Path
    seconds: float
    ours: int
    grpc: int
    tcp: int
    python: int

    def load_command(self, port: int, seconds: float, *flags: str) -> list[str | Path]:
        timing = [f"--duration={seconds}", "--warmup=0.5", "--max-error-rate=0", "--json"]
        return [self.bin / "tensorwire-load", f"--server=127.0.0.1:{port}", *timing, *flags]

    def load(self, port: int, *flags: str) -> Report:
        return report_of(*self.load_command(port, self.seconds, *flags))

    def echo(self, port: int, *flags: str) -> Report:
        return report_of(
            self.bin / "echo_bench", f"--port={port}", f"--seconds={self.seconds}", *flags
        )

    def row(
        self, title: str, show: Callable[[Report], str], size: str, callers: int, stream: bool
    ) -> None:
        flags = [f"--bytes={size}", f"--callers={callers}"]
        ours = [f"--bytes={size}", f"--concurrency={callers}", *(["--stream"] if stream else [])]
        # The echo is fastest with a large call in chunks on streams.
        protocol = "stream" if stream or size.endswith("MiB") else "unary"
        print_row(
            title,
            show(self.load(self.ours, *ours)),
            show(self.echo(self.grpc, *flags, f"--protocol={protocol}")),
            show(self.echo(self.tcp, *flags, "--protocol=tcp")),
            "" if stream else show(self.echo(self.python, *flags, "--is_echo=false")),
        )

    def small_beside_large(self) -> None:
        command = self.load_command(self.ours, self.seconds + 2.5, "--bytes=256MiB")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as large:
            time.sleep(1.5)  # It makes its inputs first.
            small = self.load(self.ours)
            moved = gigabytes(json.loads(large.communicate()[0]))
        title = f"4 KiB while another client moves 256 MiB tensors at {moved} GB/s: p50 / p99 µs"
        print_row(title, latency(small), "", "", "")

    def long_link(self, gigabits: int, size: str) -> None:
        def through_link(port: int, measure: Callable[[int], Report]) -> str:
            flags = [f"--port={port}", "--round_trip_ms=20", f"--gigabits={gigabits}"]
            with serving(self.bin / "delay_proxy", *flags) as (proxy, _):
                return gigabytes(measure(proxy))

        flag = f"--bytes={size}"
        print_row(
            f"One call of {size} with 20 ms of round trip at {gigabits} Gbit/s: GB/s",
            through_link(self.ours, lambda port: self.load(port, flag)),
            through_link(self.grpc, lambda port: self.echo(port, flag, "--protocol=stream")),
            through_link(self.tcp, lambda port: self.echo(port, flag, "--protocol=tcp")),
            "",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder that holds the programs")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    arguments = parser.parse_args()
    programs: Path = arguments.bin

    with ExitStack() as stack:
        server = ["--listen=127.0.0.1:0", f"--backend={arguments.backend}"]
        ours, pid = stack.enter_context(serving(programs / "tensorwire-server", *server))
        grpc, _ = stack.enter_context(serving(programs / "echo_bench"))
        tcp, _ = stack.enter_context(serving(programs / "echo_bench", "--protocol=tcp"))
        python_service = Path(__file__).with_name("python_service.py")
        python, _ = stack.enter_context(serving(sys.executable, python_service))
        race = Race(programs, arguments.seconds, ours, grpc, tcp, python)

        print_row("", "tensorwire", "gRPC echo", "Plain TCP", "Python service")
        print("|---" * 5 + "|")
        race.row("One call of 256 MiB: GB/s", gigabytes, "256MiB", 1, stream=False)
        race.row("4 KiB, one caller: p50 / p99 µs", latency, "4KiB", 1, stream=False)
        race.row("4 KiB, 64 callers, unary: calls/s", calls, "4KiB", 64, stream=False)
        race.row("4 KiB, 64 callers, on streams: calls/s", calls, "4KiB", 64, stream=True)
        race.small_beside_large()
        race.long_link(10, "256MiB")

        time.sleep(1)  # The last connections are still closing.
        ticks = cpu_ticks(pid)
        time.sleep(2)
        print(f"\nIdle for 2 s, the server used {10 * (cpu_ticks(pid) - ticks)} ms of CPU time.")


if __name__ == "__main__":
    main()
