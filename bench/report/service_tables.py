"""The tables of the host, the wire, Triton, Python, the break-even and stress."""

import statistics
from collections.abc import Callable

import results
from report import links
from report.figures import ABSENT, Figures, cell, distinct, markdown, number, size


def hosts(f: Figures) -> str:
    packages = {"torch": "PyTorch", "numpy": "NumPy", "scipy": "SciPy", "flag_gems": "FlagGems"}
    parts_on: dict[str, list[str]] = {}
    for name, part in f.results.items():
        host = part["host"]
        gpu = f"{host['gpu']} (driver {host['driver']})" if "gpu" in host else "no GPU"
        versions = ", ".join(f"{title} {host[p]}" for p, title in packages.items() if p in host)
        machine = f"{gpu} and {host['cores']} cores of {host['cpu']}, with {versions}"
        parts_on.setdefault(machine, []).append(f"`{name}`")
    lines = [
        f"Measured on {machine}" + (f": {', '.join(names)}." if len(parts_on) > 1 else ".")
        for machine, names in parts_on.items()
    ]
    lines.append(f"The parts took {sum(p['seconds'] for p in f.results.values()):.0f} s in all.")
    faults = [fault for part in f.results.values() for fault in results.faults(part)]
    if faults:
        lines += ["", "Not measured:", "", *(f"- {fault}" for fault in faults)]
    return "\n".join(lines)


def wire(f: Figures) -> str:
    def figure(case: str, field: str, peer: str) -> str:
        values = f.values("wire", field, case=case, peer=peer)
        median = number(f.value("wire", field, case=case, peer=peer))
        has_range = peer == "tensorwire" and len(values) > 1
        return median + f" ({number(min(values))} to {number(max(values))})" * has_range

    peers = {
        "tensorwire": "tensorwire",
        "tls": "With TLS",
        "grpc": "gRPC echo",
        "tcp": "Plain TCP",
        "python": "Python service",
    }
    rows = [  # With how many of the peers take part.
        ("One call of 256 MiB, GB/s", "large", "gb_s", 5),
        ("4 KiB, one caller, p50 µs", "lone", "p50_us", 5),
        ("The same, p99 µs", "lone", "p99_us", 5),
        ("4 KiB, 64 callers, unary calls/s", "unary", "calls_s", 5),
        ("The same on streams", "streams", "calls_s", 4),
        ("4 KiB while another client moves 256 MiB tensors, p99 µs", "beside_large", "p99_us", 2),
        ("That client's GB/s", "beside_large", "large_gb_s", 2),
        ("256 MiB with a 20 ms round trip at 10 Gbit/s, GB/s", "long_link", "gb_s", 4),
    ]
    f.rows("wire")
    lines = [
        [title, *(cell(figure, case, field, p) if k < count else "" for k, p in enumerate(peers))]
        for title, case, field, count in rows
    ]
    return markdown(["", *peers.values()], lines)


def idle(f: Figures) -> str:
    row = f.rows("idle")[0]
    threads = [f"{number(ms)} in `{name}`" for name, ms in row["threads_ms"].items()]
    where = f": {', '.join(threads)}" if threads else ""
    return f"Idle for {row['seconds']} s, the server used {number(row['cpu_ms'])} ms of CPU time{where}."


def sizes(f: Figures) -> str:
    lines = [
        [
            f"{row['count']:,} {row['dtype']} ({size(row['bytes'])})",
            number(row["seconds"]),
            number(row["bytes"] / row["seconds"] / 1e9),
            f"{row['growth_mib']} MiB" if "growth_mib" in row else ABSENT,
        ]
        for row in f.rows("size")
    ]
    return markdown(["Elements", "Seconds", "GB/s", "The server's peak growth so far"], lines)


TRITON_ROWS = [
    ("4 KiB, one caller, calls/s", "lone", "calls_s"),
    ("4 KiB, 64 callers, calls/s", "unary", "calls_s"),
    ("The same on streams", "streams", "calls_s"),
    ("64 MiB, one caller, GB/s", "large", "gb_s"),
    ("64 MiB, four callers, GB/s", "four_large", "gb_s"),
]


