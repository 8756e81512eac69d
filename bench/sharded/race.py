"""Times each job on one Dask cluster, first with remote chunks and then with the peer's, compares
the results, and prints rows as JSON.

Chunks are in place before the clock starts. It stops when the result has reached this process.
"""

import argparse
import json
import logging
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import distributed
import numpy as np

import tensorwire.dask

COLUMNS = 256
SMALL_CHUNK = 2048  # Of float64. It is too large for the client to keep, so each result is stored.

Convert = Callable[[Any], Any]


class Timed(NamedTuple):
    result: Any
    ms: float


JOBS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "reduction": ("Fused reduction", lambda x: (np.log1p(x * x) + np.exp(-abs(x))).mean()),
    "product": ("Tall product", lambda x: x.T @ x),
}


def timed(lazy: Any, runs: int) -> Timed:
    """The median, after a run that also compiles. Each waits until the scheduler has forgotten the
    last, whose results it would otherwise get for free."""
    tasks = distributed.get_client().cluster.scheduler.tasks
    before, times = set(tasks), []
    for _ in range(1 + runs):
        start = time.perf_counter()
        result = lazy.compute()
        times.append(time.perf_counter() - start)
        while set(tasks) - before:
            time.sleep(0.01)
    return Timed(result, 1e3 * statistics.median(times[1:]))


def to_cupy(array: da.Array) -> da.Array:
    import cupy

    distributed.get_client().run(pickle_cupy_chunks)
    return array.map_blocks(cupy.asarray, meta=cupy.empty((0,) * array.ndim, array.dtype))


def from_cupy(array: da.Array) -> da.Array:
    import cupy

    return array.map_blocks(cupy.asnumpy, meta=np.empty((0,) * array.ndim, array.dtype))


def pickle_cupy_chunks() -> None:
    """Dask's own way to send them needs Numba or RMM. Both ways go through the host's memory."""
    distributed.protocol.dask_serialize.register_lazy("cupy", lambda: None)


def to_remote(array: da.Array) -> da.Array:
    return array.to_backend("tensorwire")


def run_jobs(enter: Convert, leave: Convert, quick: bool) -> dict[str, Timed]:
    """On 32 chunks of 128 MiB. `enter` takes NumPy's chunks, and `leave` gives them."""
    chunks, rows = (8, 1 << 10) if quick else (32, 1 << 17)
    rng = da.random.default_rng(0)
    local = rng.random((chunks * rows, COLUMNS), np.float32, chunks=(rows, -1))
    x = enter(local).persist()
    distributed.wait(x)
    results = {name: leave(job(x)) for name, (_, job) in JOBS.items()}
    return {name: timed(lazy, 3 if quick else 11) for name, lazy in results.items()}


def run_chain(convert: Convert, steps: int) -> Timed:
    """Tasks that follow one another and do next to nothing. The time is the median on their workers,
    since the waits of Dask's batched messages would hide ours in that of the whole chain."""
    x = dask.delayed(convert)(np.arange(float(SMALL_CHUNK)))
    for _ in range(steps):
        x = x + 1.0
    with distributed.get_task_stream() as stream:
        total = dask.delayed(float)(x.sum()).compute()
    spans = [span for task in stream.data for span in task["startstops"]]
    seconds = [span["stop"] - span["start"] for span in spans if span["action"] == "compute"]
    return Timed(total, 1e3 * statistics.median(seconds))


def report(kind: str, ours: Timed, theirs: Timed, **fields: str) -> None:
    agrees = bool(np.allclose(ours.result, theirs.result, rtol=1e-3, atol=0))
    row = {"kind": kind, **fields, "agrees": agrees, "ms": ours.ms, "peer_ms": theirs.ms}
    print(json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("addresses", nargs="+")
    parser.add_argument("--quick", action="store_true", help="small jobs, beside NumPy's chunks")
    args = parser.parse_args()
    steps = 100 if args.quick else 300
    enter, leave = (da.asarray, da.asarray) if args.quick else (to_cupy, from_cupy)
    dask.config.set({"distributed.diagnostics.nvml": False})  # Its polling would be in the times.
    with distributed.Client(
        n_workers=len(args.addresses),
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    ) as cluster:
        bare = run_chain(np.asarray, steps)
        tensorwire.dask.connect(cluster, ",".join(args.addresses))
        report("sharded_task", run_chain(tensorwire.numpy.asarray, steps), bare, title="A chain")
        ours = run_jobs(to_remote, tensorwire.dask.to_numpy, args.quick)
        cluster.unregister_worker_plugin("tensorwire")
        for name, theirs in run_jobs(enter, leave, args.quick).items():
            report("sharded", ours[name], theirs, job=name, title=JOBS[name][0])


if __name__ == "__main__":
    main()
