"""What a failed read or a lost database leaves behind."""

import asyncio
import gc
import os
import tracemalloc

import pytest

from mcpwatch.net import Network
from mcpwatch.reader import Reader
from tests.reading.test_stdio import scripted
from tests.support.base import server_at, tool, until
from tests.support.scripted import Reply


@pytest.mark.parametrize("kind", ["stdio", "application/json", "text/event-stream"])
def test_a_failed_read_frees_its_bytes_without_a_collection(serve, stack, kind):
    reply = Reply(200, b"data: " + b"x" * 17_000_000, {"Content-Type": kind})
    server = server_at(scripted("flood") if kind == "stdio" else serve(lambda request: reply).url)
    stack.callback(gc.enable)
    stack.callback(tracemalloc.stop)
    gc.disable()
    tracemalloc.start()
    assert asyncio.run(Reader(Network()).read(server)).outcome.reason == "too_large"
    assert until(lambda: tracemalloc.get_traced_memory()[0] < 8_000_000, 5)


def test_critical_drift_stays_critical_when_its_cause_is_lost(home, serve):
    server = serve(tools=[tool("a"), tool("b")])
    daemon = home.watch({"s": server})
    server.tools = [tool("a")]
    daemon.shows(1, "servers_drifted", level="critical")
    os.truncate(home.database, 0)
    until(lambda: daemon.log.count("s: first read") == 2)
    assert daemon.reads_more(10)("servers_drifted", level="critical") == 1
    assert "definitions lost" in home.run("diff", "s", "--daemon", daemon.url, status=1).stdout


def test_no_decision_goes_into_a_database_that_the_daemon_has_left(home, serve):
    daemon = home.watch({"s": (server := serve())})
    server.tools = [tool(description="Other")]
    daemon.shows(1, "servers_drifted")
    home.run("backup", "backup.db")
    (home.folder / "backup.db").replace(home.database)
    until(lambda: "goes on in" in daemon.log)
    assert "use --daemon" in home.run("approve", "s", status=2).stderr
