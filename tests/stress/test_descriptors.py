"""Running out of file descriptors is our fault, and no server's."""

import contextlib
import resource
import sys

from tests.support.base import ROOT, until

STDIO = {"command": sys.executable, "args": [str(ROOT / "tests" / "support" / "stdio_server.py"), "plain"]}


@contextlib.contextmanager
def without_descriptors(daemon):
    """Those that are open stay usable, such as the test's own connection."""
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, before)


def test_no_server_is_reported_lost(home, serve):
    servers = {"address": serve(), "name": f"http://localhost:{serve().port}/mcp", "command": STDIO}
    daemon = home.watch(servers)
    daemon.shows(3, "servers", state="up")
    with without_descriptors(daemon):
        scrape = until(lambda: scrape if (scrape := daemon.metrics())("reads_total", result="internal") >= 15 else None)
    assert (scrape("server_failure"), scrape("servers", state="lost")) == (None, 0)
    assert daemon.log.count("mcpwatch has run out of file descriptors") == 1
    until(lambda: daemon.metrics()("reads_total", result="ok") >= scrape("reads_total", result="ok") + 6)
    assert {event["type"] for event in home.json("history")} == {"first_read"}
