import socket
import ssl

import pytest

from mcpwatch.healthcheck import is_healthy
from tests.support.base import free_port

MUTUAL = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.pem"}


@pytest.mark.parametrize("tls", [None, {}, MUTUAL, MUTUAL | {"max_version": "TLS12"}])
def test_a_running_daemon_is_healthy(home, authority, ca_file, tls):
    certificate = authority.issue_cert("127.0.0.1")
    home.write("own.pem", certificate.private_key_and_cert_chain_pem.bytes())
    own = {"cert_file": "own.pem", "key_file": "own.pem"}
    web = home.write("web.yaml", {} if tls is None else {"tls_server_config": own | tls})
    certificate.configure_cert(client := ssl.create_default_context(cafile=ca_file))
    daemon = home.configure({}).start("--web.config.file", web, verify=client)
    assert is_healthy(daemon.url.partition("//")[2])


def test_an_absent_or_frozen_daemon_is_not(monkeypatch):
    monkeypatch.setattr("mcpwatch.healthcheck._SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        assert not any(is_healthy(f":{port}") for port in (free_port(), frozen.getsockname()[1]))
