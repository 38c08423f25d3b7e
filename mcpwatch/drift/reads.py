"""How reads move a server's drift state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcpwatch.digests import surface_id
from mcpwatch.drift import grace, holds, moves, releases
from mcpwatch.drift.baseline import grade_current
from mcpwatch.drift.capture import fill, with_spellings
from mcpwatch.drift.standing import is_due
from mcpwatch.drift.surfaces import find_volatile, worst
from mcpwatch.drift.update import DriftUpdate
from mcpwatch.drift.watching import looks_at
from mcpwatch.model import (
    ADDED_PARTS,
    PARTS,
    RESOURCES,
    Capture,
    Change,
    DriftState,
    Event,
    EventType,
    Listing,
    Pairs,
    Seen,
    Snapshot,
    Success,
    Surface,
    matters,
)
from mcpwatch.text import jsontext
from mcpwatch.text.display import counted

_RECENT = 4


def is_news(state: DriftState, read_id: str, read: Success, now: float) -> bool:
    """Whether a read needs `observe` at all. Nearly every read does not."""
    known = state.current.capture if state.current else None
    if read_id != state.as_read or not known or _read_settings(known) != _read_settings(read.capture):
        return True
    if known.server_version != read.capture.server_version and not state.level:
        return True
    return bool(state.volatile or (read.spellings and state.level)) or is_due(state, now)


def observe(
    state: DriftState, surfaces: Mapping[str, Surface], reads: Sequence[Success], listing: Listing, now: float
) -> DriftUpdate:
    """Take in a complete read, and the immediate second read if there was one. After a failure there is none."""
    update = DriftUpdate(state, dict(surfaces), listing, now)
    if reads and reads[0].spellings:
        _restore_words(update, reads[0].spellings)
    if reads:
        _note_volatile(update, [read.surface for read in reads])
    for read in reads:
        _advance(update, read)
    _conclude(update, was_read=bool(reads))
    return update


def _conclude(update: DriftUpdate, *, was_read: bool) -> None:
    """Whatever had its deadline before this read."""
    state, now = update.state, update.now
    if state.lack and state.lack.drift_at and state.lack.drift_at <= now:
        # The read failed, so the server may be starting again.
        update.set(lack=state.lack._replace(drift_at=None), as_read=None)
    if state.provisional_until and state.provisional_until <= now:
        update.set(provisional_until=None)
    if state.maintenance_until and state.maintenance_until <= now:
        update.set(maintenance_until=None)
    releases.conclude(update, was_read=was_read)
    moves.conclude_downgrade(update)


def _note_volatile(update: DriftUpdate, reads: Sequence[Surface]) -> None:
    state, known = update.state, update.state.current or update.state.baseline
    last = update.surfaces[known.surface] if known else None
    if last and any(grace.has_fewer_names(read, last) for read in reads):
        return  # A short list says nothing of the tools that it lacks.
    # What was volatile in a part that now goes unread still is.
    unread = {part for read in reads for part in read.unknown}
    kept = tuple(value for value in state.volatile if value.tool is None and value.path.split("/")[1] in unread)
    if last and len(reads) == 2:
        found = find_volatile(last, fill(reads[0], last), fill(reads[1], last))
        update.set(volatile=tuple(dict.fromkeys(found + kept)))
    elif surface_id(reads[0]) == state.as_read:
        update.set(volatile=kept)


def _restore_words(update: DriftUpdate, spellings: Pairs) -> None:
    """No event records it: a diff would show which word the secret is."""
    state = update.state
    ids = {key: update.keep(with_spellings(update.surfaces[key], spellings)) for key in state.surfaces()}
    baseline, current = (each and replace(each, surface=ids[each.surface]) for each in (state.baseline, state.current))
    held = tuple(replace(hold, old=ids[hold.old], new=ids[hold.new]) for hold in state.holds)
    update.set(baseline=baseline, current=current, holds=held)


def _read_settings(capture: Capture) -> tuple[object, ...]:
    watched = [looks_at(capture, part) for part in ADDED_PARTS], RESOURCES.name in capture.unread or capture.globs
    return (
        capture.transport,
        capture.protocol_version,
        capture.launch,
        capture.credentials,
        capture.warmed,
        capture.package_version,
        watched,
    )


def _advance(update: DriftUpdate, read: Success) -> None:
    if lost := update.state.lost_baseline:
        restored = lost == surface_id(read.surface) and not update.state.pin
        update.set(lost_baseline=None, baseline=None if restored else update.state.baseline)
    if update.state.provisional_until and read.surface.tools:
        _replace_provisional(update, read.surface)
    before, previous = update.state, update.state.current
    surface = fill(read.surface, _last_known(update, previous) if previous else None)
    key = update.keep(surface)
    since = previous.at if previous and previous.surface == key else update.now
    capture = read.capture  # Usually the health's own, which saves a copy for each server.
    if capture.first_page or capture.unread_why:
        capture = replace(capture, first_page=(), unread_why=())
    if RESOURCES.name in capture.unread and previous and previous.capture and previous.capture.globs:
        capture = replace(capture, globs=previous.capture.globs)  # The resources that stand in are of those.
    current = Snapshot(key, capture, since)
    update.set(
        as_read=current.surface if surface is read.surface else surface_id(read.surface),
        tools=len(surface.tools),
        definition_bytes=len(jsontext.dumps(surface.tools, ascii_only=False).encode()),
    )
    if grace.is_in_grace(update, current):
        return
    same_way = previous and previous.capture and _read_settings(previous.capture) == _read_settings(read.capture)
    if previous and same_way and previous.surface == current.surface:
        current = previous
        if previous.capture and previous.capture.server_version != read.capture.server_version:
            current = previous = replace(
                previous, capture=replace(previous.capture, server_version=read.capture.server_version)
            )
    update.set(baseline=before.baseline or current, current=current)
    if previous is None:
        _first_read(update, before, current)
    if previous is None or previous is current:
        drift, changes = grade_current(update), list[Change]()
    else:
        drift, changes = _move(update, before, previous, current)
    if matters(worst(drift)):
        holds.notify(update, before, changes or drift)


def _last_known(update: DriftUpdate, previous: Snapshot) -> Surface:
    """An added part that was not watched is stored as empty, but nothing is known of it."""
    surface, capture = update.surfaces[previous.surface], previous.capture
    unwatched = [part.name for part in ADDED_PARTS if capture and not looks_at(capture, part)]
    return replace(surface, unknown=(*surface.unknown, *unwatched))


def _replace_provisional(update: DriftUpdate, read: Surface) -> None:
    """Only the parts that have been empty so far take their first values. A change to any other is drift as ever."""
    state = update.state
    assert state.baseline and state.current
    seen = [update.surfaces[each.surface] for each in (state.baseline, state.current)]
    first = {part.name: read.value(part) for part in PARTS if not any(each.entries(part) for each in seen)}
    baseline, current = (
        Snapshot(update.keep(replace(surface, **first)), snapshot.capture, update.now)
        for surface, snapshot in zip(seen, (state.baseline, state.current), strict=True)
    )
    update.set(baseline=baseline, current=current, provisional_until=None)
    update.events.append(
        Event(EventType.FIRST_READ, update.now, counted(len(read.tools), "tool"), old=state.current, new=current)
    )


def _first_read(update: DriftUpdate, before: DriftState, current: Snapshot) -> None:
    summary, wait = counted(update.state.tools, "tool"), update.listing.policy.removal_grace
    if wait and before.baseline is None and not update.state.tools:
        update.set(provisional_until=update.now + wait)
        summary += " so far"
    update.events.append(Event(EventType.FIRST_READ, update.now, summary, new=current))


def _move(
    update: DriftUpdate, before: DriftState, previous: Snapshot, current: Snapshot
) -> tuple[list[Change], list[Change]]:
    """Returns the drift, and the changes since the previous read."""
    between = moves.record_capture(update, previous, current)
    if previous.surface != current.surface:
        _note_flip(update, previous, current)
    drift, changes = grade_current(update), list[Change]()
    sides = [[each.nearest for each in state.accepted] for state in (before, update.state)]
    if sides[0] == sides[1] or matters(before.level) or matters(worst(drift)):
        changes = moves.record_change(update, previous, between, current)
    if sum(each.arrived for each in update.state.accepted) > sum(each.arrived for each in before.accepted):
        update.events.append(
            Event(EventType.RELEASE, update.now, "the new surface is being served", old=between, new=current)
        )
        update.set(changed_at=update.now)
    if before.baseline and before.level and previous.surface != current.surface:
        holds.hold_what_is_gone(update, before, drift)
    return drift, changes


def _note_flip(update: DriftUpdate, previous: Snapshot, current: Snapshot) -> None:
    """One return is a change that was undone. When both surfaces have come back, replicas disagree."""
    now, span = update.now, holds.MIXED_INTERVALS * update.listing.interval
    recent = [seen for seen in update.state.recent if seen.until > now - holds.flip_span(update.listing)]
    mixed = {previous.surface, current.surface} <= {seen.surface for seen in recent}
    recent = [Seen(previous.surface, now), *(seen for seen in recent if seen.surface != previous.surface)]
    update.set(
        recent=tuple(recent[:_RECENT]), mixed_until=now + span if mixed else None, other=previous if mixed else None
    )
