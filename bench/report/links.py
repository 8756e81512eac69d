"""What a call measured over loopback would take on a real link. All of this is computed."""

import math

from harness import MIB, Row

GIGABITS = [1, 10, 100]
ROUND_TRIP_US = 100
CHUNK_BYTES = 2 * MIB  # These two are the client library's.
FEWEST_CHUNKS = 4
JOBS = {
    "abs": "abs(x)",
    "i0e": "i0e(x)",
    "chain": "Five ops, fused",
    "rice": "Rice likelihood, resident",
}
LOCALS = {"numpy_us": "NumPy and SciPy, one core", "torch_us": "PyTorch, all cores"}


def microseconds(row: Row, gigabits: int | None) -> float:
    """None is loopback itself.

    The first chunk's way up and the last one's way down overlap with nothing. The other chunks
    travel while the service works, and the slower of the two sets the pace.
    """
    measured: float = row["loopback_us"]
    if gigabits is None:
        return measured
    bytes_per_us = gigabits * 125
    up: int = row["operands_sent"] * row["bytes"]
    first_up = up if up <= CHUNK_BYTES else min(up / FEWEST_CHUNKS, CHUNK_BYTES)
    last_down: float = first_up / row["operands_sent"] if up else 0
    ends = (first_up + last_down) / bytes_per_us
    return ROUND_TRIP_US + ends + max(measured, (up - first_up) / bytes_per_us)


def speed_up(row: Row, local: str, gigabits: int | None) -> float:
    return float(row[local]) / microseconds(row, gigabits)


def break_even(rows: list[Row], local: str, gigabits: int | None) -> int | None:
    """The smallest size from which the service wins at every size measured."""
    losses = [row["bytes"] for row in rows if speed_up(row, local, gigabits) <= 1]
    last_loss = max(losses, default=-math.inf)
    return min((row["bytes"] for row in rows if row["bytes"] > last_loss), default=None)
