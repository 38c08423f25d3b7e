"""Grading the current surface against the baseline, or against an accepted surface that is nearer."""

from dataclasses import replace
from typing import NamedTuple

from mcpwatch.drift.capture import Absorbed, fill
from mcpwatch.drift.edits import edits_of
from mcpwatch.drift.gist import gist_of
from mcpwatch.drift.holds import hold, notify, regraded_holds
from mcpwatch.drift.standing import on_change_of
from mcpwatch.drift.surfaces import worst
from mcpwatch.drift.update import DriftUpdate
from mcpwatch.drift.watching import looks_at
from mcpwatch.model import ADDED_PARTS, Accepted, Change, OnChange, Snapshot, Surface, matters, rank
from mcpwatch.text.jsontext import same


class _Comparison(NamedTuple):
    accepted: Accepted | None
    """None for the baseline."""
    reference: Snapshot
    absorbed: Absorbed
    changes: list[Change]

    def distance(self) -> tuple[int, ...]:
        """At a tie, the newest surface wins."""
        age = 1 if self.accepted is None else 0 if self.accepted.announced else 2
        return rank(worst(self.changes)), sum(matters(each.level) for each in self.changes), len(self.changes), age


def grade_current(update: DriftUpdate) -> list[Change]:
    """Bring the nearest reference up to the current capture, and grade what is left between them."""
    state, current = update.state, update.state.current
    if state.baseline is None or current is None:
        return []
    comparisons = [_compare(update, each, current) for each in (None, *state.accepted)]
    accepted, reference, absorbed, drift = nearest = min(comparisons, key=_Comparison.distance)
    level, absorbed_id = worst(drift), update.keep(absorbed.surface)
    follows = on_change_of(state, update.listing.policy) is OnChange.FOLLOW and (matters(level) or not accepted)
    if level is None:
        reference = filled(update, replace(current, at=reference.at), absorbed.surface)
    elif follows:
        hold(update, drift, absorbed_id, current.surface, followed=True)
        accepted, reference, level = None, filled(update, current, absorbed.surface), None
    else:
        capture = reference.capture or current.capture
        if capture and current.capture:
            # The baseline keeps its old launch and credential fingerprints while they may explain a drift.
            old_settings = capture if matters(level) and capture.launch else current.capture
            capture = replace(
                current.capture,
                launch=old_settings.launch,
                credentials=old_settings.credentials,
                server_version=capture.server_version,
                package_version=(capture if matters(level) else current.capture).package_version,
            )
        reference = Snapshot(absorbed_id, capture, reference.at)
    reference = _still_unseen(reference, nearest.reference, absorbed.surface)
    set_aside = update.keep(absorbed.set_aside) if absorbed.set_aside else None
    entries = tuple(
        replace(each, snapshot=reference, set_aside=set_aside, nearest=True)
        if each is accepted
        else replace(each, nearest=False)
        for each in state.accepted
    )
    if not matters(level):
        entries = tuple(_served(each, update.now) for each in entries)
    edits = edits_of(drift, state.volatile, update.listing.policy.ignore) if level else ()
    update.set(level=level, gist=gist_of(drift) if level else None, edits=edits, accepted=entries)
    if accepted is None:
        update.set(baseline=reference, set_aside=set_aside)
    return drift


def grade_again(update: DriftUpdate) -> None:
    """Because the baseline, the accepted surfaces or the rules are others now."""
    before = update.state
    update.set(holds=())
    drift = grade_current(update)
    update.set(holds=(*regraded_holds(update, before.holds, drift), *update.state.holds))
    notify(update, before, drift)


def filled(update: DriftUpdate, snapshot: Snapshot, old: Surface) -> Snapshot:
    """A part that has not been read yet keeps what the old baseline says of it."""
    surface = update.surfaces[snapshot.surface]
    return replace(snapshot, surface=update.keep(fill(surface, old))) if surface.unknown else snapshot


def _compare(update: DriftUpdate, accepted: Accepted | None, current: Snapshot) -> _Comparison:
    state = update.state
    reference, set_aside = (accepted.snapshot, accepted.set_aside) if accepted else (state.baseline, state.set_aside)
    assert reference is not None
    if state.pin and reference.capture:  # A part that a pin does not hold is not checked against it.
        watched = tuple(part.name for part in ADDED_PARTS if looks_at(reference.capture, part))
        reference = replace(reference, capture=replace(reference.capture, unread=(), watched=watched))
    if state.pin:
        reference = _with_unpinned_parts(update, reference, current)
    absorbed = update.absorbed(reference, current, set_aside)
    return _Comparison(accepted, reference, absorbed, update.diff(update.keep(absorbed.surface), current.surface))


def _still_unseen(reference: Snapshot, before: Snapshot, surface: Surface) -> Snapshot:
    """A newly watched part whose first read failed was not withheld from the baseline, and will join it whole."""
    if not (reference.capture and before.capture and before.capture.launch and surface.unknown):
        return reference
    unseen = set(surface.unknown) - set(before.capture.unread)
    return replace(
        reference,
        capture=replace(
            reference.capture, unread=tuple(each for each in reference.capture.unread if each not in unseen)
        ),
    )


def _with_unpinned_parts(update: DriftUpdate, reference: Snapshot, current: Snapshot) -> Snapshot:
    """An added part that the pin does not hold is taken as it is now."""
    old, new = update.surfaces[reference.surface], update.surfaces[current.surface]
    unpinned = {
        part.name: new.value(part)
        for part in ADDED_PARTS
        if part.name not in update.state.pinned_parts + new.unknown and not same(old.value(part), new.value(part))
    }
    return replace(reference, surface=update.keep(replace(old, **unpinned))) if unpinned else reference


def _served(entry: Accepted, now: float) -> Accepted:
    """Note which side of a release the server has just shown."""
    if entry.nearest is entry.announced:
        return replace(entry, arrived=True, new_since=entry.new_since or now)
    return replace(entry, new_since=None)
