"""Telling a fault of our own network from the faults of many servers."""

_HOSTS_KEPT = 20
_FEWEST_HOSTS = 3


class Weather:
    """Looks at the latest read of each of the last few hosts."""

    def __init__(self) -> None:
        self._unreachable_at: dict[str, float | None] = {}
        self.bad_since: float | None = None

    def unreachable(self, host: str, now: float) -> None:
        self._note(host, now)
        times = [time for time in self._unreachable_at.values() if time is not None]
        if self.bad_since is None and len(times) >= _FEWEST_HOSTS and 2 * len(times) > len(self._unreachable_at):
            self.bad_since = min(times)

    def answered(self, host: str) -> float | None:
        """When the trouble began, if this answer ends it. A host that was never cut off proves nothing."""
        unaffected = host in self._unreachable_at and self._unreachable_at[host] is None
        if self.bad_since is None or unaffected:
            self._note(host, None)
            return None
        since, self.bad_since = self.bad_since, None
        self._unreachable_at = {host: None}
        return since

    def _note(self, host: str, unreachable_at: float | None) -> None:
        self._unreachable_at.pop(host, None)
        self._unreachable_at[host] = unreachable_at
        if len(self._unreachable_at) > _HOSTS_KEPT:
            del self._unreachable_at[next(iter(self._unreachable_at))]
