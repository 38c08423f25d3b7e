"""The JSON forms that commands and the HTTP API share. Their field names are public."""

from collections.abc import Iterable

from mcpwatch.drift import Review, expected_until, shown_gist, shown_level
from mcpwatch.findings import findings_of
from mcpwatch.model import (
    PARTS,
    Capture,
    Change,
    CheckResult,
    Event,
    EventType,
    IgnoreRule,
    Json,
    Problem,
    Record,
    State,
    Surface,
    rank,
    to_json,
)
from mcpwatch.review.deciding import Decided
from mcpwatch.scheduling.availability import WINDOWS, availability
from mcpwatch.scheduling.status import ServerStatus, shown_checks
from mcpwatch.text import jsontext
from mcpwatch.text.times import moment

SHORT_ID = 12
_URGENCY = {
    State.LOST: 7,
    State.DOWN: 6,
    State.STALE: 5,
    State.SUSPECT: 3,
    State.PENDING: 1,
    State.MAINTENANCE: 0.25,
    State.UP: 0,
    State.SKIPPED: -1,
}
_PROBLEM_URGENCY = {Problem.CHECK_FAILING: 6.5}


def worst_first(status: ServerStatus) -> float:
    """A sort key."""
    return -max(
        _URGENCY[status.state],
        (-1, 0.5, 4, 8)[rank(status.drift)],
        max((_PROBLEM_URGENCY.get(each, 2) for each in status.problems), default=-1),
    )


def rule_yaml(rule: IgnoreRule) -> str:
    """One entry for an `ignore:` list. JSON strings are YAML, whatever a server has put in them."""
    return "- {" + ", ".join(f"{key}: {jsontext.dumps(value)}" for key, value in to_json(rule).items()) + "}"


def capture_json(capture: Capture | None) -> Json:
    if capture is None:
        return None
    return {
        "transport": capture.transport,
        "era": capture.era,
        "protocol_version": capture.protocol_version,
        "pages": capture.pages,
        "complete": capture.complete,
        "unread": list(capture.unread),
        "watched": list(capture.watched),
        "server_version": capture.server_version,
        "package": capture.package,
        "package_version": capture.package_version,
        "sandbox": capture.sandbox,
        "network": capture.network or not capture.sandbox,
        "launch": capture.launch,
        "credentials": capture.credentials or None,
    }


def parts_json(surface: Surface | None) -> dict[str, Json]:
    return {part.name: surface and surface.value(part) for part in PARTS}


def server_json(record: Record, status: ServerStatus, now: float) -> Json:
    health, state, failure = record.health, record.drift, record.health.current_failure
    shares = {
        name: availability(health, seconds, now, record.listing.interval, state.maintenance_until)
        for name, seconds in WINDOWS.items()
    }
    return {
        "server": record.name,
        "group": record.listing.group,
        "watched": record.listing.departed_at is None,
        "labels": dict(record.listing.labels),
        "endpoint": record.listing.endpoint.display,
        "state": status.state,
        "reason": status.reason,
        "skipped": status.skip,
        "detail": record.listing.skip_detail or (failure.detail if failure else None),
        "drift": status.drift,
        "concern": status.concern,
        "summary": shown_gist(state, now).summary if shown_level(state, now) else None,
        "problems": list(status.problems),
        "expected_until": moment(expected_until(state)) if status.expecting else None,
        "maintenance_until": moment(state.maintenance_until) if status.state is State.MAINTENANCE else None,
        "on_change": status.on_change,
        "pinned": state.pin is not None,
        "blind_spot": status.blind_spot,
        "fallback": health.fallback,
        "capture": capture_json(health.capture),
        "tool_count": state.tools if state.current else None,
        "surface": state.current.surface[:SHORT_ID] if state.current else None,
        "tokens": state.examination.tokens if state.examination else None,
        "findings": [each._asdict() for each in findings_of(record)],
        "checks": [check_json(each) for each in shown_checks(health, status.state)],
        "availability": {name: each.up and round(each.up, 6) for name, each in shares.items()},
        "observed": {name: round(each.observed, 6) for name, each in shares.items()},
        "last_attempt": moment(health.last_attempt),
        "last_success": moment(health.last_success),
        "last_change": moment(state.changed_at),
        "next_read": moment(health.next_due),
    }


