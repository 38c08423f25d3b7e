"""What is stored about a server. Field names are the database format: see `store/rows.py` before renaming one."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from mcpwatch.model.enums import Concern, EventType, Fallback, FindingKind, Kind, Level, Skip
from mcpwatch.model.parts import Json
from mcpwatch.model.reading import Capture, CheckResult, Failure
from mcpwatch.model.server import Endpoint, Pairs, Policy

DAY = 86400.0
WEEK = 7 * DAY
FAILING_AFTER = 2
"""Failures in a row that make a server failing. One alone may be a blip."""

WHOLE_VALUE = -1


class VolatileValue(NamedTuple):
    """A value that differed between two reads in a row."""

    tool: str | None
    path: str
    token: int
    """Which UUID or temporary path segment of the text differed, from 0, or WHOLE_VALUE."""


Volatile = tuple[VolatileValue, ...]


class Notice(NamedTuple):
    """A change that has caused a notification."""

    level: Level
    shape: str
    """A hash of the new values without their digits, equal across the steps of a counter."""
    exact: str
    """A hash of the new values as they are."""


@dataclass(frozen=True, slots=True)
class Change:
    """One graded difference between two surfaces."""

    tool: str | None
    kind: Kind
    path: str
    level: Level
    why: str
    old: Json = None
    new: Json = None
    capture: bool = False
    """Explained by how the server was read: shown, but not drift."""
    concern: Concern = Concern.OTHER
    gains: tuple[str, ...] = ()
    """What the checks on text found, such as "an address", in our own words alone."""
    brief: str = ""
    """What happened, with none of the server's text. Set where the kind alone would say too little."""


class Gist(NamedTuple):
    """What an alert says of some changes."""

    concern: Concern
    summary: str


class Edit(NamedTuple):
    """All that has changed in one definition. Identical edits have the same id, on whichever tool or server."""

    id: str
    level: Level
    concern: Concern
    name: str
    """Of the definition, fit to be shown."""


class Finding(NamedTuple):
    """Something wrong with a surface by itself."""

    kind: FindingKind
    level: Level
    tool: str | None
    path: str
    why: str


class Examination(NamedTuple):
    """What one surface showed, whatever the server's options."""

    of: str
    """A fingerprint of the surface, its protocol version and the rules."""
    tokens: int
    findings: tuple[Finding, ...] = ()
    tool_names: tuple[str, ...] = ()
    """Only of a server from a client's file."""


class Downtime(NamedTuple):
    """A stretch of time in which a server was not known to be up throughout."""

    start: float
    end: float
    down: float
    unknown: float
    """This and `down` are seconds. They add up to less than the whole once stretches have been merged."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """A server's settings as the daemon last saw them, so that commands can do without the configuration."""

    group: str = "default"
    labels: Pairs = ()
    endpoint: Endpoint = Endpoint()
    launch: str = ""
    client_file: str = ""
    policy: Policy = Policy()
    interval: float = 300.0
    stale_after: float = 0.0
    skip: Skip | None = None
    skip_detail: str = ""
    departed_at: float | None = None


