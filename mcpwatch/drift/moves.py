"""The history of a move from one read to the next."""

from mcpwatch.drift.gist import summary_of, worst_first
from mcpwatch.drift.standing import expected_until
from mcpwatch.drift.surfaces import worst
from mcpwatch.drift.update import DriftUpdate, cause_of, version_of
from mcpwatch.model import DAY, Change, Event, EventType, Snapshot, matters
from mcpwatch.text.fingerprint import fingerprint

_ROLLING_UPGRADE = 3600.0
_QUIET_INTERVALS = 10


def record_capture(update: DriftUpdate, previous: Snapshot, current: Snapshot) -> Snapshot:
    """Returns the previous surface as it would have been read the new way."""
    absorbed = update.absorbed(previous, current, update.state.set_aside)
    between = Snapshot(update.keep(absorbed.surface), current.capture, previous.at)
    old_version, new_version = version_of(previous), version_of(current)
    cause = cause_of(previous.capture, current.capture)
    notes = [f"protocol {old_version} to {new_version}"] if old_version != new_version else []
    if previous.capture and current.capture and previous.capture.transport != current.capture.transport:
        notes.append(f"transport {previous.capture.transport} to {current.capture.transport}")
    releases = [each.capture and each.capture.package_version for each in (previous, current)]
    notes += [f"release {releases[0]} to {releases[1]}"] if all(releases) and releases[0] != releases[1] else []
    notes += [f"new {cause} settings"] if cause else []
    notes += [summary_of(absorbed.changes)] if absorbed.changes else []
    if notes:
        downgrade = old_version and new_version and _is_downgrade(update, old_version, new_version)
        kind = EventType.DOWNGRADE if downgrade else EventType.CAPTURE
        signature = fingerprint(kind, old_version, new_version, *filter(None, releases))
        update.events.append(
            Event(kind, update.now, "; ".join(notes), old=previous, new=between, signature=signature, cause=cause)
        )
    return between


def record_change(update: DriftUpdate, previous: Snapshot, between: Snapshot, current: Snapshot) -> list[Change]:
    if changes := update.diff(between.surface, current.surface):
        places = {(change.tool, change.path) for change in changes}
        update.events.append(
            Event(
                EventType.CHANGE,
                update.now,
                summary_of(changes),
                level=worst(changes),
                concerns=tuple(dict.fromkeys(each.concern for each in worst_first(changes) if matters(each.level))),
                old=between,
                new=current,
                signature=fingerprint(*((change.tool, change.path, change.level) for change in changes)),
                cause=cause_of(previous.capture, current.capture),
                old_server_version=previous.capture.server_version if previous.capture else None,
                old_package_version=previous.capture.package_version if previous.capture else None,
                volatile=tuple(value for value in update.state.volatile if (value.tool, value.path) in places),
            )
        )
        update.changes += changes
        update.set(changed_at=update.now)
    return changes


def conclude_downgrade(update: DriftUpdate) -> None:
    state, now = update.state, update.now
    if state.downgrade_due and state.downgrade_due <= now and state.current:
        update.set(downgrade_due=None, downgraded_at=now)
        summary = f"has stayed on the older protocol {version_of(state.current)}"
        update.events.append(Event(EventType.DOWNGRADE, now, summary, signature=fingerprint("stayed")))


def _is_downgrade(update: DriftUpdate, old: str, new: str) -> bool:
    """In a rolling upgrade, an old replica answers now and then. Its version counts only if it stays."""
    state, now = update.state, update.now
    since_upgrade = now - state.upgraded_at if state.upgraded_at is not None else DAY
    if new > old:
        # Once a day, or replicas that never agree would pass for an upgrade forever.
        update.set(downgrade_due=None, upgraded_at=now if since_upgrade >= DAY else state.upgraded_at)
    elif new < old and (state.accepted or since_upgrade < _ROLLING_UPGRADE):
        quiet = min(_QUIET_INTERVALS * update.listing.interval, _ROLLING_UPGRADE)
        update.set(downgrade_due=max(now + quiet, expected_until(state) or 0))
    elif new < old:
        update.set(downgraded_at=now)
        return True
    return False
