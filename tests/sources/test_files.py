import asyncio
import json
import time

import pytest

from mcpwatch.config import load_config
from mcpwatch.model import UserError
from mcpwatch.net import Network
from mcpwatch.sources import Feed
from mcpwatch.sources.jsonc import parse_jsonc
from tests.support.base import saved_forms

A, B = "https://a.example/mcp", "https://b.example/mcp"


def feed_of(home, kind, name, content, **options):
    home.write(name, content)
    home.write("c.yaml", {"sources": [{"name": "src", "type": kind, "path": name, **options}]})
    feed = Feed(load_config(home.folder / "c.yaml").sources[0])
    asyncio.run(feed.refresh(Network(), 0, 0))
    return feed


FORMATS = {
    "list.txt": ("url_list", f"# partners\n{A}\n\n  {B}  # second\n{A}\n"),
    "targets.json": (
        "file_sd",
        json.dumps([{"targets": [A]}, {"targets": [f" {B} "], "labels": {"tier": 1}}], indent=1),
    ),
    "targets.yml": ("file_sd", f"# partners\n- targets:\n    - {A}\n    - {B}\n"),
    "mcp.json": (
        "client_config",
        f'{{ // mine\n"servers": {{\n"a": {{"url": "{A}"}}, /* and */\n"b": {{"url": "{B}",}},\n}}}}\n',
    ),
    "continue.yaml": ("client_config", f"mcpServers:\n  - name: a\n    url: {A}\n  - {{name: b, url: '{B}'}}\n"),
    "goose.yaml": (
        "client_config",
        f"extensions:\n  a:\n    type: streamable_http\n    uri: {A}\n  b:\n    type: sse\n    uri: {B}\n",
    ),
    "config.TOML": ("client_config", f'# mine\n[mcp_servers.a]\nurl = "{A}"\n[mcp_servers.b]\nurl = "{B}"\n'),
}


@pytest.mark.parametrize("form", saved_forms(""))
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_as_people_save_it(home, name, form):
    kind, text = FORMATS[name]
    feed = feed_of(home, kind, name, saved_forms(text)[form])
    assert (feed.error, [server.target.url for server in feed.servers]) == (None, [A, B])


@pytest.mark.parametrize("damage", ["", '{"servers": {"a": [', b"\xe9\xe9 \xff", "<html>"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_bad_file_is_refused_and_the_last_list_stands(home, name, damage):
    feed = feed_of(home, FORMATS[name][0], name, FORMATS[name][1])
    home.write(name, damage)
    asyncio.run(feed.refresh(Network(), 1, 1))
    assert name in feed.error and (feed.up, len(feed.servers), feed.state.fetched_at) == (False, 2, 0)


def test_a_bad_entry_fails_alone(home):
    groups = [
        {"targets": [A, "b.example:80", 7], "labels": {"job": "x", "__meta": "y"}},
        {"target": [B]},
        "junk",
    ]
    servers = feed_of(home, "file_sd", "t.json", groups).servers
    assert [server.skip for server in servers] == [None, *["invalid"] * 4]
    assert (servers[0].name, servers[0].group, servers[0].labels) == (
        "src/a.example/mcp",
        "src",
        (("exported_job", "x"),),
    )


def test_a_group_without_targets_and_a_label_with_a_dot(home):
    labels = {"service.name": "tides", "a_b": "exact", "a-b": "other", "1st": "x"}
    [server] = feed_of(
        home, "file_sd", "t.json", [{"labels": {"a": "b"}}, {}, {"targets": [A], "labels": labels}]
    ).servers
    assert dict(server.labels) == {"service_name": "tides", "a_b": "exact", "_1st": "x"}


def test_the_daemon_follows_files_and_keeps_a_list_across_a_restart(home, serve):
    a, b = serve(), serve()
    home.write("targets/a.json", [{"targets": [a.url], "labels": {"team": "coast"}}])
    daemon = home.watch({}, sources=[{"name": "fleet", "type": "file_sd", "path": "targets/*.json"}])
    assert daemon.metrics()("server_up", group="fleet", team="coast") == 1
    home.write("targets/b.json", [{"targets": [b.url]}])
    daemon.shows(2, "servers", state="up")
    home.write("targets/a.json", '[{"targ')
    assert daemon.shows(0, "source_up")("servers") == 2
    daemon.stop()
    assert "a.json:1: not valid JSON" in home.run("check-config", status=2).stderr
    assert "The source fleet is stale" in home.run("status").stderr
    scrape = home.start().metrics()
    assert (scrape("source_up"), scrape("servers", state="up")) == (0, 2)


def test_a_date_in_toml_and_a_double_star(home):
    home.write("t/a.toml", f'[mcp_servers.t]\nurl = "{A}"\nhttp_headers = {{ X-Version = 2025-06-18 }}')
    [server] = feed_of(home, "client_config", "t/**.toml", "[mcp_servers]").servers
    assert server.access.headers == (("X-Version", "2025-06-18"),)


def test_entries_that_share_a_name_keep_theirs_as_others_come_and_go(home):
    def projects(**urls):
        return {"projects": {f"/{name}": {"mcpServers": {"db": {"url": url}}} for name, url in urls.items()}}

    def names_after(**urls):
        home.write(".claude.json", projects(**urls))
        asyncio.run(feed.refresh(Network(), 1, 1))
        return {server.target.url: server.name for server in feed.servers}

    feed = feed_of(home, "client_config", ".claude.json", projects(z=A))
    both = names_after(a=B, z=A)
    assert (both[A], names_after(a=B)) == ("src/db", {B: both[B]})


@pytest.mark.parametrize("value", ["a\n//b", "a\n/*b*/", "a\n,]"])
def test_jsonc_leaves_a_string_with_a_line_break_alone(value):
    assert parse_jsonc(f'["{value}", "c",] // end', "f") == [value, "c"]


@pytest.mark.parametrize("text", ["[1/**/2]", "[tr/**/ue]"])
def test_a_jsonc_comment_does_not_join_what_stands_around_it(text):
    with pytest.raises(UserError, match="f:1: not valid JSON"):
        parse_jsonc(text, "f")


def test_a_long_unclosed_jsonc_string_is_refused_quickly():
    began = time.process_time()
    with pytest.raises(UserError, match="cut off"):
        parse_jsonc('"' + '\\"' * 20_000, "f")
    assert time.process_time() - began < 1
