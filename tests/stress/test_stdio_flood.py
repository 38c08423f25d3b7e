"""A command that prints line ends by the million."""

import sys

import pytest

from mcpwatch.processes import Process
from mcpwatch.protocol import messages
from tests.stress.support import POISONED
from tests.support.base import ROOT, read

SERVER = ROOT / "tests" / "support" / "stdio_server.py"
ENDLESS = "import os\nwhile True: os.write(1, b'\\n' * 65536)"


def after_blank_lines(count):
    script = f"import runpy, sys; print('\\n' * {count}, flush=True); runpy.run_path({str(SERVER)!r})"
    return [sys.executable, "-c", script, "plain"]


def test_an_endless_flood_fails_alone(home, serve):
    healthy = serve()
    flood = {"command": sys.executable, "args": ["-c", ENDLESS], "interval": "1h", "limits": {"max_bytes": "4MiB"}}
    daemon = home.watch({"healthy": healthy, "flood": flood})
    healthy.tools = POISONED
    scrape = daemon.shows(1, "servers_drifted", level="critical")
    assert (scrape("server_failure", reason="too_large"), scrape("server_failure", server="healthy")) == (1, None)


def test_the_answers_behind_a_flood_are_all_that_is_parsed(monkeypatch):
    parse, parsed = messages.parse, []
    monkeypatch.setattr(messages, "parse", lambda data, limits: parsed.append(data) or parse(data, limits))
    assert [each["name"] for each in read(after_blank_lines(2_000_000)).surface.tools] == ["tides"]
    assert len(parsed) == 3, "the answers to server/discover, initialize and tools/list"


@pytest.mark.parametrize("cut", range(5))
def test_an_answer_that_is_cut_at_its_id_amid_blank_lines(monkeypatch, cut):
    real, rest = Process.read, []

    async def in_two_pieces(self):
        if rest:
            return rest.pop()
        line = b""
        while not line.endswith(b"\n") and (more := await real(self)):
            line += more
        at = line.index(b'"id"') + cut
        rest.append(line[at:] + b"\n" * 100)
        return b"\n" * 100 + line[:at]

    monkeypatch.setattr(Process, "read", in_two_pieces)
    assert [each["name"] for each in read([sys.executable, SERVER, "plain"]).surface.tools] == ["tides"]