@dataclass(slots=True, kw_only=True)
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
    failing_since: float | None = None
    """When the present run of failures began."""
    lapses: int = 0
    """A bit for each recent read, the latest lowest: 1 where a run of failures began."""
    slow_reads: int = 0
    """Likewise for recent complete reads: 1 where one came near the timeout."""
    observed_since: float | None = None
    downtime: tuple[Downtime, ...] = ()
    """Oldest first. All other time from `observed_since` to `last_attempt` was up."""
    checks: tuple[CheckResult, ...] = ()
    failed_release: str | None = None
    """The version of a package that the latest read failed on."""

    @property
    def current_failure(self) -> Failure | None:
        return self.failure if self.failures else None

    @property
    def failing(self) -> bool:
        return self.failures >= FAILING_AFTER


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The id of a surface, with how and since when it was seen."""

    surface: str
    capture: Capture | None
    """None for a surface that arrived without one, such as a pin written by hand."""
    at: float


@dataclass(frozen=True, slots=True)
class HeldChange:
    """A change that was undone or followed. It still shows as drift for `drift_hold`."""

    level: Level
    since: float
    until: float
    old: str
    new: str
    gist: Gist | None = None
    followed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Accepted:
    """A surface that is no drift for a while: the announced release, or a baseline that has been replaced."""

    snapshot: Snapshot
    until: float
    announced: bool = False
    who: str | None = None
    set_aside: str | None = None
    nearest: bool = False
    """The current surface is graded against this one, and not against the baseline."""
    arrived: bool = False
    """The new surface of this release has been served."""
    new_since: float | None = None
    """Since when the new surface has been served with no sign of the old."""
    checks: int = 0
    """Reads made since the time was up, to see whether the old surface is gone."""


class Seen(NamedTuple):
    surface: str
    until: float


class Lack(NamedTuple):
    """Reads that only lacked tools, in one or several runs that came close together."""

    drift_at: float | None
    """When the present run becomes drift. None between runs."""
    first: float
    last: float
    runs: int


@dataclass(frozen=True, slots=True)
class DriftState:
    """A server's baseline, its current surface, and the drift between them."""

    baseline: Snapshot | None = None
    current: Snapshot | None = None
    as_read: str | None = None
    """The id of the latest surface before unread parts were filled in: while it repeats, nothing has changed."""
    set_aside: str | None = None
    """A surface with the members that a change of protocol version took out of the baseline."""
    pin: str | None = None
    pinned_parts: tuple[str, ...] = ()
    """The added parts that the pin holds."""
    level: Level | None = None
    holds: tuple[HeldChange, ...] = ()
    volatile: Volatile = ()
    gist: Gist | None = None
    edits: tuple[Edit, ...] = ()
    """Of the standing drift, those that matter. The review queue is built from these, without grading."""
    accepted: tuple[Accepted, ...] = ()
    overdue_at: float | None = None
    """When a release's time ran out before it had finished."""
    recent: tuple[Seen, ...] = ()
    """The last few surfaces before the current one, newest first. The surfaces are not kept for this."""
    mixed_until: float | None = None
    other: Snapshot | None = None
    """While reads alternate: the surface before the current one."""
    lack: Lack | None = None
    provisional_until: float | None = None
    """The baseline is an empty first list, which the next list replaces."""
    maintenance_until: float | None = None
    revision: int = 0
    notices: tuple[Notice, ...] = ()
    """What the present drift has already notified about."""
    changed_at: float | None = None
    downgraded_at: float | None = None
    upgraded_at: float | None = None
    downgrade_due: float | None = None
    """An older version was seen during a rolling upgrade. If it is still served then, that is a downgrade."""
    tools: int = 0
    definition_bytes: int = 0
    examination: Examination | None = None
    lost_baseline: str | None = None
    """The id of a read that had no drift when the database lost its definitions. Such a read restores the baseline."""

    def surfaces(self) -> set[str]:
        snapshots = self.baseline, self.current, self.other, *(each.snapshot for each in self.accepted)
        ids = {snapshot.surface for snapshot in snapshots if snapshot}
        ids.update(surface for hold in self.holds for surface in (hold.old, hold.new))
        others = self.set_aside, self.pin, *(each.set_aside for each in self.accepted)
        return ids | {surface for surface in others if surface}


@dataclass(frozen=True, slots=True)
class Record:
    """All that is stored about one server, apart from its history and its definitions."""

    name: str
    listing: Listing
    health: Health
    drift: DriftState
    clashes: tuple[Finding, ...] = ()
    """Not stored: they come from the other servers of its client's file."""


@dataclass(frozen=True, slots=True)
class Event:
    """An entry in a server's history."""

    type: EventType
    at: float
    summary: str = ""
    _: KW_ONLY
    level: Level | None = None
    concerns: tuple[Concern, ...] = ()
    """Of its changes, that of the worst first."""
    old: Snapshot | None = None
    new: Snapshot | None = None
    signature: str = ""
    """Equal for changes at the same places: those are folded together when they pile up."""
    repeats: int = 1
    cause: str | None = None
    who: str | None = None
    verified: bool = False
    """`who` comes from a named token or a login, and was not typed."""
    note: str | None = None
    volatile: Volatile = ()
    reviewed_until: float | None = None
    """Of an approval or acknowledgement: when the newest held change that its author saw began. Later ones stay."""
    old_server_version: str | None = None
    """Of a change: what the server called its version before."""
    old_package_version: str | None = None
    reviewed: str | None = None
    """Of an approval: the id that its author quoted."""
    partial: bool = False
    """Of an approval: it leaves some of the drift standing."""
    until: float | None = None
    """When an expectation, a maintenance or an approval's rollout ends. Without it, the first two are ended now."""
    id: int | None = None

    def surfaces(self) -> set[str]:
        return {snapshot.surface for snapshot in (self.old, self.new) if snapshot}


def earlier_snapshots(state: DriftState, history: Iterable[Event]) -> list[Snapshot]:
    """Each surface that the server was seen with before its current one, newest first."""
    never_read = EventType.PIN, EventType.IMPORT, EventType.EXPECTATION
    changes = (event for event in history if event.type not in never_read)
    seen = [snapshot for event in changes for snapshot in (event.new, event.old) if snapshot]
    # History is pruned, but an approved baseline was once read too.
    seen += [state.baseline] if state.baseline and not state.pin else []
    distinct = {snapshot.surface: snapshot for snapshot in reversed(seen)}
    distinct.pop(state.current.surface if state.current else "", None)
    return sorted(distinct.values(), key=lambda snapshot: -snapshot.at)
