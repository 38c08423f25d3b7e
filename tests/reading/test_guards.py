"""The address check and robots.txt. Names resolve through a stub, and only ever to our own loopback servers."""

import asyncio

import pytest

from mcpwatch.net import Network, Robots
from mcpwatch.net.addresses import is_public
from mcpwatch.net.robots import allows, rules_for_us
from mcpwatch.reader import Reader
from tests.support.base import free_port, read, server_at
from tests.support.scripted import Reply


def stubbed(answers, asked=None):
    """127.0.0.1 stands in for a public address, and 127.0.0.2 for a private one."""

    async def resolve(host):
        (asked if asked is not None else []).append(host)
        if host not in answers:
            raise OSError("no such name")
        return answers[host]

    return Network(resolver=resolve, is_public=lambda address: address == "127.0.0.1")


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "192.0.0.8",
        "::",
        "::1",
        "fe80::1",
        "fd00::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "::ffff:100.64.0.1",
        "64:ff9b::7f00:1",
        "2002:a00:1::",
        "::7f00:1",
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


def test_addresses_that_are_public():
    assert all(map(is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::5db8:d70e"]))


def test_a_private_address_gets_no_request(serve):
    server = serve()
    assert read(server.url, allow_private=False).reason == "blocked_address"
    network = stubbed({"mixed.test": ["127.0.0.1", "127.0.0.2"]})
    assert (
        read(f"http://mixed.test:{server.port}/mcp", network=network, allow_private=False).reason == "blocked_address"
    )
    assert server.requests == []


def test_a_name_is_resolved_once_per_read(serve):
    server, asked = serve(lambda r: r.modern and Reply(400, iter([b"closing"]))), []
    network = stubbed({"good.test": ["127.0.0.1"]}, asked)
    assert read(f"http://good.test:{server.port}/mcp", network=network, allow_private=False, robots=True).surface.tools
    assert asked == ["good.test"]
    assert {request.headers["host"] for request in server.requests} == {f"good.test:{server.port}"}
    assert read("http://gone.test/mcp", network=network).reason == "dns"


def test_a_redirect_is_checked_too(serve):
    server = serve(
        lambda r: r.path == "/robots.txt" and Reply(302, headers={"Location": f"http://inner.test:{server.port}/x"})
    )
    network = stubbed({"good.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"]})
    outcome = read(f"http://good.test:{server.port}/mcp", network=network, allow_private=False, robots=True)
    assert (outcome.reason, len(server.requests)) == ("blocked_address", 1)


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("User-agent: *\nDisallow: /", False),
        ("\ufeffUser-agent: *\r\nDisallow: /mcp # no\r\n", False),
        ("User-agent: *\nDisallow:", True),
        ("User-agent: *\nDisallow: /\nAllow: /mcp", True),
        ("User-agent: *\nAllow: /mcp\nDisallow: /mcp", True),
        ("User-agent: *\nDisallow: /*p$", False),
        ("User-agent: *\nDisallow: /MCP", True),
        ("User-agent: *\nDisallow: /%6Dcp", False),
        ("User-agent: *\nDisallow: /\n\nUser-agent: MCPWatch\nDisallow:", True),
        ("User-agent: mcp\nAllow: /\n\nUser-agent: *\nDisallow: /", False),
        ("User-agent: mcpwatch\nDisallow: /x\nUser-agent: other\nUser-agent: mcpwatch\nDisallow: /m", False),
    ],
)
def test_robots_rules(text, allowed):
    assert allows(rules_for_us(text), "https://host.example/mcp") is allowed


@pytest.mark.parametrize(
    ("status", "reason"), [(200, "robots"), (401, None), (404, None), (429, "rate_limited"), (503, "http_5xx")]
)
def test_robots_status(serve, status, reason):
    server = serve(lambda r: r.path == "/robots.txt" and Reply(status, b"User-agent: *\nDisallow: /"))
    assert getattr(read(server.url, robots=True), "reason", None) == reason
    assert (len(server.requests) == 1) == bool(reason)


def test_an_unreachable_host_fails_and_is_not_skipped():
    assert read(f"http://127.0.0.1:{free_port()}/mcp", robots=True).reason == "connect"


def test_robots_is_fetched_once_a_day_and_outlives_a_failure(serve):
    status, now = 200, 0
    server = serve(lambda r: r.path == "/robots.txt" and Reply(status, b"User-agent: *\nDisallow: /closed"))
    reader = Reader(Network(contact="ops@example.org"))
    reader.robots = Robots(lambda: now)

    async def both():
        readings = await asyncio.gather(
            *(reader.read(server_at(server.origin + path, robots=True)) for path in ("/mcp", "/closed"))
        )
        return [getattr(reading.outcome, "reason", None) for reading in readings], server.methods.count("GET")

    assert asyncio.run(both()) == asyncio.run(both()) == ([None, "robots"], 1)
    status, now = 500, 86401
    assert asyncio.run(both()) == ([None, "robots"], 2)
    assert server.requests[0].headers["user-agent"].endswith("(+ops@example.org)")
