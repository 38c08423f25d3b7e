"""`probe`: read once, run the checks, store nothing, and hold each pinned server against its pin."""

from collections import Counter

from mcpwatch import drift
from mcpwatch.cli import output
from mcpwatch.cli.gate import Gate
from mcpwatch.cli.launch import DRIFT, FINE, UNREADABLE
from mcpwatch.cli.live import TargetOptions, select
from mcpwatch.cli.once import visit_each
from mcpwatch.cli.reports import Reporting, Subject
from mcpwatch.digests import both_digests
from mcpwatch.findings import findings_of, with_clashes
from mcpwatch.model import (
    PARTS,
    Change,
    Failure,
    Json,
    Reading,
    Reason,
    Record,
    Server,
    Skip,
    Success,
    UserError,
    matters,
    to_json,
)
from mcpwatch.reader import FORCED_STOP
from mcpwatch.review import examining
from mcpwatch.review.views import capture_json, change_json, check_json, parts_json
from mcpwatch.scheduling.health import listing_of

_HEADING = ("SERVER", "RESULT", "ERA", "VERSION", "TRANSPORT", "FALLBACK", "TOOLS", "DIGEST")


async def probe(targets: TargetOptions, all_pinned: bool, reporting: Reporting) -> int:
    gate = Gate.of(selection := await select(targets))
    if all_pinned and not gate.pins:
        raise UserError("--all-pinned needs servers from a configuration that sets `pins`.")
    results = _Results(gate, reporting)
    waiting: list[tuple[Json, Record]] = []

    async def visit(server: Server) -> Failure | None:
        reading = await selection.reader.read(server, calls=gate.calls_for(server))
        advance(1)
        if reading.forced_stop:
            output.remark(f"{server.name}: {FORCED_STOP}.")
        if isinstance(read := reading.outcome, Failure):
            results.add(_line(server, reading))
            return read
        line = _line(server, reading, await gate.changes(server, read)) | {"unchecked": gate.unread(server, read)}
        record = await examining.record_of(server.name, read.surface, read.capture, listing_of(server))
        if server.client_file:  # Its names may clash with those of a server that is still being read.
            waiting.append((line, record))
        else:
            results.add(line, record)
        return None

    readable = [server for server in selection.servers if not server.skip]
    with output.progress("Reading", len(readable)) as advance:
        await visit_each(readable, selection.config.concurrency, visit)
    for (line, _), record in zip(waiting, with_clashes([record for _, record in waiting]), strict=True):
        results.add(line, record)
    for server in selection.servers:
        if server.skip:
            results.add(_line(server, None))
    results.show()
    if gate.pins and (unpinned := gate.check_coverage(named=bool(targets.names), all_pinned=all_pinned)):
        output.remark(unpinned)
    elif results.tally["read"] and not gate.pins:
        by_address = selection.config.named_on_command_line
        cause = (
            "A pin belongs to a server's name in a configuration" if by_address else "The configuration sets no `pins`"
        )
        output.remark(f"No pin was checked. {cause}.")
    tally = results.tally
    unusable = tally["failed"] or tally["unusable"] or (targets.names and tally["skipped"]) or not selection.complete
    return UNREADABLE if unusable else DRIFT if results.fails else FINE


class _Results:
    """JSON is printed as it comes. For the other forms, each line is kept without its definitions."""

    def __init__(self, gate: Gate, reporting: Reporting) -> None:
        self._gate = gate
        self._reporting = reporting
        self._lines: dict[str, Json] = {}
        self.tally: Counter[str] = Counter()
        self.fails = False

    def add(self, line: Json, record: Record | None = None) -> None:
        name = line["server"]
        if record and record.drift.examination:
            line |= {
                "tokens": record.drift.examination.tokens,
                "findings": [each._asdict() for each in findings_of(record)],
            }
        excused = line["skipped"] and name not in self._gate.pins
        self.tally["skipped" if excused else "read" if line["ok"] else "failed"] += 1
        self.tally["unusable"] += bool(_faults(line))
        self.tally["drifted"] += matters(line["level"])
        self.fails |= self._reporting.fails(line["level"])
        if any(change["capture"] and change["new"] is not None for change in line["changes"] or ()):
            output.remark(
                f"{name} shows more than when it was pinned. Until you run `mcpwatch pin`, edits to those "
                "parts go unchecked."
            )
        if line["ok"] and not line["tools"]:
            output.remark(f"{name} lists no tools.")
        if self._reporting.as_json:
            output.emit(line)
        else:
            self._lines[name] = (
                line | dict.fromkeys(part.name for part in PARTS) | {"tools": line["tools"] and len(line["tools"])}
            )

    def show(self) -> None:
        servers, tally = self._gate.selection.servers, self.tally
        lines = [self._lines[server.name] for server in servers if server.name in self._lines]
        self._reporting.report([_subject(line, pinned=line["server"] in self._gate.pins) for line in lines])
        if self._reporting.as_text:
            _show(lines)
        if len(servers) != 1 or tally["drifted"]:
            keys = "read", "failed", "unusable", "skipped", "drifted"
            output.remark(", ".join(f"{tally[key]:,} {key}" for key in keys if tally[key] or key == "read"))


