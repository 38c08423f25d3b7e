import asyncio
from urllib.parse import parse_qsl, urlsplit

import pytest

from mcpwatch.config import load_config
from mcpwatch.model import DAY
from mcpwatch.net import Network
from mcpwatch.sources import Feed
from tests.support.base import until
from tests.support.scripted import Reply


def entry(name, *remotes, status="active", latest=True):
    listed = [{"type": "streamable-http", "url": remote} if isinstance(remote, str) else remote for remote in remotes]
    server = {"name": name, "version": "1.0.0"} | ({"remotes": listed} if listed else {})
    return {
        "server": server,
        "_meta": {"io.modelcontextprotocol.registry/official": {"status": status, "isLatest": latest}},
    }


@pytest.fixture
def registry(serve):
    """Two entries to a page. Set `entries`, `recent` (the answer to updated_since) and `broken` (a cursor)."""

    def script(request):
        assert urlsplit(request.path).path == "/v0.1/servers"
        server.queries.append(query := dict(parse_qsl(urlsplit(request.path).query)))
        if query.get("cursor", "0") == server.broken:
            return Reply(404)
        entries, start = server.recent if "updated_since" in query else server.servers, int(query.get("cursor", 0))
        return Reply(
            200,
            {
                "servers": entries[start : start + 2],
                "metadata": {"nextCursor": str(start + 2)} if entries[start + 2 :] else {},
            },
        )

    server = serve(script)
    server.servers, server.recent, server.queries, server.broken = [], [], [], None
    return server


def feed_of(home, registry, **options):
    home.write("c.yaml", {"sources": [{"name": "public", "type": "registry", "url": registry.origin, **options}]})
    return Feed(load_config(home.folder / "c.yaml").sources[0])


def refreshed(feed, at=1e9):
    asyncio.run(feed.refresh(Network(), at, at))
    return {server.name: server.skip or server.target.url for server in feed.servers}


def test_a_walk_then_increments_then_a_daily_walk(home, registry):
    registry.servers = [entry(f"org/{name}", f"https://{name}.example") for name in "abc"] + [
        entry("org/a", "https://old.example", latest=False)
    ]
    feed = feed_of(home, registry)
    assert refreshed(feed) == {f"org/{name}": f"https://{name}.example" for name in "abc"}
    assert registry.queries == [
        {"version": "latest", "limit": "100"},
        {"version": "latest", "limit": "100", "cursor": "2"},
    ]
    del registry.servers[1]
    registry.recent = [entry("org/b", status="deleted"), entry("org/d", "https://d.example")]
    assert list(refreshed(feed, 1e9 + 3600)) == ["org/a", "org/c", "org/d"]
    assert registry.queries[2] == {"updated_since": "2001-09-09T01:41:40Z", "limit": "100"}
    registry.servers, registry.broken = registry.servers[::-1], "2"
    assert (list(refreshed(feed, 1e9 + DAY)), feed.up) == (["org/a", "org/c", "org/d"], False)
    registry.servers, registry.broken = registry.servers[-1:], None
    assert list(refreshed(feed, 1e9 + DAY + 1)) == ["org/a"]


@pytest.mark.parametrize("still_marked_latest", [False, True])
@pytest.mark.parametrize("others", [0, 101], ids=["looked up", "walked"])
def test_a_deleted_latest_version_gives_way_to_the_one_before(home, registry, still_marked_latest, others):
    registry.servers = [entry("org/a", "https://withdrawn.example"), entry("org/ab", "https://ab.example")]
    refreshed(feed := feed_of(home, registry))
    registry.servers[0] = entry("org/a", "https://older.example")
    registry.recent = [entry("org/a", "https://withdrawn.example", status="deleted", latest=still_marked_latest)]
    registry.recent += [entry(f"org/spam{number}", status="deleted") for number in range(others)]
    assert refreshed(feed, 1e9 + 3600) == {"org/a": "https://older.example", "org/ab": "https://ab.example"}
    assert registry.queries[-1].get("search") == (None if others else "org/a")


