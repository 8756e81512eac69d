"""The tables of kernels, accuracy and resident jobs."""

import math
import statistics
from contextlib import suppress

from harness import Row
from report.figures import ABSENT, Figures, NotMeasuredError, cell, distinct, markdown, number, size

DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64"]


def ms(row: Row, field: str) -> str:
    return f"{number(row[field])} ms" if field in row else ABSENT


def power_of_two(count: int) -> str:
    return f"2^{count.bit_length() - 1}"


def resident(f: Figures) -> str:
    def line(title: str, row: Row, *fields: str) -> list[str]:
        columns = ["client_ms", "kernel_ms", "first_ms", "compiled_ms", "eager_ms"]
        return [title, *(ms(row, c) if not fields or c in fields else "" for c in columns)]

    lines = [
        line(f"Rice log-likelihood, {power_of_two(row['count'])} {row['dtype']}", row)
        for row in f.rows("rice")
    ]
    with suppress(NotMeasuredError):  # The program measures them in this order.
        row = f.rows("chain", result="kept")[0]
        lines.append(line(f"Five ops, {power_of_two(row['count'])} float32, kept resident", row))
        row = f.rows("chain", result="written")[0]
        lines.append(line("The same, into a resident tensor", row, "client_ms", "kernel_ms"))
        row = f.rows("option")[0]
        paths = f"{power_of_two(row['count'])} float32 paths, in {row['memory_bytes'] >> 10} KiB"
        fields = "client_ms", "kernel_ms", "first_ms", "eager_ms"
        lines.append(line(f"European option, {paths}", row, *fields))
    heading = ["", "tensorwire", "Of which kernels", "First answer"]
    return markdown([*heading, "torch.compile", "PyTorch eager"], lines)


def sums(f: Figures) -> str:
    read = 4 * math.prod(f.rows("copy")[0]["shape"])
    copy = number(2 * read / f.fastest_copy_ms() / 1e6)
    columns = ["client_ms", "pipelined_ms", "kernel_ms", "eager_ms"]
    lines = [
        [
            row["over"].capitalize() + f" of {row['shape']}" * (len(row["shape"]) > 1),
            *(f"{f.share_of_copy(row[c]):.0%}" if c in row else ABSENT for c in columns),
        ]
        for row in f.rows("sum")
    ]
    heading = ["Over", "One call, at the client", "16 calls in flight, at the client", "Kernels"]
    return (
        f"`sum` of {size(read)} of float32, as the share of a copy's {copy} GB/s that it reads at:"
        f"\n\n{markdown([*heading, 'PyTorch eager'], lines)}"
    )


def folds(f: Figures) -> str:
    rows = f.rows("fold")
    lines = [
        [f"`{r['program']}`", str(r["passes"]), ms(r, "ms"), f"{r['gb_s'] / r['copy_gb_s']:.0%}"]
        for r in rows
    ]
    return markdown([f"`x` of shape {rows[0]['shape']}", "Stages", "Time", "Of a copy"], lines)


def planning(f: Figures) -> str:
    def line(program: str) -> list[str]:
        return [
            program.replace("_", " "),
            *map(number, f.values("planning", "us_per_node", program=program)),
        ]

    programs = [name for name in distinct(f.rows("planning"), "program") if name != "erfinv"]
    sizes = [f"{row['nodes']:,} nodes" for row in f.rows("planning", program=programs[0])]
    return markdown(["µs a node", *sizes], map(line, programs))


def largest_programs(f: Figures) -> str:
    lines = [
        [f"{row['steps']:,} {row['of']}", str(row["compiles"]), f"{number(row['seconds'])} s"]
        for row in f.rows("largest")
    ]
    return markdown(["The longest chain that is accepted", "Kernels", "First answer"], lines)


def kernel_cell(row: Row) -> str:
    def share(field: str) -> str:
        return f"{100 * row[field] / row['copy_gb_s']:.0f}" if field in row else ABSENT

    verdict = row.get("flag_gems")
    if verdict in ("right", "wrong"):
        flag_gems = share("flag_gems_gb_s") + "†" * (verdict == "wrong")
    else:
        flag_gems = "–" if verdict == "refused" else ABSENT
    return f"**{share('gb_s')}** / {share('torch_gb_s')} / {flag_gems}"


