"""SIGKILL while servers are changing: is anything that a scrape showed lost, or anything invented?"""

import contextlib
import random
import sqlite3
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.base import tool
from tests.support.daemon import Workspace
from tests.support.scripted import Scripted

_SERVERS = 24


@dataclass
class Result:
    rounds: int = 0
    shown: int = 0
    damaged: int = 0
    lost: int = 0
    invented: int = 0


def drifted(daemon):
    return {
        each.labels["server"]
        for each in daemon.metrics().samples
        if each.name == "mcpwatch_server_drift" and each.value
    }


def crash_rounds(folder, rounds):
    """After each kill the daemon restarts with every server unreachable, so what it shows comes from disk alone."""
    result, chance = Result(), random.Random(1)
    texts = dict.fromkeys((f"s{number}" for number in range(_SERVERS)), "First")
    with contextlib.ExitStack() as stack:
        home = Workspace(folder, stack)
        home.write("token", "t")
        fleet = stack.enter_context(
            Scripted(tools=lambda request: [tool(description=texts[request.path[1:]]), tool("other")])
        )
        daemon = home.watch(
            {name: f"{fleet.origin}/{name}" for name in texts}, defaults={"interval": "100ms"}, admin_token_file="token"
        )
        daemon.shows(_SERVERS, "servers", state="up")
        changed = set()
        for number in range(rounds):
            # Half of the servers never change. The rest are approved now and then, so that they can drift afresh.
            for name in drifted(daemon):
                daemon.http.post(f"/api/v1/servers/{name}/approve", headers={"X-Admin-Token": "t"}).raise_for_status()
                if daemon.http.get(f"/api/v1/servers/{name}").json()["tools"][0]["description"] == texts[name]:
                    changed.discard(name)
            now = chance.sample(list(texts)[::2], 8)
            texts |= dict.fromkeys(now, f"Round {number}")
            changed.update(now)
            fleet.outage, goal = None, chance.randint(1, 6)
            while len(shown := drifted(daemon)) < goal:
                pass
            daemon.kill()
            fleet.outage = 503
            with contextlib.closing(sqlite3.connect(f"file:{home.database}?mode=ro", uri=True)) as database:
                checks = [
                    database.execute(f"PRAGMA {check}").fetchall() for check in ("integrity_check", "foreign_key_check")
                ]
            daemon = home.start()
            after = drifted(daemon)
            result.rounds += 1
            result.shown += len(shown)
            result.damaged += checks != [[("ok",)], []]
            result.lost += len(shown - after)
            result.invented += len(after - changed)
    return result


def main(rounds: int = 100):
    with tempfile.TemporaryDirectory() as folder:
        print(crash_rounds(Path(folder), rounds))
