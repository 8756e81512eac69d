"""Times each case on a server and on a peer, compares their results, and prints rows as JSON.

Inputs are resident before the clock starts, and it stops when the results are.
"""

import argparse
import importlib
import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tensorwire
from harness import BenchError, Row, median_seconds
from routines.cases import Case, cases


def as_tuple(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple) else (results,)


def milliseconds(work: Callable[[], object], seconds: float) -> float:
    """The median of as many runs as fit in about that time, from 3 to 21."""
    start = time.perf_counter()
    work()
    repeats = min(max(int(seconds / (time.perf_counter() - start)), 3), 21)
    return 1e3 * median_seconds(work, repeats, warm_ups=0)


class Peer:
    """NumPy, or CuPy with PyTorch for bfloat16, which CuPy does not give to cuBLAS."""

    def __init__(self, name: str) -> None:
        self.library = importlib.import_module(name)
        self.is_gpu = name == "cupy"

    def prepare(self, case: Case, inputs: list[Any]) -> tuple[str, Callable[[], Sequence[Any]]]:
        """The library's name, and a function that runs the case and waits for it."""
        name = "CuPy" if self.is_gpu else "NumPy"
        if inputs[0].dtype.name != "bfloat16":
            operands = [self.library.asarray(array) for array in inputs]
        elif self.is_gpu:
            name, torch = "PyTorch", importlib.import_module("torch")
            operands = [torch.from_numpy(x.astype(np.float32)).cuda().bfloat16() for x in inputs]
        else:
            operands = [array.astype(np.float32) for array in inputs]

        def run() -> Sequence[Any]:
            results = as_tuple(case.run(*operands))
            if self.is_gpu:
                self.library.cuda.runtime.deviceSynchronize()
            return results

        return name, run

    def own(self, result: Any) -> Any:
        """Any library's result, as an array of the peer's."""
        if hasattr(result, "bfloat16"):
            result = result.float()
        elif isinstance(result, tensorwire.RemoteArray):
            result = result.numpy()
            result = result.astype(np.float32) if result.dtype.name == "bfloat16" else result
        return self.library.asarray(result)

    def free_memory(self) -> None:
        if self.is_gpu:
            self.library.get_default_memory_pool().free_all_blocks()


def agrees(ours: Any, theirs: Any, tolerance: float) -> bool:
    if ours.shape != theirs.shape:
        return False
    if tolerance == 0:
        return bool((ours == theirs).all())
    return bool(
        np.linalg.norm((ours - theirs).ravel()) <= tolerance * np.linalg.norm(theirs.ravel())
    )


def race(
    case: Case, inputs: list[Any], client: tensorwire.Client, peer: Peer, seconds: float
) -> Row:
    resident = [client.put(array) for array in inputs]

    def ours() -> Sequence[Any]:
        results = as_tuple(case.run(*resident))
        if not all(isinstance(result, tensorwire.RemoteArray) for result in results):
            raise BenchError("a result was not computed on the server")
        return tensorwire.persist(*results)

    library, theirs = peer.prepare(case, inputs)
    # These first runs also load libraries and compile kernels.
    first, second = (case.invariants(*map(peer.own, run())) for run in [ours, theirs])
    is_right = all(agrees(a, b, case.tolerance) for a, b in zip(first, second, strict=True))
    del first, second
    return {
        "agrees": is_right,
        "ms": milliseconds(ours, seconds),
        "peer": library,
        "peer_ms": milliseconds(theirs, seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("peer", choices=["cupy", "numpy"])
    parser.add_argument("size", choices=["gpu", "cpu", "quick"])
    parser.add_argument("words", nargs="*", help="only the cases with one in their title or family")
    args = parser.parse_args()
    peer = Peer(args.peer)
    words = args.words or [""]
    chosen = [
        case for case in cases(args.size) if any(w in case.title + case.family for w in words)
    ]
    with ThreadPoolExecutor() as pool:  # In turn, making them would take longer than the races.
        inputs = deque(pool.map(lambda case: case.inputs(), chosen))
    with tensorwire.connect(f"127.0.0.1:{args.port}") as client:
        small = client.put(np.ones(128))
        call_ms = 1e3 * median_seconds(lambda: (small * 2).persist(), 200, warm_ups=20)
        for case in chosen:
            try:
                row = {"title": case.title, "family": case.family, "call_ms": call_ms}
                row |= race(
                    case, inputs.popleft(), client, peer, 0 if args.size == "quick" else 0.3
                )
            except Exception as error:  # noqa: BLE001 - a peer can fail in any way.
                row = {"title": case.title, "error": f"{type(error).__name__}: {error}"}
            print(json.dumps(row), flush=True)
            peer.free_memory()


if __name__ == "__main__":
    main()
