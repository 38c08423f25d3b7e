"""An unchanged reply is recognised by its bytes. That must hide no change."""

import pytest

from mcpwatch.daemon import read_loop
from mcpwatch.model import OpeningHints
from mcpwatch.net import Network
from mcpwatch.reader import Reader
from tests.stress.support import POISONED
from tests.support.base import server_at, tool, until
from tests.support.inprocess import running


async def really_read(server):
    return (await Reader(Network()).read(server_at(server.url), OpeningHints())).outcome


@pytest.mark.anyio
async def test_the_same_bytes_are_not_digested_again(home, serve, monkeypatch):
    server, surface_id, digested = serve(), read_loop.surface_id, []
    async with running(home, {"a": "a"}) as rig:
        await rig.reread(a=await really_read(server))
        monkeypatch.setattr(read_loop, "surface_id", lambda surface: digested.append(surface) or surface_id(surface))
        await rig.reread(a=await really_read(server))
        assert digested == []
        server.tools = POISONED
        await rig.reread(a=await really_read(server))
        assert digested


def test_a_change_on_any_page_or_in_any_part_is_seen(home, serve):
    tools = [tool("a"), tool("b")]
    first, last, instructions, prompts = servers = [
        serve(tools=tools, page=1, instructions="Be brief.", prompts=[{"name": "p"}]) for _ in range(4)
    ]
    daemon = home.watch({f"s{number}": each for number, each in enumerate(servers)})
    until(lambda: all(each.methods.count("prompts/list") > 2 for each in servers))
    first.tools, last.tools = [tool("a", "Other"), tools[1]], [tools[0], tool("b", "Other")]
    instructions.instructions, prompts.prompts = "Be bold.", [{"name": "p", "description": "Other"}]
    daemon.shows(4, "servers_drifted")


def test_a_change_and_its_undoing_are_both_seen(home, serve):
    server = serve()
    daemon = home.watch({"a": server})

    def digest():
        return daemon.http.get("/api/v1/status").json()["servers"][0]["digest"]

    seen = [digest()]
    for tools in (POISONED, [tool()], POISONED):
        daemon.reads_more()
        server.tools = tools
        seen.append(until(lambda: now if (now := digest()) != seen[-1] else None))
    assert seen[2:] == seen[:2]


def test_a_part_that_a_reload_adds_is_taken_from_the_same_bytes(home, serve):
    """The instructions come with the reply to `initialize`, whether they are watched or not."""
    server = serve(instructions="Be brief.")
    daemon = home.watch({"a": server}, defaults={"watch": ["tools"]})
    daemon.reads_more(3)
    assert "Be brief." not in daemon.http.get("/api/v1/export").text
    home.configure({"a": server}, {"watch": ["tools", "instructions"]})
    until(lambda: "Be brief." in daemon.http.get("/api/v1/export").text)
    server.instructions = POISONED[0]["description"]
    daemon.shows(1, "servers_drifted", level="critical")