def test_reordering_remotes_renames_nothing(home, registry):
    remotes = ["https://b.example", {"type": "sse", "url": "https://a.example/sse"}, "https://c.example"]
    names = []
    for order in (remotes, remotes[::-1]):
        registry.servers = [entry("org/a", *order)]
        names.append(refreshed(feed_of(home, registry)))
    assert names[0] == names[1] and sorted(name.partition("#")[1] for name in names[0]) == ["", "#", "#"]


def test_entries_that_are_skipped(home, registry, monkeypatch):
    monkeypatch.setenv("KEY", "ours")
    http = {"type": "streamable-http", "url": "https://a.example"}
    registry.servers = [
        entry("org/no_remote"),
        entry("org/unfilled_template", "https://{tenant}.example"),
        entry("org/unfilled_template.2", "https://a.example/${KEY}"),
        entry("org/needs_secret", http | {"headers": [{"name": "X-Key", "isRequired": True}]}),
        entry("org/unknown_transport", http | {"type": "websocket"}),
        entry("org/invalid", "file:///etc/passwd"),
        entry("org/filled", http | {"url": "https://a.example/{coast}", "variables": {"coast": {"default": "west"}}}),
    ]
    found = refreshed(feed_of(home, registry))
    assert found.pop("org/filled") == "https://a.example/west"
    assert found == {name: name[4:].removesuffix(".2") for name in found} and len(found) == 6


def test_include_exclude_and_a_stable_sample(home, registry):
    registry.servers = [entry(f"org.{'ab'[n % 2]}/s{n}", f"https://s{n}.example") for n in range(40)]
    assert set(refreshed(feed_of(home, registry, include="org.a/s1*", exclude=["*s12.example"]))) == {
        f"org.a/s{n}" for n in (10, 14, 16, 18)
    }
    sample = refreshed(feed_of(home, registry, sample=5))
    registry.servers = [each for n, each in enumerate(registry.servers) if n % 3 or each["server"]["name"] in sample][
        ::-1
    ]
    assert len(sample) == 5 and refreshed(feed_of(home, registry, sample=5)) == sample


def test_strangers_get_no_private_address_and_no_credential(home, registry, serve):
    server = serve(lambda r: r.path == "/robots.txt" and Reply(200, b"User-agent: *\nDisallow: /closed"))
    registry.servers = [entry("org/a", server.url), entry("org/closed", f"{server.origin}/closed")]
    source = {"name": "public", "type": "registry", "url": registry.origin, "headers": {"X-Registry": "registry-key"}}
    defaults = {"headers": {"X-Ours": "our-key"}}
    home.configure({}, defaults, sources=[source])
    assert ({line["reason"] for line in home.json("probe", status=3)}, server.requests) == ({"blocked_address"}, [])

    daemon = home.configure({}, defaults, sources=[source | {"allow_private": True}]).start()
    daemon.shows(1, "servers", group="public", state="up")
    assert daemon.shows(1, "servers_skipped", reason="robots")("server_up") is None
    assert "-key" not in str(server.requests) and "our-key" not in str(registry.requests)
    assert registry.requests[0].headers["x-registry"] == "registry-key"
    daemon.stop()
    registry.broken = "0"
    daemon = home.start()
    assert daemon.metrics()("servers") == 2
    assert daemon.shows(0, "source_up")("source_last_success_timestamp_seconds") > 0


def test_http_sd_over_two_shards(home, serve):
    server = serve()
    answer = [{"targets": [f"{server.origin}/{number}" for number in range(20)]}]
    directory = serve(lambda request: Reply(200, answer))
    sources = [{"name": "sd", "type": "http_sd", "url": directory.url, "refresh": "200ms"}]
    shards = [
        home.beside(str(n)).configure({}, {"interval": "1h"}, sources=sources).start("--shard", f"mcpwatch-{n}/2")
        for n in (0, 1)
    ]
    for shard in shards:
        shard.shows(1, "source_up")
    until(lambda: sum(shard.metrics()("servers", state="up", shard=str(n)) for n, shard in enumerate(shards)) == 20)
    assert server.methods.count("initialize") == 20
    assert directory.requests[0].headers["x-prometheus-refresh-interval-seconds"] == "0.2"
    directory.outage = 500
    assert sum(shard.shows(0, "source_up")("servers") for shard in shards) == 20
    answer, directory.outage = [], None
    assert shards[0].shows(0, "servers")("source_up") == 1
