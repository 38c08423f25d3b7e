"""What is remembered about a server. Field names are part of the database format."""

from collections.abc import Iterable
from dataclasses import dataclass

from mcpwatch.model.enums import EventType, Fallback, Kind, Level, Skip
from mcpwatch.model.reading import Capture, Failure, Json
from mcpwatch.model.server import Endpoint, Policy

DAY = 86400.0
WEEK = 7 * DAY
FAILING_AFTER = 2
"""Failures in a row that make a server failing. One alone may be a blip."""

Volatile = tuple[tuple[str | None, str, int], ...]
"""(tool, path, n) for values that differed between two reads in a row: the n-th UUID or temporary path segment
of that text, or the whole value when n is -1."""


@dataclass(frozen=True, slots=True)
class Change:
    tool: str | None
    kind: Kind
    path: str
    level: Level
    why: str
    old: Json = None
    new: Json = None
    capture: bool = False
    """Explained by how the server was read: shown, but not drift."""


@dataclass(frozen=True, slots=True)
class Listing:
    """A server's place on the watchlist, so that commands can do without the configuration."""

    group: str = "default"
    endpoint: Endpoint = Endpoint()
    launch: str = ""
    policy: Policy = Policy()
    stale_after: float = 0.0
    skip: Skip | None = None
    skip_detail: str = ""
    departed_at: float | None = None


@dataclass(slots=True)
class Health:
    """How reads have gone. Replaced whole at every read; it is not frozen only because freezing is slow."""

    last_attempt: float | None = None
    last_success: float | None = None
    next_due: float | None = None
    failures: int = 0
    backoff: int = 0
    failure: Failure | None = None
    """The most recent failure, which is current only while `failures` is not 0."""
    failed_at: float | None = None
    capture: Capture | None = None
    fallback: Fallback | None = None
    duration: float | None = None
    tls_expiry: float | None = None
    skip_discovery_until: float | None = None
    blind_spot_at: float | None = None

    @property
    def current_failure(self) -> Failure | None:
        return self.failure if self.failures else None

    @property
    def failing(self) -> bool:
        return self.failures >= FAILING_AFTER


@dataclass(frozen=True, slots=True)
class Snapshot:
    surface: str
    capture: Capture | None
    """None for a surface that arrived without one, such as a pin written by hand."""
    at: float


@dataclass(frozen=True, slots=True)
class Hold:
    """A reverted or followed change that still shows as drift."""

    level: Level
    since: float
    until: float
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Track:
    """A server's surfaces and its drift."""

    baseline: Snapshot | None = None
    current: Snapshot | None = None
    as_read: str | None = None
    """The id of the latest surface before unread parts were filled in: while it repeats, nothing has changed."""
    shelf: str | None = None
    """A surface with the members that a change of protocol version took out of the baseline."""
    pin: str | None = None
    level: Level | None = None
    holds: tuple[Hold, ...] = ()
    volatile: Volatile = ()
    revision: int = 0
    announced: tuple[str, ...] = ()
    """Signatures of the changes that the present drift has already notified about."""
    changed_at: float | None = None
    downgraded_at: float | None = None
    tools: int = 0
    definition_bytes: int = 0

    def surfaces(self) -> set[str]:
        ids = {snapshot.surface for snapshot in (self.baseline, self.current) if snapshot}
        ids.update(surface for hold in self.holds for surface in (hold.old, hold.new))
        return ids | {surface for surface in (self.shelf, self.pin) if surface}


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    listing: Listing
    health: Health
    track: Track


@dataclass(frozen=True, slots=True)
class Event:
    type: EventType
    at: float
    summary: str = ""
    level: Level | None = None
    old: Snapshot | None = None
    new: Snapshot | None = None
    signature: str = ""
    """Equal for changes at the same places: those are folded together when they pile up."""
    repeats: int = 1
    cause: str | None = None
    who: str | None = None
    note: str | None = None
    volatile: Volatile = ()
    id: int | None = None

    def surfaces(self) -> set[str]:
        return {snapshot.surface for snapshot in (self.old, self.new) if snapshot}


def earlier_snapshots(track: Track, history: Iterable[Event]) -> list[Snapshot]:
    """Each surface that the server was seen with before its current one, newest first."""
    changes = (event for event in history if event.type not in (EventType.PIN, EventType.IMPORT))
    seen = [snapshot for event in changes for snapshot in (event.new, event.old) if snapshot]
    # History is pruned, but an approved baseline was once read too.
    seen += [track.baseline] if track.baseline and not track.pin else []
    distinct = {snapshot.surface: snapshot for snapshot in reversed(seen)}
    distinct.pop(track.current.surface if track.current else "", None)
    return sorted(distinct.values(), key=lambda snapshot: -snapshot.at)
