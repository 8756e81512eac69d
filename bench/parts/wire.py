"""float32 erfinv over loopback, with TLS off and on, beside two echoes and a Python service."""

import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import BENCH, Bench, BenchError, Row, Server, check, rates, run, serving

# For each case: whether its calls are large, the callers, and whether they use streams.
CASES = {
    "large": (True, 1, False),
    "lone": (False, 1, False),
    "unary": (False, 64, False),
    "streams": (False, 64, True),
}
OURS = ["tensorwire", "tls"]
# Hosts are noisy, so those that the targets rest on take turns several times.
REPEATED = [*OURS, "grpc"]


def cpu_nanoseconds(pid: int) -> Counter[tuple[str, str]]:
    """Of a process's living threads, by id and name."""
    used: Counter[tuple[str, str]] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name = (thread / "comm").read_text().strip()
            used[thread.name, name] = int((thread / "schedstat").read_text().split()[0])
    if not used.total():
        raise BenchError(f"/proc/{pid}/task/*/schedstat does not give the threads' CPU time")
    return used


class Race:
    def __init__(self, bench: Bench, stack: ExitStack) -> None:
        self.bench = bench
        self.seconds = 0.2 if bench.quick else 0.6
        self.large = "--bytes=8MiB" if bench.quick else "--bytes=256MiB"
        self.certificate = bench.scratch / "server.crt"
        self.servers = {
            "tensorwire": stack.enter_context(bench.server()),
            "grpc": stack.enter_context(serving(bench.bin / "echo_bench")),
            "tcp": stack.enter_context(serving(bench.bin / "echo_bench", "--protocol=tcp")),
        }
        with bench.attempt("TLS"):
            self.servers["tls"] = stack.enter_context(bench.server(*self.tls_flags()))
        with bench.attempt("the Python service"):
            service = serving(sys.executable, BENCH / "peers/python_service.py")
            self.servers["python"] = stack.enter_context(service)

    def tls_flags(self) -> list[str]:
        key = self.bench.scratch / "server.key"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        names = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
        check(run("openssl", *request.split(), *names, "-out", self.certificate, "-keyout", key))
        return [f"--tls-cert={self.certificate}", f"--tls-key={key}"]

    def call(self, peer: str, server: Server, case: str, extra_seconds: float = 0) -> Row:
        large, callers, stream = CASES[case]
        size = self.large if large else "--bytes=4KiB"
        seconds = self.seconds + extra_seconds
        if peer in OURS:
            flags = [size, f"--concurrency={callers}", *(["--stream"] if stream else [])]
            if peer == "tls":
                flags.append(f"--tls-ca={self.certificate}")
            return rates(self.bench.load(server, seconds, *flags))
        # The echo is fastest with a large call in chunks on streams.
        protocol = {
            "grpc": "--protocol=stream" if stream or large else "--protocol=unary",
            "tcp": "--protocol=tcp",
            "python": "--is_echo=false",
        }[peer]
        flags = [f"--port={server.port}", f"--seconds={seconds}", size, f"--callers={callers}"]
        done = run(self.bench.bin / "echo_bench", *flags, protocol, timeout=20)
        return rates(json.loads(check(done)))

    def beside_large(self, peer: str) -> Row:
        server = self.servers[peer]
        with ThreadPoolExecutor(1) as other_client:
            before = cpu_nanoseconds(server.pid).total()
            large = other_client.submit(self.call, peer, server, "large", 1.4)
            while not large.done() and cpu_nanoseconds(server.pid).total() < before + 1e8:
                time.sleep(0.02)  # It makes its inputs first.
            small = self.call(peer, server, "lone")
            if large.done():
                large.result()
                raise BenchError("the large calls ended before the small ones")
            return small | {"large_gb_s": large.result()["gb_s"]}

    def long_link(self, peer: str) -> Row:
        flags = [f"--port={self.servers[peer].port}", "--round_trip_ms=20", "--gigabits=10"]
        with serving(self.bench.bin / "delay_proxy", *flags) as proxy:
            return self.call(peer, proxy, "large")

    def take_turns(self, case: str, peers: list[str]) -> None:
        for peer in peers:
            if peer not in self.servers or (peer, case) == ("python", "streams"):
                continue
            with self.bench.attempt(f"{case} with {peer}"):
                if case == "beside_large":
                    figures = self.beside_large(peer)
                elif case == "long_link":
                    figures = self.long_link(peer)
                else:
                    figures = self.call(peer, self.servers[peer], case)
                self.bench.record("wire", case=case, peer=peer, **figures)


def measure(bench: Bench) -> None:
    with ExitStack() as stack:
        race = Race(bench, stack)
        for case in CASES:
            race.take_turns(case, [*OURS, "grpc", "tcp", "python"])
        race.take_turns("beside_large", OURS)
        race.take_turns("long_link", [*OURS, "grpc", "tcp"])
        for _ in range(0 if bench.quick else 2):
            for case in CASES:
                race.take_turns(case, REPEATED)
            race.take_turns("beside_large", OURS)

        time.sleep(1)  # The last connections are still closing.
        pid = race.servers["tensorwire"].pid
        before = cpu_nanoseconds(pid)
        time.sleep(2)
        used = cpu_nanoseconds(pid) - before
        threads: dict[str, float] = {}
        for (_, name), nanoseconds in used.most_common():
            threads[name] = threads.get(name, 0) + nanoseconds / 1e6
        bench.record("idle", seconds=2, cpu_ms=used.total() / 1e6, threads_ms=threads)