def triton(f: Figures) -> str:
    def theirs(case: str, op: str, field: str) -> str:
        return number(f.best_triton(case, op)[field])

    def setting(case: str, op: str) -> str:
        best = f.best_triton(case, op)
        return str(best["instances"]) + (", batching" if best["batching"] else "")

    def ours(case: str, op: str, field: str, client: str) -> str:
        value = f.value("triton", field, case=case, op=op, peer=client)
        return f"{number(value)} ({cell(lambda: f'{f.over_triton(case, op, client):.1f} times')})"

    heading = [
        "",
        "Op",
        f"Triton {f.rows('triton_version')[0]['version']}, `perf_analyzer`",
        "Its instances",
        "tensorwire, `perf_analyzer`",
        "tensorwire, our client",
    ]
    lines = [
        [title * (k == 0), f"`{op}`", cell(theirs, case, op, field), cell(setting, case, op)]
        + [cell(ours, case, op, field, client) for client in ["perf_analyzer", "load"]]
        for title, case, field in TRITON_ROWS
        for k, op in enumerate(distinct([r for r in f.rows("triton") if r["case"] == case], "op"))
    ]
    return markdown(heading, lines)


def python_api(f: Figures) -> str:
    row = f.rows("python")[0]
    moved = row["transfer_bytes"]
    lines = [
        (f"Rice log-likelihood written in NumPy, {row['rice_count']:,} float32", "rice_ms", "ms"),
        ("Of which building the expression", "rice_building_ms", "ms"),
        ("The same code on local data, one run", "rice_scipy_ms", "ms"),
        (f"`put` of {size(moved)}", "put_gb_s", "GB/s"),
        (f"`numpy(out=)` of {size(moved)}", "download_gb_s", "GB/s"),
        (f"`eval` of {size(moved // 4)}, each way", "eval_gb_s", "GB/s"),
        ("`eval` of 4 KiB", "small_call_us", "µs"),
    ]
    cells = [[title, f"{number(row[field])} {unit}"] for title, field, unit in lines]
    return markdown(["", "Measured"], cells)


def break_even(f: Figures) -> str:
    def wins_from(job: str, local: str, gigabits: int | None) -> str:
        rows = f.rows("break_even", job=job)
        smallest = links.break_even(rows, local, gigabits)
        at_largest = links.speed_up(rows[-1], local, gigabits)
        return f"{size(smallest) if smallest else '**loses**'} ({float(f'{at_largest:.2g}'):,g})"

    lines = [
        [links.JOBS[job], title, *(wins_from(job, local, g) for g in [None, *links.GIGABITS[::-1]])]
        for job in distinct(f.rows("break_even"), "job")
        for local, title in links.LOCALS.items()
    ]
    computed = [f"{gigabits} Gbit/s, computed" for gigabits in links.GIGABITS[::-1]]
    return markdown(["Job", "Against", "Loopback, measured", *computed], lines)


def overload(f: Figures) -> str:
    lines = [
        [
            size(row["bytes"]),
            number(row["peak_calls_s"]),
            f"{row['useful']:.0%}",
            number(row["refused"]),
            f"{row['over_idle_mib']:,} MiB",
            f"{row['after']:.0%}, with {row['errors_after']} errors",
        ]
        for row in f.rows("overload")
    ]
    heading = ["Operand", "Peak, calls/s", "Useful throughput, of the peak", "Calls that failed"]
    return markdown([*heading, "Peak memory over idle", "Just after"], lines)


def refusals(f: Figures) -> str:
    lines = [[row["request"], f"{number(row['ms'])} ms"] for row in f.rows("refusal")]
    return markdown(["Request", "Refused in"], lines)


def neighbours(f: Figures) -> str:
    def line(backend: str) -> list[str]:
        def column(pick: Callable[[list[float]], float], field: str) -> str:
            return f"{number(pick(f.values('neighbour', field, backend=backend)))} ms"

        alone = column(statistics.median, "alone_ms")
        return [
            backend,
            alone,
            *(column(max, c) for c in ["median_ms", "worst_ms", "until_idle_ms"]),
        ]

    heading = ["Backend", "Alone", "Beside them: median", "Worst call", "Idle after a cancel"]
    return markdown(heading, map(line, distinct(f.rows("neighbour"), "backend")))


def soak(f: Figures) -> str:
    rows = f.rows("soak_memory")
    lines = [
        [f"{row['calls']:,} calls", f"{row['host_mib']:,} MiB", f"{row['gpu_mib']:,} MiB"]
        for row in [rows[0], rows[(len(rows) - 1) // 2], rows[-1]]
    ]
    return markdown(["After", "Resident set", "GPU memory"], lines)


TABLES = [
    hosts,
    wire,
    idle,
    sizes,
    triton,
    python_api,
    break_even,
    overload,
    refusals,
    neighbours,
    soak,
]
