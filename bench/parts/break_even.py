"""Four float32 jobs by size: through the service over loopback, and on the caller's own CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import torch

from harness import KIB, Bench, median_seconds
from peers import formulas, torch_formulas


@dataclass(frozen=True)
class Job:
    program: str
    range: tuple[float, float]
    # Each takes two operands and a destination. A lone op is spared allocating its result.
    numpy: Callable[[Any, Any, Any], Any]
    torch: Callable[[Any, Any, Any], Any]
    operands_sent: int  # With 0 the operand is resident, and one number comes back.


JOBS = {
    "abs": Job(
        "abs(x)",
        (-20, 20),
        lambda x, _, out: np.abs(x, out=out),
        lambda x, _, out: torch.abs(x, out=out),
        operands_sent=1,
    ),
    "i0e": Job(
        "i0e(x)",
        (-20, 20),
        lambda x, _, out: scipy.special.i0e(x, out=out),
        lambda x, _, out: torch.special.i0e(x, out=out),
        operands_sent=1,
    ),
    "chain": Job(
        formulas.CHAIN,
        (-0.999, 0.999),
        lambda x, y, _: formulas.chain(x, y),
        lambda x, y, _: torch_formulas.chain(x, y),
        operands_sent=2,
    ),
    "rice": Job(
        formulas.RICE,
        (0.5, 8),
        lambda m, *_: formulas.rice(m, 4.0, 1.5),
        lambda m, *_: torch_formulas.rice(m, 4.0, 1.5),
        operands_sent=0,
    ),
}


def local_microseconds(work: Callable[[], Any]) -> float:
    """After a first call, the median of about 0.1 s of calls, and of one at least."""
    first = median_seconds(work, repeats=1, warm_ups=0)
    return 1e6 * median_seconds(work, min(2000, max(1, int(0.1 / first))), warm_ups=0)


def measure(bench: Bench) -> None:
    sizes = [4 * KIB * 4**k for k in range(5 if bench.quick else 8)]
    remote: dict[str, dict[int, float]] = {}
    with bench.server() as server:  # It is gone before PyTorch's threads start.
        for name, job in JOBS.items():
            flags = [f"--program={job.program}", "--range={},{}".format(*job.range)]
            if job.operands_sent == 0:
                flags += ["--resident", "--set=a=4,s2=1.5"]
            flags.append("--bytes=" + ",".join(map(str, sizes)))
            with bench.attempt(name):
                runs = bench.load(server, 0.05 if bench.quick else 0.25, *flags, warmup=0.1)["runs"]
                remote[name] = {each["bytes"]: each["latency_us"]["p50"] for each in runs}

    random = np.random.default_rng(1)
    for name, loopback_us in remote.items():
        job = JOBS[name]
        values = random.uniform(*job.range, (3, sizes[-1] // 4)).astype(np.float32)
        for size in sizes:
            arrays = list(values[:, : size // 4])
            bench.record(
                "break_even",
                job=name,
                bytes=size,
                operands_sent=job.operands_sent,
                loopback_us=loopback_us[size],
                numpy_us=local_microseconds(partial(job.numpy, *arrays)),
                torch_us=local_microseconds(partial(job.torch, *map(torch.from_numpy, arrays))),
                torch_threads=torch.get_num_threads(),
            )