def _faults(line: Json) -> list[str]:
    """Why a server that was read fails the gate all the same."""
    failed = [f"check {each['name']} failed: {each['why']}" for each in line["checks"] if not each["ok"]]
    return [*failed, *line["unchecked"]]


def _subject(line: Json, *, pinned: bool) -> Subject:
    if line["ok"]:
        failure = "; ".join(_faults(line)) or None
        skipped = None if pinned or failure or line["checks"] else "it was read, but has no pin to be checked against"
        return Subject(
            name=line["server"],
            changes=line["changes"] or (),
            findings=line["findings"],
            failure=failure,
            skipped=skipped,
        )
    cause = f"{line['skipped'] or line['reason']}: {line['detail']}"
    excused = line["skipped"] and not pinned
    return Subject(name=line["server"], failure=None if excused else cause, skipped=cause if excused else None)


def _line(server: Server, reading: Reading | None, changes: list[Change] | None = None) -> Json:
    outcome = reading.outcome if reading else None
    read, failure = (outcome, None) if isinstance(outcome, Success) else (None, outcome)
    digest, extras = both_digests(read.surface.tools) if read else (None, None)
    return {
        "server": server.name,
        "ok": read is not None,
        "reason": failure and failure.reason,
        "detail": failure.detail if failure else server.skip_detail or None,
        "skipped": Skip.ROBOTS if failure and failure.reason is Reason.ROBOTS else server.skip,
        "fallback": read and read.fallback,
        "capture": capture_json(read.capture if read else None),
        "digest": digest,
        "extras_digest": extras,
        **parts_json(read.surface if read else None),
        "seconds": reading and round(reading.duration, 3),
        "exchanges": failure and to_json(failure.exchanges),
        "level": drift.worst(changes or []),
        "changes": changes and [change_json(change) for change in changes],
        "checks": [check_json(each) for each in reading.checks] if reading else [],
        "unchecked": [],
        "tokens": None,
        "findings": [],
    }


def _row(line: Json) -> tuple[object, ...]:
    way = [(line["capture"] or {}).get(key) for key in ("era", "protocol_version", "transport")]
    result = "unusable" if _faults(line) else "ok" if line["ok"] else "skipped" if line["skipped"] else line["reason"]
    return line["server"], result, *way, line["fallback"], (line["tools"] or 0) if line["ok"] else None, line["digest"]


def _show(lines: list[Json]) -> None:
    output.table(_HEADING, map(_row, lines))
    details = [
        f"{line['server']}: {text}"
        for line in lines
        for text in (
            *([line["detail"]] if line["detail"] and line["skipped"] is not Skip.NO_REMOTE else []),
            *(
                ["ran {package}@{package_version}".format(**line["capture"])]
                if (line["capture"] or {}).get("package")
                else []
            ),
            *_faults(line),
            *(f"check {each['name']} passed" for each in line["checks"] if each["ok"]),
        )
    ]
    for text in ["", *details] if details else ():
        output.say(text)
    for line in lines:
        if line["changes"]:
            output.say()
            output.say(f"{line['server']} differs from its pin:")
            output.show_changes(line["changes"])
        if line["findings"]:
            output.say()
            output.say(f"Findings of {line['server']}:")
            output.show_findings(line["findings"])
