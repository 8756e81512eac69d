"""Runs NVIDIA Triton Inference Server, with the core ops as float32 models.

The nvidia-pytriton wheel has only Triton's Python backend. Its server is run directly, without
PyTriton's proxy.
"""

import json
import os
import re
import shutil
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from harness import BENCH, MIB, Bench, BenchError, Server, serving

REFERENCES: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "exp2": np.exp2,
    "erfinv": scipy.special.erfinv,
    "i0e": scipy.special.i0e,
    "logaddexp2": np.logaddexp2,
}

# Speeds up large messages in programs that use glibc's allocator.
TUNED_MALLOC = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(1024 * MIB),
    "MALLOC_TOP_PAD_": str(64 * MIB),
}


def inputs_of(op: str) -> list[str]:
    return ["x", "y"] if op == "logaddexp2" else ["x"]


@dataclass(frozen=True)
class Model:
    op: str
    instances: int
    batching: bool

    @property
    def name(self) -> str:
        return f"{self.op}_fp32_{self.instances}{'_batching' if self.batching else ''}"

    def config(self, device: str) -> str:
        inputs = [
            f'input {{ name: "{x}" data_type: TYPE_FP32 dims: -1 }}' for x in inputs_of(self.op)
        ]
        # The model moves its data to the GPU itself, so Triton is spared its CUDA IPC.
        return f"""
            backend: "python"
            {" ".join(inputs)}
            output {{ name: "out" data_type: TYPE_FP32 dims: -1 }}
            instance_group {{ count: {self.instances} kind: KIND_CPU }}
            parameters {{ key: "op" value {{ string_value: "{self.op}" }} }}
            parameters {{ key: "device" value {{ string_value: "{device}" }} }}
            {"max_batch_size: 64 dynamic_batching {}" if self.batching else ""}
        """


def free_ports(count: int) -> list[int]:
    """Triton does not say which port it took for 0."""
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def serve(
    bench: Bench, program: Path, models: set[Model], grpc_port: int, http_port: int
) -> AbstractContextManager[Server]:
    home = program.parents[1]
    python = "{}.{}".format(*sys.version_info)
    stub = home / "python_backend_stubs" / python / "triton_python_backend_stub"
    if not stub.is_file():
        raise BenchError(f"{stub} is missing: this needs nvidia-pytriton's, for Python {python}")
    backends, folder = bench.scratch / "backends", bench.scratch / "models"
    shutil.copytree(home / "backends", backends)
    shutil.copy(stub, backends / "python")
    for model in models:
        (folder / model.name / "1").mkdir(parents=True)
        (folder / model.name / "config.pbtxt").write_text(model.config(bench.backend))
        shutil.copy(BENCH / "peers/triton_model.py", folder / model.name / "1/model.py")

    # The stub embeds Python, and has to find its library and our packages.
    prefix = Path(sys.base_prefix)
    libraries = [home.parents[1] / "nvidia_pytriton.libs", prefix / "lib"]
    inherited = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    env = (
        os.environ
        | TUNED_MALLOC
        | {
            "LD_LIBRARY_PATH": ":".join(map(str, [*libraries, *inherited])),
            "PYTHONHOME": str(prefix),
            "PYTHONPATH": ":".join(path for path in sys.path if path.endswith("-packages")),
        }
    )
    return serving(
        program,
        f"--model-repository={folder}",
        f"--backend-directory={backends}",
        "--disable-auto-complete-config",
        f"--model-load-thread-count={len(models)}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={grpc_port}",
        "--grpc-infer-allocation-pool-size=128",
        "--http-address=127.0.0.1",
        f"--http-port={http_port}",
        "--allow-metrics=false",
        "--exit-timeout-secs=5",
        ready="Started HTTPService",
        env=env,
    )


def wait_for_port(port: int) -> None:
    """Triton logs that it has started before it listens."""
    for _ in range(200):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise BenchError(f"Triton started, but does not listen on port {port}")


def check_answer(http_port: int, model: Model, seed: int) -> None:
    """perf_analyzer does not look at the answers, and would count empty ones."""
    names = inputs_of(model.op)
    operands = np.random.default_rng(seed).uniform(-0.9, 0.9, (len(names), 1024)).astype(np.float32)
    shape = [1, 1024] if model.batching else [1024]
    inputs = [
        {"name": name, "datatype": "FP32", "shape": shape, "data": operand.tolist()}
        for name, operand in zip(names, operands, strict=True)
    ]
    with closing(HTTPConnection("127.0.0.1", http_port, timeout=30)) as connection:
        connection.request("POST", f"/v2/models/{model.name}/infer", json.dumps({"inputs": inputs}))
        reply = json.load(connection.getresponse())
    got = reply["outputs"][0]["data"] if "outputs" in reply else []
    want = REFERENCES[model.op](*operands)
    if len(got) != want.size or not np.allclose(got, want, rtol=1e-5, atol=1e-6):
        raise BenchError(f"Triton's {model.name} answered wrongly: {str(reply)[:500]}")


def start(bench: Bench, stack: ExitStack, program: Path, models: set[Model]) -> int:
    """Gives its gRPC port, once each model has answered rightly."""
    grpc_port, http_port = free_ports(2)
    server = stack.enter_context(serve(bench, program, models, grpc_port, http_port))
    wait_for_port(http_port)
    with ThreadPoolExecutor(16) as callers:  # Enough to form batches.
        for model in models:
            list(callers.map(partial(check_answer, http_port, model), range(32)))
    bench.record("triton_version", version=re.findall(r"server_version +\| (\S+)", server.log)[0])
    return grpc_port
