"""Times the refusal of a request past each limit, as a stock client sees it.

Most are as large as a message's header may be. The time is the slowest of three round trips, which is
more than the time from the last byte. For a message over the size limit it is what is left after the
time that one just under the limit takes to be refused for another reason.
"""

import itertools
import time

import grpc

from harness import KIB, MIB, Bench, BenchError

INT8 = 2
HOST_MEMORY = 256 * MIB


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def tensor_type(shape: list[int]) -> bytes:
    return field(1, INT8) + field(2, b"".join(map(varint, shape)))


def evaluate(program: str, shape: list[int] | None = None, payload: int = 1) -> bytes:
    x = field(1, "x") + field(2, tensor_type(shape or [payload]))
    return field(1, program) + field(2, x) + field(15, bytes(payload))


def requests() -> dict[str, tuple[str, str, bytes]]:
    """Each with its method, and what its refusal must mention."""
    number = field(3, field(1, 1))
    inputs = b"".join(field(2, field(1, f"v{i}") + number) for i in range(60_000))
    ops = itertools.product(["sin", "cos", "exp", "log", "tan", "erf"], repeat=4)
    kernels = (
        "s = x;" + "".join("s = sum({}({}({}({}(x + s)))));".format(*four) for four in ops) + "s"
    )
    evaluations = {
        "500,000 operators": ("32768", evaluate("x" + "+x" * 500_000)),
        "30,000 nested brackets": ("200", evaluate("(" * 30_000 + "x" + ")" * 30_000)),
        "60,000 inputs": ("1024", evaluate("x") + inputs),
        "A million dimensions": ("dimensions", evaluate("x", [1] * 1_000_000)),
        "A shape that overflows": ("shape", evaluate("x", [2**32, 2**32])),
        "500,000 payloads": ("payloads", evaluate("x") + field(15, b"") * 500_000),
        "A header of 4 MiB": ("apart from its payloads", evaluate("x" * (4 * MIB))),
        "A reply of 1 TB": ("one message", evaluate("x[:, None] + x", payload=10**6)),
        "A sum of 2^42 elements": ("elements", evaluate("sum(x[:, None] + x)", payload=2**21)),
        "1,296 different reductions": ("kernels", evaluate(kernels, payload=1000)),
    }
    return {title: ("Evaluate", *rest) for title, rest in evaluations.items()} | {
        "A tensor of 512 GiB": ("Allocate", "--memory-limit", tensor_type([2**39])),
        "300,000 handles": ("Release", "4096", field(1, "h") * 300_000),
    }


def refusal_ms(channel: grpc.Channel, method: str, cause: str, message: bytes) -> list[float]:
    call = channel.unary_unary(f"/tensorwire.v1.TensorService/{method}")
    times = []
    for _ in range(3):
        start = time.perf_counter()
        said = "it succeeded"
        try:
            call(message, timeout=30)
        except grpc.RpcError as error:
            said = error.details()
        times.append(1e3 * (time.perf_counter() - start))
        if cause not in said:
            raise BenchError(f"a refusal was to mention {cause!r}, but: {said}")
    return times


def measure(bench: Bench) -> None:
    with (
        bench.server(f"--host-memory-limit={HOST_MEMORY}") as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):
        grpc.channel_ready_future(channel).result(timeout=30)
        for title, request in requests().items():
            with bench.attempt(title):
                bench.record("refusal", request=title, ms=max(refusal_ms(channel, *request)))
        limit = HOST_MEMORY // 3
        under = refusal_ms(channel, "Evaluate", "column", evaluate("?", payload=limit - KIB))
        over = refusal_ms(channel, "Evaluate", "larger than max", evaluate("?", payload=limit))
        extra = max(min(over) - min(under), 0.0)
        bench.record("refusal", request="A message over the size limit", ms=extra)
