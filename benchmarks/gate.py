"""Time to check a fleet for drift, beside `heldfast hosted-drift`."""

import subprocess
import time

from benchmarks.harness import setting
from tests.support.base import peer
from tests.support.scripted import Scripted


def _timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def main(servers: int = 1000):
    with setting() as (home, fleet), Scripted() as feed:
        urls = {f"s{number}": fleet.url(number) for number in range(servers)}
        home.write(".mcp.json", {"mcpServers": {name: {"type": "http", "url": url} for name, url in urls.items()}})
        home.configure(urls, {"interval": "10s"}, pins="pins.json").run("pin")
        times = {"mcpwatch probe, with pins": _timed(lambda: home.run("probe"))}
        times["mcpwatch run, with pins, into a new database"] = _timed(lambda: _daemon_pass(home, servers))

        def heldfast(*words):
            command = [peer("heldfast/bin/heldfast"), *words, "--feed", feed.origin]
            done = subprocess.run(
                command, cwd=home.folder, env={"HOME": str(home.folder)}, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]

        heldfast("approve", ".", "--probe", "--no-stdio-probe", "--no-user-configs", "--no-skills", "--no-source")
        before = fleet.ask("totals")["reads"]
        theirs = _timed(lambda: heldfast("hosted-drift"))
        print(f"heldfast hosted-drift: {theirs:.1f} s for {fleet.ask('totals')['reads'] - before} reads")
        for name, seconds in times.items():
            print(f"{name}: {seconds:.1f} s, {theirs / seconds:.1f} times sooner")


def _daemon_pass(home, servers):
    daemon = home.start()
    while (summary := daemon.http.get("/api/v1/summary").json())["states"].get("up") != servers:
        time.sleep(0.1)
    assert not summary["drifted"] and daemon.stop() == 0
