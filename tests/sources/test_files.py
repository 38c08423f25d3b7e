import asyncio
import json

import pytest

from mcpwatch.config import load_config
from mcpwatch.net import Network
from mcpwatch.sources import Feed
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
        {"targets": [B], "labels": {"a-b": "c"}},
        "junk",
    ]
    servers = feed_of(home, "file_sd", "t.json", groups).servers
    assert [server.skip for server in servers] == [None, *["invalid"] * 4]
    assert (servers[0].name, servers[0].group, servers[0].labels) == (
        "src/a.example/mcp",
        "src",
        (("exported_job", "x"),),
    )


KEY = {"X-Key": "from-env"}
CLIENTS = {
    "Claude Code": (
        ".mcp.json",
        {"mcpServers": {"t": {"type": "http", "url": f"${{NOPE:-{A}}}", "headers": {"X-Key": "${KEY}"}}}},
    ),
    "Claude Code, by project": (
        ".claude.json",
        {"projects": {"/srv": {"mcpServers": {"t": {"url": A, "headers": KEY}}}}},
    ),
    "Claude Desktop": (
        "desktop.json",
        {
            "mcpServers": {
                "t": {
                    "command": "npx",
                    "args": ["-y", "mcp-remote", A, "--header", "X-Key:${K}"],
                    "env": {"K": "from-env"},
                }
            }
        },
    ),
    "Cursor": (".cursor/mcp.json", {"mcpServers": {"t": {"url": A, "headers": {"X-Key": "${env:KEY}"}}}}),
    "VS Code": (
        ".vscode/mcp.json",
        {
            "inputs": [{"id": "k", "default": "from-env"}],
            "servers": {"t": {"url": A, "headers": {"X-Key": "${input:k}"}}},
        },
    ),
    "VS Code settings": ("settings.json", {"mcp": {"servers": {"t": {"url": A, "headers": KEY}}}}),
    "Copilot": (
        "mcp-config.json",
        {"mcpServers": {"t": {"type": "http", "url": A, "headers": {"X-Key": "${KEY:-x}"}, "tools": ["*"]}}},
    ),
    "Windsurf": ("mcp_config.json", {"mcpServers": {"t": {"serverUrl": A, "headers": {"X-Key": "${file:key.txt}"}}}}),
    "Gemini": (".gemini/settings.json", {"mcpServers": {"t": {"httpUrl": A, "url": B, "headers": {"X-Key": "$KEY"}}}}),
    "Codex": (".codex/config.toml", f'[mcp_servers.t]\nurl = "{A}"\nenv_http_headers = {{ X-Key = "KEY" }}'),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_every_client(home, monkeypatch, client):
    monkeypatch.setenv("KEY", "from-env")
    home.write("key.txt", "from-env\n")
    [server] = feed_of(home, "client_config", *CLIENTS[client]).servers
    assert (server.name, server.target.url, dict(server.access.headers)) == ("src/t", A, KEY)


def test_why_a_clients_entries_are_skipped(home):
    entries = {
        "commands_not_allowed": {"command": "touch", "args": ["ran"]},
        "commands_not_allowed ": {"url": A, "headersHelper": "touch ran"},
        "needs_secret": {"url": A, "headers": {"X-Key": "${NEVER_SET}"}},
        "needs_secret ": {"url": A, "headers": {"X-Key": "${input:key}"}},
        "unknown_transport": {"type": "ws", "url": "wss://a.example"},
        "disabled": {"url": A, "disabled": True},
        "invalid": {"args": []},
    }
    servers = feed_of(home, "client_config", ".mcp.json", {"mcpServers": entries}).servers
    assert [server.skip for server in servers] == [name.strip() for name in entries]
    assert not (home.folder / "ran").exists()


def test_commands_when_allowed(home):
    home.write(".env", "FROM_FILE=1\n")
    local = {
        "command": "notes",
        "args": ["${workspaceFolder}", 2],
        "env": {"DEPTH": 2, "NONE": None},
        "envFile": ".env",
    }
    helped = {"url": A, "headersHelper": """echo '{"X-Key": "made"}'"""}
    first, second = feed_of(
        home, "client_config", ".vscode/mcp.json", {"servers": {"a": local, "b": helped}}, allow_commands=True
    ).servers
    assert (first.target.command, dict(first.target.env)) == (
        ("notes", str(home.folder), "2"),
        {"FROM_FILE": "1", "DEPTH": "2"},
    )
    assert second.access.headers == (("X-Key", "made"),)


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
