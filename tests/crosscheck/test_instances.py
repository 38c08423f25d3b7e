"""Two mcpwatch instances: export, import and peers."""

import gzip
import json

from tests.support.base import tool
from tests.support.scripted import Reply


def test_export_has_definitions_digests_captures_and_failures(home, serve):
    server = serve(instructions="Hi")
    daemon = home.watch({"a": server, "failing": serve(lambda r: Reply(503))})
    server.tools = [tool(description="Other")]
    daemon.shows(1, "servers_drifted")
    daemon.shows(1, "servers", state="down")
    served = [json.loads(line) for line in daemon.http.get("/api/v1/export").text.splitlines()]
    daemon.stop()
    header, a, failing, end = (json.loads(line) for line in home.run("export").stdout.splitlines())
    assert (header["format"], header["version"], end) == ("mcpwatch-export", 1, {"type": "end", "servers": 2})
    assert (a["current"]["tools"], a["baseline"]["tools"], a["current"]["instructions"]) == (
        server.tools,
        [tool()],
        "Hi",
    )
    assert a["history"][0]["digest"] == a["baseline"]["digest"] == "sha256-WSD3hkv+jWeSljvXeUiPrVWeyeeowSsQJ5vGHzTWT8I="
    assert a["current"]["capture"]["protocol_version"] == "2025-11-25"
    assert (failing["current"], failing["failure"]["reason"], served[1]["current"]) == (None, "http_5xx", a["current"])


def test_import_carries_a_baseline_to_another_instance(home, serve):
    server = serve()
    daemon = home.watch({"a": server})
    server.tools = [tool(description="Other")]
    daemon.shows(1, "servers_drifted")
    home.run("export", "-o", "out.jsonl")
    export = (home.folder / "out.jsonl").read_bytes()

    fresh = home.beside("fresh").configure({"renamed": server})
    assert "cut off" in fresh.run("import", fresh.write("cut.jsonl", export[:-40]), status=2).stderr
    assert not fresh.database.exists()
    home.run("export", "-o", packed := home.folder / "out.jsonl.gz")
    assert gzip.decompress(packed.read_bytes()).endswith(b'"servers":1}\n')
    assert [fresh.json("import", packed)[0]["result"] for _ in range(2)] == ["imported", "unchanged"]
    fresh.start().shows(1, "server_drift", server="renamed", level="warning")

    running = home.beside("running")
    daemon = running.watch({"a": server})
    assert running.json("import", home.folder / "out.jsonl") == [{"server": "a", "result": "imported"}]
    daemon.shows(1, "servers_drifted")
    assert running.json("import", home.folder / "out.jsonl")[0]["result"] == "unchanged"
    waiting = home.beside("waiting")
    idle = waiting.configure({}).start()
    waiting.run("import", home.folder / "out.jsonl")
    waiting.configure({"renamed": server})
    idle.shows(1, "server_drift", server="renamed", level="warning")
    running.run("approve", "a")
    assert running.json("import", home.folder / "out.jsonl")[0]["result"] == "approved_since"


def test_a_peer_on_a_schedule(home, serve):
    shared, gated = (
        serve(),
        serve(tools=lambda r: [tool(title="T") if r.headers["mcp-protocol-version"] > "2025-06" else tool()]),
    )
    picky, theirs_only = serve(lambda r: "x-friend" not in r.headers and Reply(400)), serve()
    friendly = {"url": picky.url, "headers": {"X-Friend": "1"}}
    other = home.beside("other").watch({"s": shared, "g": gated, "p": friendly, "t": theirs_only})
    servers = {"shared": shared, "gated": {"url": gated.url, "protocol": "2025-03-26"}, "picky": picky, "ours": serve()}
    daemon = home.watch(servers, peers=[{"name": "other", "url": f"{other.url}/api/v1/export", "refresh": "300ms"}])

    def verdicts(scrape):
        return [
            scrape("peer_servers", peer="other", verdict=each)
            for each in ("same", "differs", "only_we_read", "only_they_read")
        ]

    scrape = daemon.shows(5, "peer_servers")
    assert (verdicts(scrape), scrape("peer_servers_excused"), scrape("peer_up")) == ([1, 1, 1, 2], 1, 1)
    assert [line["reason"] for line in home.json("compare", "other", status=1) if line["reason"]] == [
        "protocol_version"
    ]
    other.stop()
    assert verdicts(daemon.shows(0, "peer_up")) == [1, 1, 1, 2]
    daemon.stop()
    daemon = home.start()
    assert verdicts(daemon.metrics()) == [1, 1, 1, 2]
    picky.script = None
    daemon.shows(2, "peer_servers_excused")
