"""Real servers for the tests, and a proxy that refuses on cue."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("TENSORWIRE_BIN", ROOT / "build/bin")).resolve()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)
    return value


def assert_same(actual, expected):
    """In values, shape and dtype."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def run_python(*arguments):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tls_flags(pem):
    """For a server named service.test, with mutual TLS."""
    files = {"cert": "service.test.crt", "key": "service.test.key", "client-ca": "client.crt"}
    return [f"--tls-{flag}={pem / name}" for flag, name in files.items()]


def tls_options(pem, ca="service.test", me="client"):
    mine = {"tls_cert": pem / f"{me}.crt", "tls_key": pem / f"{me}.key"} if me else {}
    return {"tls_ca": pem / f"{ca}.crt", **mine}


class Server:
    def __init__(self, *flags, listen="127.0.0.1:0"):
        flags = ["--listen", listen, "--backend", "cpu", "--spin-us", "0", *map(str, flags)]
        own = {k: v for k, v in os.environ.items() if not k.startswith("TENSORWIRE_")}
        with tempfile.NamedTemporaryFile() as log:
            self.process = subprocess.Popen(
                [BIN / "tensorwire-server", *flags], stdout=log, stderr=log, env=own
            )

            def listening():
                text = Path(log.name).read_text()
                assert self.process.poll() is None, text
                return re.search(r"listening on (\S+).*\n", text)

            self.address = eventually(listening)[1].rstrip(",")

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait(timeout=60)


@dataclass
class Refusal:
    code: grpc.StatusCode
    reason: str | None
    message: str = "on cue"


class Proxy(grpc.GenericRpcHandler):
    """`cue` gets the number of each Evaluate. It gives None, a response, a `Refusal`, a code and a
    hint, or OK for no message at all."""

    def __init__(self, address):
        self.cue, self.seen = lambda number: None, []
        self.peers = []  # Of each Evaluate.
        self.metadata = []  # The method and the metadata of every call.
        self._lock = threading.Lock()
        self.channel = grpc.insecure_channel(address)
        self.server = grpc.server(ThreadPoolExecutor(4), handlers=[self])
        self.port = self.server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{self.port}"
        self.server.start()

    def stop(self):
        self.server.stop(0).wait()
        self.channel.close()

    def tokens(self):
        return {metadata.get("authorization") for _, metadata in self.metadata}

    def service(self, details):
        method = details.method.rpartition("/")[2]
        if method == "Watch":
            return None  # gRPC takes a server that has no health service to be healthy.
        self.metadata.append((method, dict(details.invocation_metadata)))

        def answer(request, context):
            cue = None
            if method == "Evaluate":
                with self._lock:
                    self.seen.append((time.monotonic(), request, context))
                    self.peers.append(context.peer())
                    number = len(self.seen) - 1
                cue = self.cue(number)
            if isinstance(cue, Refusal):
                context.set_trailing_metadata(
                    [("tensorwire-reason", cue.reason)] * bool(cue.reason)
                )
                context.abort(cue.code, cue.message)
            if isinstance(cue, tuple):
                context.set_trailing_metadata([("grpc-retry-pushback-ms", x) for x in cue[1:]])
                context.abort(cue[0], "on cue")
            if cue is not grpc.StatusCode.OK:
                yield cue or self.channel.unary_unary(details.method)(request)

        return grpc.unary_stream_rpc_method_handler(answer)
