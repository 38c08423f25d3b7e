import asyncio
import json
import os
import re
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from mcpwatch.model import Limits
from mcpwatch.net import Network
from mcpwatch.packages import sandbox, sandboxed
from mcpwatch.packages.runtimes import runtime_of
from mcpwatch.reader import Reader, launching
from tests.packages.index import NODE_SERVER
from tests.support.base import ROOT, peer, program, read, server_at, until

STDIO_SERVER = ROOT / "tests" / "support" / "stdio_server.py"
TRIES = """(async () => {
  const fs = require("node:fs"), { spawn, spawnSync } = require("node:child_process");
  const [file, port, mark] = process.argv.slice(2);
  const works = (action) => { try { return Boolean(action() ?? true); } catch { return false; } };
  const reached = await new Promise((done) =>
    require("node:net").connect(port, "127.0.0.1", () => done(true)).on("error", () => done(false)).unref());
  spawn("sh", ["-c", "sleep 600; :", mark], { detached: true, stdio: "ignore" }).unref();
  return JSON.stringify({
    read: works(() => fs.readFileSync(file)),
    reached,
    filled: spawnSync(process.execPath, ["-e", "Buffer.alloc(600 << 20, 1)"]).status === 0,
    wrote: ["/", "/usr/bin/", "/dev/", "/var/"].some((at) => works(() => fs.rmdirSync(fs.mkdtempSync(at)))),
    capable: !/CapEff:\\s0+\\n/.test(fs.readFileSync("/proc/self/status", "utf8")),
    inherited: fs.readdirSync("/proc")
      .some((pid) => works(() => fs.readFileSync(`/proc/${pid}/environ`).includes("DAEMON"))),
  });
})()"""


def marked(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())]


@pytest.fixture
def open_folder():
    """One that any user can enter."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(params=["own user", "nobody"] if os.geteuid() == 0 else ["own user"])
def _each_user(request, monkeypatch, open_folder):
    """Our Python may be in root's home, so only the sandbox itself is started as the other user."""

    async def as_nobody(*arguments):
        launch = await sandboxed(*arguments)
        return launch._replace(
            command=[program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", *launch.command]
        )

    if request.param == "nobody":
        for file in sandbox._ETC.iterdir():
            (open_folder / file.name).write_text(file.read_text())
        monkeypatch.setattr(sandbox, "_ETC", open_folder)
        monkeypatch.setattr(launching, "sandboxed", as_nobody)


def attempts(folder, serve, **settings):
    (script := folder / "server.js").write_text(NODE_SERVER % TRIES)
    (secret := folder / "secret").write_text("of the daemon")
    command, mark = [program("node"), script, secret, serve().port], uuid.uuid4().hex
    server = server_at([*command, mark], limits=Limits(max_memory=400 << 20), **settings)
    outcome = asyncio.run(Reader(Network()).read(server)).outcome
    assert marked(mark) == []
    return {name for name, worked in json.loads(outcome.surface.tools[0]["description"]).items() if worked}


@pytest.mark.usefixtures("_each_user")
def test_nothing_gets_out(open_folder, serve, monkeypatch):
    monkeypatch.setenv("DAEMON_SECRET", "1")
    assert attempts(open_folder, serve, sandbox=True) == set()


def test_the_same_attempts_work_outside(open_folder, serve):
    assert attempts(open_folder, serve) >= {"read", "reached", "filled"}


def test_the_network_and_paths_can_be_given(open_folder, serve):
    given = {"network": True, "sandbox_paths": (str(open_folder),)}
    assert attempts(open_folder, serve, sandbox=True, **given) == {"read", "reached"}


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        (
            "import mmap; m = mmap.mmap(-1, 400 << 20); [m.write(b'x' * 2**20) for _ in range(400)]; open(0).read()",
            "memory",
        ),
        ("import os, time; [os.fork() for _ in range(3)]; m = b'x' * (50 << 20); time.sleep(60)", "memory"),
        ("import os; os.system('for n in $(seq 300); do sleep 60 & done; wait')", "processes"),
    ],
)
def test_limits_hold_for_all_processes_together(script, limit):
    outcome = read([sys.executable, "-c", script], sandbox=True, limits=Limits(max_memory=200 << 20), protocol="legacy")
    assert f"killed for using more {limit}" in outcome.detail


@pytest.mark.parametrize("sandboxed", [True, False])
def test_nothing_outlives_a_killed_daemon(home, sandboxed):
    script = f"setsid sh -c 'trap \"\" TERM; sleep 600; :' {(mark := uuid.uuid4().hex)} & exec sleep 600"
    daemon = home.configure({"s": {"command": "sh", "args": ["-c", script], "sandbox": sandboxed}}).start()
    until(lambda: marked(mark))
    children = psutil.Process(daemon.process.pid).children(recursive=True)
    daemon.kill()
    until(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("name", ["everything", "filesystem", "memory", "sequential-thinking"])
def test_the_reference_servers(name):
    command = [peer(f"node/node_modules/.bin/mcp-server-{name}"), *(["/tmp"] if name == "filesystem" else [])]
    outcome = read(command, sandbox=True, warmup=0)
    assert outcome.surface.tools and outcome.capture.sandbox


@pytest.mark.parametrize("python", [sys.executable, "python3"])
def test_a_script_for_an_interpreter(python):
    assert read([python, STDIO_SERVER, "modern"], sandbox=True).surface.tools


@pytest.mark.parametrize(
    ("bwrap", "cause"),
    [
        (None, "install the package bubblewrap"),
        (
            "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1",
            "No permissions.*user namespaces",
        ),
    ],
)
def test_without_a_sandbox_nothing_runs(home, index, bwrap, cause):
    if bwrap:
        home.write("bin/bwrap", bwrap).chmod(0o755)
    command = {"command": sys.executable, "args": [str(STDIO_SERVER), "modern", "started"], "sandbox": True}
    home.configure({"c": command, "p": {"package": "npm:tides"}}, package_indexes=index.urls)
    home.env["PATH"] = str(home.folder / "bin")
    lines = home.json("probe", status=3)
    assert [(line["reason"], bool(re.search(cause, line["detail"]))) for line in lines] == [("sandbox", True)] * 2
    assert re.search(cause, home.run("check-config").stderr)
    assert not (home.folder / "started").exists() and not index.server.requests


def test_only_the_libraries_beside_an_interpreter_are_visible(home):
    node, library, _ = (home.write(name, "") for name in ("bin/node", "lib/libnode.so.1", "lib/mcpwatch/token"))
    assert asyncio.run(runtime_of(str(node))).paths == [str(node), str(library)]
