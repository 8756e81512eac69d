"""The failures that gRPC tells apart only in words. No other module reads an error's text.

These are for statuses that have no reason, which are gRPC's own. tests/test_grpc_wording.py provokes
each, on the oldest grpcio that the package allows and on the newest.
"""

import re

_UNSENT = re.compile("failed to connect to all addresses|connections to all backends failing")
_HUNG_UP = "Socket closed|reset by peer|Broken pipe|End of TCP stream"
_CAUSES_WITHOUT_TLS = {_HUNG_UP: "the server hung up, as one that needs TLS does (tls, tls_ca)"}
_CAUSES_WITH_TLS = {
    "not in peer certificate|Hostname Verification": (
        "the server's certificate is for another name (tls_server_name)"
    ),
    "wrong.version.number": "the server does not use TLS",
    "certificate.verify.failed": (
        "the server's certificate has expired or is not from a trusted authority (tls_ca)"
    ),
    f"{_HUNG_UP}|alert": (
        "the server hung up, as one does that has no TLS, or that needs a client certificate from "
        "its own authorities (tls_cert)"
    ),
}


def was_unsent(details: str) -> bool:
    """Whether gRPC had no healthy connection to send the call on."""
    return bool(_UNSENT.match(details))


def is_message_too_large(details: str) -> bool:
    """gRPC gives the same code, RESOURCE_EXHAUSTED, when it sheds a call under load."""
    return "larger than max" in details


def handshake_problem(details: str, tls: bool) -> str:
    """The likely cause, if a server accepted the connection and it failed before any call."""
    if not was_unsent(details):
        return ""
    causes = _CAUSES_WITH_TLS if tls else _CAUSES_WITHOUT_TLS
    return next(
        (why for sign, why in causes.items() if re.search(sign, details, re.IGNORECASE)), ""
    )
