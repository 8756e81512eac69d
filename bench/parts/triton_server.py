"""The core ops on NVIDIA Triton Inference Server and on ours, driven by one perf_analyzer command.

Ours is also driven by its own client. Every op runs the two cases that have targets, and erfinv
some more.
"""

import csv
import importlib.util
import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired

import numpy as np

from harness import KIB, MIB, Bench, BenchError, Row, Server, check, rates, run
from peers import triton_host
from peers.triton_host import Model


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    bytes: int
    callers: int
    models: list[Model]  # Those that could be Triton's best.
    stream: bool = False


def cases(quick: bool) -> list[Case]:
    def models(op: str, *instances: int, batching: bool = False) -> list[Model]:
        return [Model(op, count, batching) for count in ([1] if quick else instances)]

    small, large = 4 * KIB, 2 * MIB if quick else 64 * MIB
    found = [
        Case("lone", "erfinv", small, 1, models("erfinv", 1)),
        Case("streams", "erfinv", small, 64, models("erfinv", 4, 8, batching=True), stream=True),
        Case("four_large", "erfinv", large, 4, models("erfinv", 4)),
    ]
    for op in triton_host.REFERENCES:
        instances = [4, 8] if op == "erfinv" else [8]  # On 16 cores, 16 are slower than either.
        found.append(Case("unary", op, small, 64, models(op, *instances, batching=True)))
        found.append(Case("large", op, large, 1, models(op, 1)))
    return found


def find_program(given: Path | None, package: str, inside: str, wheel: str) -> Path:
    if given is None:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            flag = "--" + Path(inside).name.replace("_", "-")
            raise BenchError(f"{Path(inside).name} is missing: install {wheel}, or give {flag}")
        given = Path(spec.origin).parent / inside
    if not (given.is_file() and os.access(given, os.X_OK)):
        raise BenchError(f"{given} is not a program")
    return given.absolute()


def analyze(bench: Bench, program: Path, port: int, model: str, case: Case) -> Row:
    """Nothing but the port and the model's name depends on which server it is."""
    names = triton_host.inputs_of(case.op)
    inputs = bench.scratch / f"inputs-{case.bytes}-{len(names)}"
    if not inputs.exists():  # Its own random input is bytes, half of them outside erfinv's domain.
        inputs.mkdir()
        random = np.random.default_rng(1)
        for name in names:
            random.uniform(-0.999, 0.999, case.bytes // 4).astype(np.float32).tofile(inputs / name)
    counted = case.bytes >= MIB  # It keeps every payload, so large calls must be few.
    if counted:
        length = [f"--warmup-request-count={case.callers}", f"--request-count={4 + case.callers}"]
    else:  # Three windows, however they differ.
        window = 200 if bench.quick else 500
        warmup = f"--warmup-request-count={10 * case.callers + 200}"
        length = [warmup, f"--measurement-interval={window}", "--stability-percentage=999"]
    report = bench.scratch / "perf_analyzer.csv"
    report.unlink(missing_ok=True)
    command = partial(
        run,
        program,
        *["-i", "grpc", "-u", f"127.0.0.1:{port}", "-m", model, "-f", str(report)],
        *(f"--shape={name}:{case.bytes // 4}" for name in names),
        f"--input-data={inputs}",
        f"--concurrency-range={case.callers}",
        *(["--streaming", "--async"] if case.stream else []),
        *length,
        "--verbose-csv",
        env=os.environ | triton_host.TUNED_MALLOC,
        timeout=15,
    )
    try:
        check(command())
    except TimeoutExpired:  # With --request-count it can wait on after its last worker has ended.
        check(command())
    row = next(csv.DictReader(report.read_text().splitlines()))
    calls = float(row["Inferences/Second"])
    if counted:  # It would divide the count by a time rounded up to whole seconds.
        calls = case.callers / float(row["Avg latency"]) * 1e6
    return {
        "calls_s": calls,
        "gb_s": calls * len(names) * case.bytes / 1e9,
        "p50_us": float(row["p50 latency"]),
        "p99_us": float(row["p99 latency"]),
    }


def race(bench: Bench, case: Case, analyzer: Path, ours: Server, theirs: int | None) -> None:
    record = partial(bench.record, "triton", case=case.name, op=case.op)
    title = f"{case.name} {case.op}"
    with bench.attempt(f"{title} with tensorwire-load"):
        program = f"{case.op}({', '.join(triton_host.inputs_of(case.op))})"
        flags = [f"--program={program}", f"--bytes={case.bytes}", f"--concurrency={case.callers}"]
        flags += ["--stream"] if case.stream else []
        record(peer="load", **rates(bench.load(ours, 0.2 if bench.quick else 0.6, *flags)))
    with bench.attempt(f"{title} with perf_analyzer and tensorwire"):
        record(peer="perf_analyzer", **analyze(bench, analyzer, ours.port, f"{case.op}_fp32", case))
    if theirs is None:
        return
    for model in case.models:
        with bench.attempt(f"{title} with Triton's {model.name}"):
            figures = analyze(bench, analyzer, theirs, model.name, case)
            record(peer="triton", instances=model.instances, batching=model.batching, **figures)


def measure(bench: Bench) -> None:
    analyzer = find_program(
        bench.perf_analyzer, "perf_analyzer", "bin/perf_analyzer", "perf-analyzer"
    )
    todo = cases(bench.quick)
    with ExitStack() as stack:
        ours = stack.enter_context(bench.server())
        theirs = None
        with bench.attempt("Triton"):
            program = find_program(
                bench.tritonserver, "pytriton", "tritonserver/bin/tritonserver", "nvidia-pytriton"
            )
            models = {model for case in todo for model in case.models}
            theirs = triton_host.start(bench, stack, program, models)
        for case in todo:
            race(bench, case, analyzer, ours, theirs)
