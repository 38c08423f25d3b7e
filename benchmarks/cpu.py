"""CPU per unchanged reread: the whole daemon beside the last release, the official client and a bare socket."""

import functools
import os
import statistics
import subprocess
import sys
from pathlib import Path

import certifi

from benchmarks.harness import RUN, cpu_per_read, setting, wait_for, watching, with_the_release

_SERVERS = 100


def _daemon(command, home, fleet, urls, pace, reads):
    first = fleet.ask("totals")["reads"]
    daemon = watching(home, fleet, urls, command=command, interval=len(urls) / pace)
    wait_for(fleet, "reads", first + len(urls) + 20)
    cost, scrape = cpu_per_read(daemon.process.pid, fleet, reads), daemon.metrics()
    assert scrape("reads_total") == scrape("reads_total", result="ok") and scrape("changes_total") == 0
    daemon.stop()
    return cost


def _other(kind, home, fleet, urls, pace, reads):
    # With its defaults the client loads the usual roots, so ours is added to them.
    roots = home.write("roots.pem", Path(certifi.where()).read_text() + Path(fleet.ca_file).read_text())
    command = [sys.executable, str(Path(__file__).with_name("other_readers.py")), kind, fleet.ca_file, str(pace)]
    first = fleet.ask("totals")["reads"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, text=True, env=os.environ | {"SSL_CERT_FILE": str(roots)}
    ) as process:
        process.stdin.write("\n".join(urls))
        process.stdin.close()
        wait_for(fleet, "reads", first + 20)
        cost = cpu_per_read(process.pid, fleet, reads)
        process.kill()
    return cost


def main(pace: float = 10, reads: int = 100, runs: int = 3):
    with setting() as (home, fleet):
        on_httpx = sys.executable, str(Path(__file__).with_name("on_httpx.py")), "run"
        readers = {
            "mcpwatch": functools.partial(_daemon, RUN, home),
            "release": functools.partial(_daemon, RUN, with_the_release(home)),
            "on_httpx": functools.partial(_daemon, on_httpx, home),
            **{kind: functools.partial(_other, kind, home) for kind in ("sdk_defaults", "sdk_shared", "floor")},
        }
        for tls in (True, False):
            urls = [fleet.url(number, tls) for number in range(_SERVERS)]
            costs = {kind: [] for kind in readers}
            for _ in range(runs):
                for kind, reader in readers.items():
                    costs[kind].append(reader(fleet, urls, pace, reads))
            ours = statistics.median(costs["mcpwatch"])
            for kind, found in costs.items():
                median = statistics.median(found)
                print(
                    f"{'TLS' if tls else 'plain':5} {kind:12} {median:6.1f} ms ({min(found):.1f} to "
                    f"{max(found):.1f}); ours is {ours / median:.2f} of it",
                    flush=True,
                )
