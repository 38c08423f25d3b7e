"""Bringing a track in line with what operators have decided: approvals, imports, pins and ignore rules."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

import anyio

from mcpwatch import drift
from mcpwatch.model import Change, Event, EventType, Policy, Record, Snapshot, Surface, Track, UserError, matters
from mcpwatch.records import Pin

Load = Callable[[str], Awaitable[Surface]]

_SHORTEST_ID = 8


async def load_all(load: Load, keys: Iterable[str]) -> dict[str, Surface]:
    return {key: await load(key) for key in keys}


async def reconcile(
    track: Track, load: Load, pin: Pin | None, pending: Sequence[Event], policy: Policy, now: float
) -> drift.Step:
    """The daemon stores the step. A command only looks at it, and so sees what the daemon will."""
    wanted = track.surfaces() | {event.new.surface for event in pending if event.new}
    step = drift.Step(track if pin else replace(track, pin=None), await load_all(load, wanted))
    # On a pinned server an approval can only clear holds, which it does by naming the baseline itself.
    decisions = [
        event for event in pending if not pin or (event.type is EventType.APPROVAL and event.new == track.baseline)
    ]
    if pin and pin.key != track.pin:
        step.surfaces[pin.key] = pin.surface
        decisions = step.events = [
            Event(EventType.PIN, now, "the baseline is now the one in the pins file", new=pin.snapshot(now))
        ]

    def decide() -> drift.Step:
        result = step if decisions else drift.regrade(step.track, step.surfaces, policy, now)
        for event in decisions:
            result = drift.rebase(result.track, result.surfaces, event, policy, now)
        return replace(result, events=step.events)

    return await anyio.to_thread.run_sync(decide)


async def approval(record: Record, load: Load, reviewed: str | None, who: str, note: str | None, now: float) -> Event:
    """The event that approves the current surface, or UserError with the reason why not."""
    track = record.track
    level = drift.shown_level(track, now)
    if needs_new_pin(track, now):
        raise UserError(
            f"{record.name} is pinned: its baseline is in the pins file. Run `mcpwatch pin "
            f"{shlex.quote(record.name)}` and commit the change."
        )
    if track.current is None:
        raise UserError(f"{record.name} has never been read completely, so there is nothing to approve.")
    if reviewed is not None and len(reviewed) < _SHORTEST_ID:
        raise UserError(f"a surface ID has at least {_SHORTEST_ID} characters. Copy it from the diff.")
    if reviewed is not None and not ((await review_of(record, load, (), now))[0].surface or "").startswith(
        reviewed.lower()
    ):
        raise UserError(
            f"{record.name} has changed again since that review, and nothing was approved. Look at the diff again."
        )
    new = track.baseline if track.pin else Snapshot(track.current.surface, track.current.capture, now)
    summary = f"{level} drift approved" if level else "no drift; the baseline is confirmed"
    return Event(EventType.APPROVAL, now, summary, old=track.baseline, new=new, who=who, note=note or None)


def needs_new_pin(track: Track, now: float) -> bool:
    """A pinned server can be approved only when all that shows as drift has since been undone."""
    undone = matters(drift.shown_level(track, now)) and not matters(track.level)
    return bool(track.pin) and not undone


async def review_of(
    record: Record, load: Load, history: Sequence[Event], now: float
) -> tuple[drift.Review, dict[str, Surface]]:
    wanted = record.track.surfaces().union(*(event.surfaces() for event in drift.recurring(history)))
    surfaces = await load_all(load, wanted)
    return await anyio.to_thread.run_sync(
        drift.review, record.track, surfaces, record.listing.policy, history, now
    ), surfaces


async def changes_of(event: Event, load: Load, policy: Policy) -> list[Change]:
    if event.old is None or event.new is None:
        return []
    surfaces = await load_all(load, event.surfaces())
    return await anyio.to_thread.run_sync(drift.changes_between, event.old, event.new, surfaces, policy, event.volatile)
