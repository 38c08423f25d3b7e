"""Do healthy servers stay on schedule while a tenth of the fleet hangs until the deadline?"""

import itertools
import statistics
import time

from benchmarks.harness import setting, watching

_INTERVAL, _TIMEOUT = 20, 15


def _measure(servers, hanging):
    with setting() as (home, fleet):
        urls = [fleet.url(number, manner="/hang" if hanging and number % 10 == 0 else "") for number in range(servers)]
        began = time.monotonic()
        daemon = watching(home, fleet, urls, interval=_INTERVAL, timeout=_TIMEOUT)
        time.sleep(9 * _INTERVAL)
        # Until a server has hung once, nothing marks it as slow; and first reads are spread on purpose.
        starts = {
            path: [at for at in times[1:] if at > began + 3 * _INTERVAL] for path, times in fleet.ask("starts").items()
        }
        gaps = {
            kind: [
                b - a
                for path, times in starts.items()
                if path.endswith("hang") == kind
                for a, b in itertools.pairwise(times)
            ]
            for kind in (False, True)
        }
        healthy = sorted(gaps[False])
        print(
            f"{'a tenth hanging' if hanging else 'none hanging'}: {len(healthy):,} gaps between healthy reads, "
            f"for an interval of {_INTERVAL} s: "
            f"median {statistics.median(healthy):.2f} s, 99th percentile {healthy[len(healthy) * 99 // 100]:.2f} "
            f"s, longest {healthy[-1]:.2f} s; "
            f"{daemon.metrics()('servers', state='stale'):.0f} stale"
            + (f"; hanging servers are tried every {statistics.median(gaps[True]):.0f} s" if hanging else "")
        )


def main(servers: int = 1000):
    _measure(servers, hanging=False)
    _measure(servers, hanging=True)
