"""Memory, database size, CPU per read and restarts for a registry of 3,000 and of 30,000, beside the last release."""

import contextlib
import sqlite3
import statistics
import time
from typing import NamedTuple

from benchmarks.fleet import running_fleet
from benchmarks.harness import RUN, cpu_per_read, peak_megabytes, setting, wait_for, with_the_release

_REREADS = 3000


class Cost(NamedTuple):
    peak: float
    cpu: float


def _database_bytes(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def _watch(home, count, pace, tls):
    """Reads a fleet of its own, with all per-server series on."""
    with running_fleet(home.folder) as fleet:
        source = {"name": "public", "type": "registry", "url": fleet.url(count, manner="/https" if tls else "/http")}
        source |= {"interval": count / pace, "allow_private": True, "server_metrics": "all"}
        home.configure(sources=[source | {"tls": {"ca_file": fleet.ca_file}}])
        daemon = home.start(command=RUN, ready_within=180)
        wait_for(fleet, "servers", count)
        while daemon.http.get("/api/v1/summary").json()["states"].get("up", 0) < count:
            time.sleep(1)
        stored = _database_bytes(home.database)
        cpu = cpu_per_read(daemon.process.pid, fleet, _REREADS)
        for path in ("/metrics", "/", "/metrics"):
            daemon.http.get(path).raise_for_status()
        states, peak = daemon.http.get("/api/v1/summary").json()["states"], peak_megabytes(daemon.process.pid)
        daemon.stop()
    print(
        f"{home.folder.name}, {count:,} servers {states}: peak {peak:.0f} MB, {cpu:.2f} ms CPU per reread, "
        f"{stored / count / 1000:.1f} KB of database each, "
        f"grown by {_database_bytes(home.database) - stored:,} bytes since",
        flush=True,
    )
    return Cost(peak, cpu)


def _restart(home):
    started = time.monotonic()
    daemon = home.start(command=RUN, ready_within=180)
    seconds = time.monotonic() - started
    daemon.stop()
    return seconds


def main(small: int = 3000, large: int = 30_000, pace: float = 80, tls: bool = True, restarts: int = 5):
    with setting() as (home, _):
        homes = home.beside("small"), home.beside("large"), with_the_release(home)
        release = _watch(homes[2], large, pace, tls)
        ours, few = _watch(homes[1], large, pace, tls), _watch(homes[0], small, pace, tls)
        rounds = [[_restart(each) for each in homes] for _ in range(restarts)]
        ready = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for each, seconds in zip(homes, ready, strict=True):
            print(f"{each.folder.name}: a restart is ready after {seconds:.1f} s")
        print(f"CPU per read at {large:,} is {ours.cpu / few.cpu:.2f} times that at {small:,}")
        print(f"Against the release: peak {ours.peak / release.peak:.2f}, restart {ready[1] / ready[2]:.2f}")
