"""Large replies: does the daemon stay small and quick, and does its cost grow in proportion?"""

import itertools
import json
import time

import psutil

from benchmarks.fleet import tools_of
from benchmarks.harness import peak_megabytes, setting, watching
from tests.support.base import tool
from tests.support.scripted import MODERN, Reply, Scripted, on

_BYTES = 15_000_000
_INTERVAL = 2
_SHAPES = {
    "text": lambda: [tool(f"t{number}", "Some words. " * (_BYTES // 12_100)) for number in range(1000)],
    "small objects": lambda: [tool() | {"_meta": {"a": [{"a": 1}] * (_BYTES // 10)}}],
}


def _serving(tools):
    """The list is encoded once, so that the sender takes little of the CPU."""
    listed = json.dumps(tools).encode()

    def answer(request):
        body = b'{"jsonrpc":"2.0","id":%b,"result":{"resultType":"complete","tools":%b}}'
        number = json.dumps(json.loads(request.body)["id"]).encode()
        return Reply(200, body % (number, listed), {"Content-Type": "application/json"})

    return Scripted(on("tools/list", answer), version=MODERN)


def _beside_healthy_ones(shape, servers):
    with setting() as (home, fleet), _serving(_SHAPES[shape]()) as large:
        entries = {f"large{n}": {"url": f"{large.url}/{n}", "interval": "1h"} for n in range(servers)}
        daemon = watching(home, fleet, [fleet.url(number) for number in range(5)], entries, interval=_INTERVAL)
        started, slowest, pending = time.monotonic(), 0, True
        while pending:
            time.sleep(0.5)
            asked = time.monotonic()
            daemon.http.get("/metrics").raise_for_status()
            slowest = max(slowest, time.monotonic() - asked)
            pending = daemon.metrics()("servers", state="pending")
        gaps = [late - early for times in fleet.ask("starts").values() for early, late in itertools.pairwise(times)]
        scrape = daemon.metrics()
        print(
            f"{servers} replies of {shape}: {scrape('servers', state='up', group='default'):.0f} read and "
            f"{scrape('server_failure', reason='too_large') or 0:.0f} too large in {time.monotonic() - started:.0f} s; "
            f"peak {peak_megabytes(daemon.process.pid):.0f} MB, slowest scrape {slowest:.2f} s, "
            f"longest gap of a healthy server {max(gaps, default=0):.2f} s at an interval of {_INTERVAL} s",
            flush=True,
        )


def _cost(count):
    """CPU seconds and peak memory of a daemon's first read."""
    tools = list(itertools.islice(itertools.chain.from_iterable(map(tools_of, itertools.count())), count))
    with setting() as (home, _), _serving(tools) as server:
        daemon = home.configure({}, {"interval": "1h"}).start()
        process = psutil.Process(daemon.process.pid)
        before = sum(process.cpu_times()[:2]), peak_megabytes(process.pid)
        home.configure({"s": server}, {"interval": "1h"})
        while not daemon.http.get("/api/v1/summary").json()["states"].get("up"):
            time.sleep(0.5)
        return sum(process.cpu_times()[:2]) - before[0], peak_megabytes(process.pid) - before[1]


def main(servers: int = 64):
    few, many = _cost(1000), _cost(10_000)
    for what, small, big in zip(("s of CPU", "MB more"), few, many, strict=True):
        print(f"1,000 tools take {small:.2f} {what}, and 10,000 take {big:.2f}: {big / small:.1f} times", flush=True)
    for shape in _SHAPES:
        _beside_healthy_ones(shape, servers)
