"""What each server counts as in the metrics, and the counters of each group."""

import bisect
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from mcpwatch.drift import on_change_of, shown_level
from mcpwatch.model import (
    ALL_VERSIONS,
    DAY,
    WEEK,
    Era,
    Failure,
    Fallback,
    Health,
    Kind,
    Level,
    OnChange,
    Policy,
    Reading,
    Reason,
    Skip,
    State,
    Track,
)
from mcpwatch.watch.health import state_of

DURATION_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)


class Standing(NamedTuple):
    group: str
    state: State
    reason: Reason | None
    skip: Skip | None
    read_24h: bool
    read_7d: bool
    era: Era | None
    version: str | None
    fallback: Fallback | None
    drift: Level | None
    on_change: OnChange
    downgraded: bool
    blind_spot: bool


def standing_of(
    group: str, skip: Skip | None, policy: Policy, health: Health, track: Track, now: float, *, untried: bool
) -> tuple[Standing, float]:
    """The standing, and the time at which it may change though nothing happens."""
    state, reason, skip = state_of(skip, health, now, untried=untried)
    success = -math.inf if health.last_success is None else health.last_success
    downgrade = -math.inf if track.downgraded_at is None else track.downgraded_at
    capture = health.capture
    standing = Standing(
        group,
        state,
        reason,
        skip,
        now < success + DAY,
        now < success + WEEK,
        capture.era if capture else None,
        None if capture is None else capture.protocol_version if capture.protocol_version in ALL_VERSIONS else "other",
        health.fallback,
        shown_level(track, now),
        on_change_of(track, policy),
        now < downgrade + DAY,
        health.blind_spot_at is not None and not skip,
    )
    edges = (success + DAY, success + WEEK, downgrade + DAY, *(hold.until for hold in track.holds))
    return standing, min([edge for edge in edges if edge > now], default=math.inf)


@dataclass
class Counters:
    reads: Counter[Reason | None] = field(default_factory=Counter)
    fallbacks: Counter[Fallback] = field(default_factory=Counter)
    changes: Counter[tuple[Kind, Level]] = field(default_factory=Counter)
    durations: list[int] = field(default_factory=lambda: [0] * (len(DURATION_BUCKETS) + 1))
    seconds: float = 0.0

    def count(self, reading: Reading) -> None:
        outcome = reading.outcome
        if isinstance(outcome, Failure):
            self.reads[outcome.reason] += 1
        else:
            self.reads[None] += 1
            if outcome.fallback:
                self.fallbacks[outcome.fallback] += 1
        self.durations[bisect.bisect_left(DURATION_BUCKETS, reading.duration)] += 1
        self.seconds += reading.duration