def check_json(result: CheckResult) -> Json:
    facts = {"name": result.name, "ok": result.failure is None, "why": result.failure}
    return facts | {"seconds": round(result.seconds, 3), "at": moment(result.at)}


def _pair(values: Iterable[object] | None) -> Json:
    return dict(zip(("old", "new"), values, strict=True)) if values else None


def moves_of(review: Json) -> list[str]:
    """What is told beside the changes of a review or an event, in its JSON form."""
    tokens, versions = review.get("tokens"), review.get("server_version")
    lines = []
    if (
        (releases := review.get("package_version"))
        and None not in releases.values()
        and releases["old"] != releases["new"]
    ):
        lines.append(f"The package went from release {releases['old']} to {releases['new']}.")
    if versions and None not in versions.values() and versions["old"] != versions["new"]:
        lines.append(f"The server's own version went from {versions['old']} to {versions['new']}.")
    if tokens and (more := tokens["new"] - tokens["old"]):
        lines.append(f"Its tools went from about {tokens['old']:,} to {tokens['new']:,} tokens ({more:+,}).")
    return lines


def change_json(change: Change) -> Json:
    names = "tool", "kind", "path", "level", "concern", "why", "old", "new", "capture"
    return {name: getattr(change, name) for name in names}


def review_json(review: Review) -> Json:
    """`changes` has the standing drift and then each change on hold, marked with `held_until`."""
    changes = [change_json(change) for change in review.changes]
    changes += [
        change_json(change)
        | {"held_since": moment(hold.since), "held_until": moment(hold.until), "followed": hold.followed}
        for hold, held in review.held
        for change in held
    ]
    return {
        "level": review.level,
        "changes": changes,
        "surface": review.surface and review.surface[:SHORT_ID],
        "cause": review.cause,
        "against": review.against,
        "mixed": review.mixed,
        "tokens": _pair(review.tokens),
        "server_version": _pair(
            review.sides and [each.capture and each.capture.server_version for each in review.sides]
        ),
        "package_version": _pair(
            review.sides and [each.capture and each.capture.package_version for each in review.sides]
        ),
        "suggested_ignore": [to_json(rule) for rule in review.suggestions],
    }


def event_json(event: Event) -> Json:
    capture = event.new.capture if event.new else None
    return {
        "id": event.id,
        "at": moment(event.at),
        "type": event.type,
        "level": event.level,
        "concern": next(iter(event.concerns), None),
        "summary": event.summary,
        "repeats": event.repeats,
        "cause": event.cause,
        "who": event.who,
        "verified": event.verified if event.who else None,
        "note": event.note,
        "until": moment(event.until),
        "server_version": _pair(
            [event.old_server_version, capture.server_version] if event.old_server_version and capture else None
        ),
        "package_version": _pair(
            [event.old_package_version, capture.package_version] if event.old_package_version and capture else None
        ),
        "old_surface": event.old and event.old.surface[:SHORT_ID],
        "new_surface": event.new and event.new.surface[:SHORT_ID],
        "capture": capture_json(capture),
    }


def author_of(event: Json) -> str:
    """The mark is on the names that anyone could have typed, so that typing cannot imitate a verified one."""
    return str(event["who"]) + ("" if event["verified"] else " (unverified)")


def decided_json(decided: Decided) -> Json:
    """The fields of the event, all null if there was nothing to do."""
    event = event_json(decided.event) if decided.event else dict.fromkeys(event_json(Event(EventType.APPROVAL, 0)))
    changes = [change_json(change) for change in decided.changes]
    return {
        "server": decided.name,
        **event,
        "remark": decided.remark,
        "left_out": decided.left_out,
        "matched": sorted(decided.matched),
        "changes": changes,
    }
