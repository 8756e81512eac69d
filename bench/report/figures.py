"""Looking figures up in the results, and writing them down."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness import Row
from results import Results

ABSENT = "n/a"


class NotMeasuredError(Exception):
    pass


class Figures:
    def __init__(self, results: Results) -> None:
        self.results = results

    def rows(self, kind: str, **where: Any) -> list[Row]:
        """At least one. A value in `where` is what the field must equal, or a list of choices."""
        choices = {
            key: value if isinstance(value, list) else [value] for key, value in where.items()
        }
        found = [
            row
            for part in self.results.values()
            for row in part["rows"]
            if row["kind"] == kind and all(row.get(key) in choices[key] for key in choices)
        ]
        if not found:
            raise NotMeasuredError
        return found

    def values(self, kind: str, field: str, **where: Any) -> list[float]:
        found = [row[field] for row in self.rows(kind, **where) if field in row]
        if not found:
            raise NotMeasuredError
        return found

    def value(self, kind: str, field: str, **where: Any) -> float:
        """The median, if it was measured several times."""
        return statistics.median(self.values(kind, field, **where))

    def raced(self, kind: str) -> list[Row]:
        """The rows that PyTorch has a figure in."""
        found = [row for row in self.rows(kind) if "torch_gb_s" in row]
        if not found:
            raise NotMeasuredError
        return found

    def best_triton(self, case: str, op: str) -> Row:
        rows = self.rows("triton", case=case, op=op, peer="triton")
        return max(rows, key=lambda row: row["calls_s"])

    def over_triton(self, case: str, op: str, client: str) -> float:
        theirs: float = self.best_triton(case, op)["calls_s"]
        return self.value("triton", "calls_s", case=case, op=op, peer=client) / theirs

    def fastest_copy_ms(self) -> float:
        """Of what the sums read: ours, or PyTorch's if that was faster."""
        copy = self.rows("copy")[0]
        return min(float(copy[field]) for field in ["kernel_ms", "eager_ms"] if field in copy)

    def share_of_copy(self, sum_ms: float) -> float:
        return self.fastest_copy_ms() / 2 / sum_ms  # The copy moves twice the bytes.

    def cpu_ratios(self) -> dict[int, list[float]]:
        """Each op's speed over PyTorch's, by threads."""
        ratios: dict[int, list[float]] = {}
        for row in self.raced("cpu"):
            ratios.setdefault(row["threads"], []).append(row["gb_s"] / row["torch_gb_s"])
        return ratios


def cell(make: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
    try:
        return make(*arguments, **keywords)
    except NotMeasuredError:
        return ABSENT


def number(value: float) -> str:
    """To three digits, or to its last whole one below 10,000."""
    if isinstance(value, int) or value == 0:
        return f"{value:,.0f}"
    if abs(value) >= 10_000:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def size(count: int) -> str:
    unit = min(3, (count.bit_length() - 1) // 10)
    return f"{count / 1024**unit:.3g} {['B', 'KiB', 'MiB', 'GiB'][unit]}"


def distinct(rows: list[Row], field: str) -> list[Any]:
    return list(dict.fromkeys(row[field] for row in rows))


def markdown(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ["|" + "".join(f" {c} |" if c else " |" for c in row) for row in [heading, *rows]]
    return "\n".join([head, "|---" * len(heading) + "|", *body])