def kernel_table(f: Figures, layouts: dict[str, str]) -> str:
    lines = []
    for layout, suffix in layouts.items():
        for op in distinct(f.rows("kernel", layout=layout), "op"):
            cells = {r["dtype"]: kernel_cell(r) for r in f.rows("kernel", layout=layout, op=op)}
            lines.append([f"`{op}`{suffix}", *(cells.get(dtype, "") for dtype in DTYPES)])
    return markdown(["", *DTYPES], lines)


def kernels(f: Figures) -> str:
    layouts = {"contiguous": "", "row": ", broadcast row", "transposed": ", transposed"}
    copy = number(f.value("kernel", "copy_gb_s"))
    return f"{kernel_table(f, layouts)}\n\nThe copy ran at {copy} GB/s."


def odd_kernels(f: Figures) -> str:
    return kernel_table(f, {"row-odd": ", broadcast row", "transposed-odd": ", transposed"})


def every_op(f: Figures) -> str:
    def share(row: Row) -> float:
        return float(row["gb_s"] / row["copy_gb_s"])

    def against_torch(row: Row) -> str:
        return f"{row['torch_gb_s'] / row['gb_s']:.2f}" if "torch_gb_s" in row else ""

    rows = f.rows("every_op")
    slow = sorted((row for row in rows if share(row) < 0.95), key=share, reverse=True)
    text = f"{len(rows) - len(slow)} of the {len(rows)} ops run at 95% of a copy or more."
    if not slow:
        return text
    lines = [
        ["Of a copy", *(f"{share(row):.0%}" for row in slow)],
        ["Time, against PyTorch's", *map(against_torch, slow)],
    ]
    return f"{text} The others:\n\n" + markdown(["", *(f"`{row['op']}`" for row in slow)], lines)


def accuracy(f: Figures) -> str:
    def ulp(kind: str, op: str, **where: str) -> str:
        return cell(lambda: f"{f.value(kind, 'ulp', op=op, **where):.2f}").replace(ABSENT, "")

    floats = DTYPES[:4]
    lines = [
        [f"`{op}`", *(ulp("accuracy", op, dtype=d) for d in floats), ulp("torch_accuracy", op)]
        for op in distinct(f.rows("accuracy"), "op")
    ]
    complexes = ["complex32", "none", "complex64", "complex128"]
    lines.insert(1, ["`abs` of complex", *(ulp("accuracy", "abs", dtype=d) for d in complexes), ""])
    return markdown(["", *floats, "PyTorch float32"], lines)


def cpu(f: Figures) -> str:
    def rates(threads: int) -> list[str]:
        rows = f.rows("cpu", threads=threads)
        return [f"{r['gb_s']:.1f} / {theirs(r)}" for r in rows]

    def theirs(row: Row) -> str:
        return f"{row['torch_gb_s']:.1f}" if "torch_gb_s" in row else ABSENT

    lines = [
        [str(threads), *rates(threads), f"{statistics.geometric_mean(ratios):.2f} times"]
        for threads, ratios in f.cpu_ratios().items()
    ]
    ops = [f"`{op}`" for op in distinct(f.rows("cpu"), "op")]
    return markdown(["Threads", *ops, "Geometric mean"], lines)


def pool(f: Figures) -> str:
    bus = f.value("pool", "bus_gb_s")
    lines = [
        [
            str(r["executors"]),
            f"{r['gb_s']:.1f}",
            f"{r['gb_s'] / bus:.0%}",
            f"{r['jobs_at_once']:.1f}",
        ]
        for r in f.rows("pool")
    ]
    heading = ["Executors", "GB/s each way", f"Of the bus's {bus:.1f}", "Jobs on the GPU at once"]
    return markdown(heading, lines)


TABLES = [
    resident,
    sums,
    folds,
    planning,
    largest_programs,
    kernels,
    odd_kernels,
    every_op,
    accuracy,
    cpu,
    pool,
]
