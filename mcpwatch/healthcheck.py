"""The image's health check: asks the daemon on MCPWATCH_LISTEN, with TLS or without."""

import contextlib
import http.client
import os
import ssl
import sys


def is_healthy(listen: str) -> bool:
    host, _, port = listen.rpartition(":")
    host = "127.0.0.1" if host in ("", "0.0.0.0", "[::]") else host.strip("[]")
    # The certificate is for the daemon's public name, and nothing is sent but the question.
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    plain = http.client.HTTPConnection(host, int(port), timeout=4)
    for connection in (plain, http.client.HTTPSConnection(host, int(port), timeout=4, context=unchecked)):
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/-/healthy")
            return connection.getresponse().status == 200
    return False


if __name__ == "__main__":
    sys.exit(0 if is_healthy(os.environ.get("MCPWATCH_LISTEN", ":19728")) else 1)
