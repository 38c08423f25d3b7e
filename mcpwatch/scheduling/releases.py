"""When a package is run. Its index is asked at every interval, but most answers are no reason to run it."""

from mcpwatch.model import DAY, Health, Server

_RUN_EVERY = DAY / 2
"""Dependencies float, so an unchanged release can break or change."""


def needs_run(server: Server, health: Health, release: str, now: float) -> bool:
    interval = server.settings.interval
    if health.failures:
        rest = min(interval * 2.0 ** min(health.failures - 2, 40), _RUN_EVERY) if health.failing else 0
        return release != health.failed_release or not 0 <= now - (health.failed_at or 0) < rest - interval / 2
    capture = health.capture
    if capture is None or (capture.package_version, capture.launch) != (release, server.launch):
        return True
    # Early rather than late, so that a day always holds two runs.
    return not 0 <= now - (health.last_success or 0) < _RUN_EVERY - interval
