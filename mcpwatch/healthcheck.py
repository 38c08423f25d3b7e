"""The image's health check: asks the daemon on MCPWATCH_LISTEN, with TLS or without."""

import contextlib
import http.client
import os
import socket
import ssl
import sys

_SECONDS = 3
_TLS_HANDSHAKE = b"\x16"


def is_healthy(listen: str) -> bool:
    host, _, port = listen.rpartition(":")
    host = "127.0.0.1" if host in ("", "0.0.0.0", "[::]") else host.strip("[]")
    # The certificate is for the daemon's public name, and nothing is sent but the question.
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    plain = http.client.HTTPConnection(host, int(port), timeout=_SECONDS)
    for connection in (plain, http.client.HTTPSConnection(host, int(port), timeout=_SECONDS, context=unchecked)):
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/-/healthy")
            return connection.getresponse().status == 200
    return _greets(host, int(port), unchecked)


def _greets(host: str, port: int, context: ssl.SSLContext) -> bool:
    """Where a client certificate is required, an answer to our hello must do. It takes the same event loop."""
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello).do_handshake()
    with contextlib.suppress(OSError), socket.create_connection((host, port), _SECONDS) as connection:
        connection.sendall(hello.read())
        return connection.recv(1) == _TLS_HANDSHAKE
    return False


if __name__ == "__main__":
    sys.exit(0 if is_healthy(os.environ.get("MCPWATCH_LISTEN", ":19728")) else 1)
