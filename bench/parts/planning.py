"""The time to plan a program whose text is cached, by its shape and size."""

from harness import Bench, json_lines


def measure(bench: Bench) -> None:
    for row in json_lines(bench.bin / "plan_bench", *(["chain"] if bench.quick else [])):
        bench.record("planning", **row)
