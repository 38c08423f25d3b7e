"""A long run over healthy, failing, hanging, noisy and stdio servers, with checks, logins and packages.

Does anything grow or stay behind?
"""

import contextlib
import time
import uuid

import psutil

from benchmarks.harness import setting
from tests.login.support import Vendor, log_in
from tests.packages.index import Index
from tests.reading.test_stdio import pids, scripted
from tests.support.base import free_port, tool
from tests.support.scripted import Scripted, on

_QUIRKS = ("modern", "plain", "exits", "silent", "stubborn", "hang", "crash", "flood")
_STEPS = 12
_MARK = "SOAK_SERVER"


class Troubles:
    """Every server that is not the fleet's."""

    def __init__(self, serve, journal):
        self.noisy = serve(tools=lambda request: [tool(description=f"Seen {time.time_ns()} times, id {uuid.uuid4()}")])
        self.checked = serve(
            on("tools/call", lambda request: request.result({"content": [{"type": "text", "text": "pong"}]})),
            tools=[tool(annotations={"readOnlyHint": True})],
        )
        self.vendors, self.index = {f"login{number}": Vendor(serve) for number in range(3)}, Index(serve)
        for vendor in self.vendors.values():
            vendor.lifetime = 30
        self.releases = 0
        self.release()
        self.entries = {quirk: {"command": scripted(quirk, journal), "env": {_MARK: "1"}} for quirk in _QUIRKS}
        self.entries |= {name: {"url": vendor.server.url, "login": True} for name, vendor in self.vendors.items()}
        self.entries |= {kind: {"package": f"{kind}:tides", "on_change": "follow"} for kind in ("npm", "pypi")}
        for number, wanted in enumerate(["pong"] * 4 + ["never said"]):
            check = {"name": "c", "tool": "tides", "interval": "10s", "expect": {"contains": wanted}}
            self.entries[f"checked{number}"] = {"url": f"{self.checked.url}/{number}", "checks": [check]}

    def release(self):
        self.releases += 1
        for kind in ("npm", "pypi"):
            self.index.publish(kind, f"1.0.{self.releases}", "Look up a tide" + " table" * self.releases)


def _sample(process):
    return process.memory_info().rss / 1e6, process.num_fds(), process.num_threads(), len(process.children(True))


def _is_a_server(pid):
    """Within the hour, the ids of ended processes go to others. Servers and their children inherit the mark."""
    with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        return _MARK in psutil.Process(pid).environ()
    return False


def main(minutes: float = 60):
    with setting() as (home, fleet), contextlib.ExitStack() as stack:
        journal = home.folder / "journal"
        troubles = Troubles(lambda *given, **options: stack.enter_context(Scripted(*given, **options)), journal)
        urls = [fleet.url(n, tls=n % 2, manner={0: "/hang", 1: "/fail"}.get(n % 10, "")) for n in range(200)]
        home.write("list.txt", "\n".join([*urls, f"http://127.0.0.1:{free_port()}/closed", troubles.noisy.url]))
        source = {"name": "fleet", "type": "url_list", "path": "list.txt", "tls": {"ca_file": fleet.ca_file}}
        defaults = {"interval": "10s", "timeout": "3s"}
        home.configure(troubles.entries, defaults, sources=[source], package_indexes=troubles.index.urls)
        for name in troubles.vendors:
            log_in(home, name)
        daemon = home.start()
        process, started = psutil.Process(daemon.process.pid), time.monotonic()
        for step in range(1, _STEPS + 1):
            samples = []
            while not samples or time.monotonic() < started + step * minutes * 60 / _STEPS:
                daemon.http.get("/metrics").raise_for_status()
                samples.append(_sample(process))
                time.sleep(3)
            memory, files, threads, children = zip(*samples, strict=True)
            scrape = daemon.metrics()
            print(
                f"minute {step * minutes / _STEPS:4.1f}: {scrape('reads_total'):6.0f} reads, "
                f"{min(memory):.1f} to {max(memory):.1f} MB, {min(files)} to {max(files)} descriptors, "
                f"{max(threads)} threads, {min(children)} to {max(children)} children, "
                f"database {home.database.stat().st_size / 1e6:.2f} MB, "
                f"{scrape('server_login_valid'):.0f} logins valid, {scrape('server_check_up') or 0:.0f} checks up",
                flush=True,
            )
            if step < _STEPS:
                troubles.release()
        status = daemon.stop()
        seen = [
            1 + sum(each["repeats"] for each in home.json("history", kind, "--type", "change"))
            for kind in ("npm", "pypi")
        ]
        print(
            f"{troubles.checked.methods.count('tools/call')} calls, "
            f"{sum(len(vendor.refreshes) for vendor in troubles.vendors.values())} refreshes, "
            f"{sum(seen)} of {2 * troubles.releases} releases seen"
        )
        sessions = fleet.ask("totals")["sessions"] + len(troubles.noisy.sessions) + len(troubles.checked.sessions)
        left = [pid for pid in set(pids(journal)) if _is_a_server(pid)]
        print(
            f"exit status {status}; {sessions} sessions left open; {len(left)} of {len(pids(journal)):,} processes left"
        )
