"""One caller's large call beside eight costly calls of another, on each backend."""

from harness import Bench, json_lines


def measure(bench: Bench) -> None:
    seconds = "--seconds=0.05" if bench.quick else "--seconds=0.5"
    for backend in dict.fromkeys([bench.backend, "cpu"]):
        for row in json_lines(bench.bin / "neighbours_bench", f"--backend={backend}", seconds):
            bench.record("neighbour", backend=backend, **row)
