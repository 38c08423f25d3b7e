"""One server on the watchlist."""

import math
from dataclasses import dataclass, field

from mcpwatch.model import DriftState, Finding, Health, Record
from mcpwatch.scheduling.health import listing_of
from mcpwatch.scheduling.schedule import Task
from mcpwatch.scheduling.status import ServerStatus

_NEVER_READ = DriftState()


@dataclass(slots=True, eq=False)
class WatchedServer(Task):
    """Only `Fleet` and its helpers in this package write to it."""

    health: Health = field(default_factory=Health)
    drift: DriftState = _NEVER_READ
    clashes: tuple[Finding, ...] = ()
    tried_at: float = 0.0
    """Steady time of the latest read, or of joining this daemon's watchlist."""
    running: bool = False
    read_again: bool = False
    """A read was asked for while one was under way."""
    must_run: bool = False
    """A package is to be run whatever its index says."""
    wire: bytes = b""
    """A hash of the latest replies together with the id that they led to."""
    in_batch: bool = False
    """It became due together with many others."""
    retried_early: bool = False
    read_ahead_at: float = -math.inf
    status: ServerStatus | None = None
    status_expiry: float = -math.inf

    def record(self) -> Record:
        return Record(self.server.name, listing_of(self.server), self.health, self.drift, self.clashes)
