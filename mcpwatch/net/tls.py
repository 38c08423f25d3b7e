"""TLS contexts. Building one costs more than several reads, so they are shared until their files change."""

import ssl
from pathlib import Path

from mcpwatch.model import ReadError, Reason, Tls
from mcpwatch.text.files import stamp


class TlsContexts:
    def __init__(self) -> None:
        self._built: dict[Tls, tuple[object, ssl.SSLContext]] = {}

    def get(self, tls: Tls) -> ssl.SSLContext:
        stamps = [stamp(Path(path)) for path in (tls.ca_file, tls.cert_file, tls.key_file) if path]
        if tls not in self._built or self._built[tls][0] != stamps:
            self._built[tls] = stamps, _build(tls)
        return self._built[tls][1]


class _ForOneName(ssl.SSLContext):
    """Asks for `server_name`, and checks it, whatever the host. httpx has no way to say so through a proxy."""

    server_name = ""

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_side, self.server_name, session)


def _build(tls: Tls) -> ssl.SSLContext:
    if tls.server_name:
        context: ssl.SSLContext = (named := _ForOneName(ssl.PROTOCOL_TLS_CLIENT))
        named.server_name = tls.server_name
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Any certificate in `ca_file` ends a chain, root or not.
    context.set_alpn_protocols(["http/1.1"])
    try:
        if tls.insecure_skip_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif tls.keep_system_roots or not tls.ca_file:
            context.load_default_certs()
            if not context.cert_store_stats()["x509"]:
                import certifi  # Some Python builds come without the system's roots.

                context.load_verify_locations(certifi.where())
        if tls.ca_file:
            context.load_verify_locations(tls.ca_file)
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        files = ", ".join(filter(None, (tls.ca_file, tls.cert_file, tls.key_file)))
        raise ReadError(Reason.CONFIG, f"cannot load {files}: {error.strerror or error}") from None
    return context


def expiry_of(connection: ssl.SSLObject) -> float | None:
    from cryptography import x509  # `getpeercert()` gives no dates for a certificate that was not verified.

    certificate = connection.getpeercert(binary_form=True)
    try:
        return x509.load_der_x509_certificate(certificate).not_valid_after_utc.timestamp() if certificate else None
    except (ValueError, x509.InvalidVersion):
        return None
