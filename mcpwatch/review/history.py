"""What happened in the fleet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import TypeVar

from mcpwatch.model import Concern, EventType, Json, Level
from mcpwatch.review import baselines, views
from mcpwatch.review.deciding import BadInput
from mcpwatch.review.names import expand
from mcpwatch.review.stored import Storage
from mcpwatch.store import EventFilter
from mcpwatch.text.times import duration, moment, parse_moment

Query = Mapping[str, str]
"""Filters as they were typed: `since`, `level`, `concern`, `type`, `group` and `label`, and the cursor `before`."""

_E = TypeVar("_E", bound=StrEnum)


async def history(storage: Storage, names: Sequence[str], query: Query, limit: int, *, diffs: bool = False) -> Json:
    """One page, newest first. `next` is the cursor of the following one."""
    async with storage.read() as stored:
        wanted = _filter(query, stored.now)
        if names:
            named, matched = expand(names, await stored.database.names())
            wanted = replace(wanted, names=named + matched)
        found = await stored.database.events(wanted, _cursor(query.get("before")), limit + 1)
        lines = [{"server": name} | views.event_json(event) for name, event in found[:limit]]
        for line, (name, event) in zip(lines, found if diffs else (), strict=False):
            changes = await baselines.changes_of(event, stored.surface, (await stored.record(name)).listing)
            line["changes"] = [views.change_json(change) for change in changes]
    last = found[limit - 1][1] if len(found) > limit else None
    return {"events": lines, "next": last and f"{last.at!r}_{last.id}"}


def past_time(text: str, now: float, option: str) -> float:
    try:
        return now - duration(text if not text.strip().isdigit() else "")  # 2026 may be meant as a year.
    except ValueError:
        if (parsed := parse_moment(text.strip())) is None:
            raise BadInput(f"{option}: write a duration such as 7d, or a time such as {moment(now)}.") from None
    if parsed > now:
        raise BadInput(f"{option}: {moment(parsed)} is in the future. A time without a zone is in UTC.")
    return parsed


def _filter(query: Query, now: float) -> EventFilter:
    labels = [each.partition("=") for each in query.get("label", "").split(",") if each.strip()]
    if not all(sign for _, sign, _ in labels):
        raise BadInput("label: write NAME=VALUE, with commas between several.")
    return EventFilter(
        since=past_time(query["since"], now, "since") if query.get("since") else None,
        level=one_of(Level, query, "level"),
        concern=one_of(Concern, query, "concern"),
        type=one_of(EventType, query, "type"),
        group=query.get("group"),
        labels=tuple((name.strip(), value.strip()) for name, _, value in labels),
    )


def one_of(kind: type[_E], query: Query, key: str) -> _E | None:
    try:
        return kind(query[key]) if query.get(key) else None
    except ValueError:
        raise BadInput(f"`{key}` must be one of {', '.join(kind)}.") from None


def _cursor(text: str | None) -> tuple[float, int]:
    at, _, number = (text or "inf_0").partition("_")
    try:
        return float(at), int(number[:18])
    except ValueError:
        raise BadInput("`before` must be the `next` of an earlier answer.") from None
