"""Each failure that gRPC tells apart only in words, provoked for real.

scripts/test-python also runs this file on the oldest grpcio that the package allows.
"""

import socket

import grpc
import pytest

import tensorwire
from support import eventually, tls_flags, tls_options
from tensorwire import _failures


def failure_of(address, method="GetServerInfo", request=b"", watched=False):
    """What the client makes of one attempt, or None if that works."""
    session = tensorwire.connect(address)._session
    (replica,) = session.transport.replicas.current(session.scope())
    try:
        session.transport._send(replica, method, request, session.scope(60), False, watched)
    except grpc.RpcError as status:
        return _failures.explain(status, replica, session.credentials.current())
    return None


@pytest.mark.parametrize("watched", [False, True])
def test_a_call_to_a_closed_port_was_not_sent(watched):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        failure = failure_of(f"127.0.0.1:{closed.getsockname()[1]}", watched=watched)
    assert failure.may_pass and not failure.may_have_run


def test_a_call_to_an_unhealthy_server_was_not_sent(start):
    server = start("--drain-delay", "600")
    server.process.terminate()
    failure = eventually(lambda: failure_of(server.address, watched=True))
    assert failure.may_pass and not failure.may_have_run and failure.error.reason is None


def test_a_call_whose_server_went_away_may_have_run(proxy):
    proxy.cue = lambda _: proxy.server.stop(0) and None
    failure = failure_of(proxy.address, "Evaluate")
    assert failure.may_pass and failure.may_have_run


def test_a_message_that_grpc_finds_too_large_is_no_overload(proxy):
    failure = failure_of(proxy.address, "Evaluate", bytes(5 << 20))
    assert not failure.may_pass and failure.error.reason == "MESSAGE_TOO_LARGE"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_failed_handshake_says_why(start, server, pem, host):
    secure, named = start(*tls_flags(pem)), {"tls_server_name": "service.test"}
    for port, options, cause in [
        (secure.port, {}, "needs TLS"),
        (secure.port, tls_options(pem), r"another name \(tls_server_name\)"),
        (secure.port, tls_options(pem, ca="stranger") | named, "trusted authority"),
        (secure.port, tls_options(pem, me=None) | named, "client certificate"),
        (server.port, tls_options(pem), "not use TLS|has no TLS"),
    ]:
        with pytest.raises(tensorwire.UnavailableError, match=cause):
            tensorwire.connect(f"{host}:{port}", attempts=2, **options).info()
