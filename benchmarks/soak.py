"""A long run over healthy, failing, hanging, noisy and stdio servers: does anything grow or stay behind?"""

import time
import uuid

import psutil

from benchmarks.harness import setting, watching
from tests.reading.test_stdio import gone, pids, scripted
from tests.support.base import free_port, tool
from tests.support.scripted import Scripted


def main(minutes: float = 20):
    with (
        setting() as (home, fleet),
        Scripted(tools=lambda request: [tool(description=f"Seen {time.time_ns()} times, id {uuid.uuid4()}")]) as noisy,
    ):
        urls = [fleet.url(n, tls=n % 2, manner={0: "/hang", 1: "/fail"}.get(n % 10, "")) for n in range(200)]
        urls += [f"http://127.0.0.1:{free_port()}/closed", noisy.url]
        journal = home.folder / "journal"
        quirks = ("modern", "plain", "exits", "silent", "stubborn", "hang", "crash", "flood")
        daemon = watching(
            home,
            fleet,
            urls,
            {quirk: {"command": scripted(quirk, journal)} for quirk in quirks},
            interval="10s",
            timeout="3s",
        )
        process, started = psutil.Process(daemon.process.pid), time.monotonic()
        for step in range(1, 11):
            samples = []
            while time.monotonic() < started + step * minutes * 6:
                reads = daemon.metrics()("reads_total")
                samples.append(
                    (
                        process.memory_info().rss / 1e6,
                        process.num_fds(),
                        process.num_threads(),
                        len(process.children(recursive=True)),
                    )
                )
                time.sleep(3)
            memory, files, threads, children = zip(*samples, strict=True)
            print(
                f"minute {step * minutes / 10:4.1f}: {reads:6.0f} reads, at most {max(memory):.1f} MB, "
                f"{min(files)} to {max(files)} descriptors, "
                f"{max(threads)} threads, {min(children)} to {max(children)} children, database "
                f"{home.database.stat().st_size / 1e6:.2f} MB",
                flush=True,
            )
        status = daemon.stop()
        sessions, left = (
            fleet.ask("totals")["sessions"] + len(noisy.sessions),
            [pid for pid in pids(journal) if not gone(pid)],
        )
        print(
            f"exit status {status}; {sessions} sessions left open; {len(left)} of {len(pids(journal)):,} processes left"
        )
