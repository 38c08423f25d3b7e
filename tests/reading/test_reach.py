"""TLS settings, proxies and addresses. Every name and address here leads to our own loopback servers."""

import asyncio
import socket
import sys

import pytest

from mcpwatch.config import load_config
from mcpwatch.model import Access, Tls, UserError
from mcpwatch.net import Network, parse_url, proxy_for
from tests.reading.test_stdio import scripted
from tests.support.base import read


def test_a_ca_file_with_only_an_intermediate(serve, authority, tmp_path):
    issuing, sibling = authority.create_child_ca(), authority.create_child_ca()
    issuing.cert_pem.write_to_path(tmp_path / "issuing.pem")
    access = Access(tls=Tls(str(tmp_path / "issuing.pem")))
    assert read(serve(certificate=issuing.issue_cert("127.0.0.1")).url, access=access).surface.tools
    assert read(serve(certificate=sibling.issue_cert("127.0.0.1")).url, access=access).reason == "tls"


@pytest.mark.parametrize("proxied", [False, True])
def test_server_name(home, serve, authority, ca_file, proxied):
    url = serve(certificate=authority.issue_cert("tides.test")).url
    names = {"right": "tides.test", "wrong": "other.test", "unset": None}
    servers = {key: {"url": url, "tls": {"ca_file": ca_file, "server_name": name}} for key, name in names.items()}
    home.configure(servers, {"proxy_url": serve().origin} if proxied else {})
    reasons = {line["server"]: line["reason"] for line in home.json("probe", status=3)}
    assert reasons == {"right": None, "wrong": "tls", "unset": "tls"}


@pytest.mark.parametrize(
    ("issued_for", "host", "reason"),
    [("tides.test", "tides.test:8", None), ("127.0.0.1", "tides.test", None), ("tides.test", "other.test", "tls")],
)
def test_a_host_header_names_the_certificate_too(home, serve, authority, ca_file, issued_for, host, reason):
    url = serve(certificate=authority.issue_cert(issued_for)).url
    home.configure({"s": {"url": url, "tls": {"ca_file": ca_file}, "headers": {"Host": host}}})
    assert home.json("probe", status=3 if reason else 0)[0]["reason"] == reason


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("corp.example", "corp.example a.CORP.example:8", "mycorp.example"),
        (".corp.example", "a.corp.example", "corp.example"),
        ("*.corp.example", "a.b.corp.example", "corp.example"),
        ("corp.example:80", "corp.example", "corp.example:81"),
        ("10.0.0.0/8", "10.1.2.3", "11.0.0.1 [::1] ten.example"),
        ("::1", "[::1]:8", "127.0.0.1"),
        ("[::1]:8", "[::1]:8", "[::1]:9"),
        ("0.0.1", "", "127.0.0.1"),
        ("*", "a.example 10.0.0.1", ""),
    ],
)
def test_no_proxy(entry, exempt, proxied):
    access = Access(proxy_url="http://proxy.test", no_proxy=(entry,))
    hosts = f"{exempt} {proxied}".split()
    assert [host for host in hosts if proxy_for(access, parse_url(f"http://{host}"))] == proxied.split()


def test_exceptions_from_a_default_proxy(home, serve):
    proxy, url = serve(), serve().url
    servers = {
        "usual": url,
        "none": {"url": url, "proxy_url": ""},
        "listed": {"url": url, "no_proxy": "a.test, 127.0.0.0/8"},
    }
    config = load_config(home.configure(servers, {"proxy_url": proxy.origin}).config)
    used = []
    for server in config.servers:
        proxy.requests.clear()
        assert read(url, access=server.access).surface.tools
        used.append(bool(proxy.requests))
    assert used == [True, False, False]
    with pytest.raises(UserError, match="no_proxy: expected hosts"):
        load_config(home.configure({}, {"no_proxy": "http://a.test"}).config)


def test_a_sources_commands_get_its_proxy_unless_they_set_their_own(home):
    command = {"command": sys.executable, "args": scripted("environment")[1:]}
    home.write("mcp.json", {"mcpServers": {"plain": command, "own": command | {"env": {"HTTPS_PROXY": ""}}}})
    source = {"name": "ed", "type": "client_config", "path": "mcp.json", "allow_commands": True, "no_proxy": ["a.test"]}
    lines = home.configure({}, {"proxy_url": "http://proxy.test"}, sources=[source]).json("probe")
    names = {line["server"]: set(line["tools"][0]["description"].split()) for line in lines}
    assert {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "NO_PROXY"} <= names["ed/plain"]
    assert names["ed/plain"] - names["ed/own"] == {"https_proxy"}


def resolving_to(*addresses):
    async def resolve(host):
        return list(addresses)

    return Network(resolver=resolve)


def test_addresses_that_hang_do_not_use_up_the_deadline(serve, stack):
    server, hanging = serve(), [f"127.0.0.{number}" for number in range(2, 6)]
    for address in hanging:  # A full queue leaves further connections unanswered.
        stack.enter_context(socket.create_server((address, server.port), backlog=0))
        stack.enter_context(socket.create_connection((address, server.port)))
    url = f"http://tides.test:{server.port}/mcp"
    assert read(url, network=resolving_to(*hanging, "127.0.0.1"), timeout=8).surface.tools


def test_an_address_that_accepts_and_never_shakes_hands(serve, stack, authority, ca_file):
    server = serve(certificate=authority.issue_cert("tides.test"))
    stack.enter_context(socket.create_server(("127.0.0.2", server.port)))
    network, url = resolving_to("127.0.0.2", "127.0.0.1"), f"https://tides.test:{server.port}/mcp"
    assert read(url, network=network, access=Access(tls=Tls(ca_file))).surface.tools


@pytest.mark.parametrize("robots", [False, True])
def test_a_look_up_that_hangs_is_dns(robots):
    network = Network(resolver=lambda host: asyncio.Event().wait())
    outcome = read("http://tides.test/mcp", network=network, timeout=0.2, robots=robots)
    assert (outcome.reason, "tides.test" in outcome.detail) == ("dns", True)
