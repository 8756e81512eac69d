"""Dask on four servers that share the card, beside Dask on CuPy's chunks."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import Bench, json_lines, python_environment

SERVERS = 4


def measure(bench: Bench) -> None:
    limit = "--memory-limit=" + ("256MiB" if bench.quick else "12GiB")
    with ExitStack() as stack:
        with ThreadPoolExecutor(SERVERS) as starters:
            servers = starters.map(
                stack.enter_context, [bench.server(limit) for _ in range(SERVERS)]
            )
        addresses = [f"127.0.0.1:{server.port}" for server in servers]
        race = [sys.executable, "-m", "sharded.race", *addresses, *["--quick"] * bench.quick]
        for row in json_lines(*race, env=python_environment()):
            bench.record(row.pop("kind"), **row)
            if not row["agrees"]:
                bench.record("fault", message=f"{row['title']}: the result is not the peer's")
