"""`history`, `show`, `search` and `forget`."""

from collections.abc import Mapping, Sequence

from mcpwatch.cli import output
from mcpwatch.cli.database import DatabaseOptions
from mcpwatch.cli.launch import FINE
from mcpwatch.cli.records import records_of
from mcpwatch.findings import tokens_in
from mcpwatch.model import PARTS, TOOLS, Json, Surface
from mcpwatch.review import forgetting, views
from mcpwatch.text import jsontext
from mcpwatch.text.display import counted


async def history(
    options: DatabaseOptions, names: Sequence[str], query: Mapping[str, str], diffs: bool, as_json: bool
) -> int:
    records, before, rows = records_of(options), "", []
    while before is not None:
        page = await records.history(names, {**query, "before": before}, diffs=diffs)
        before = page["next"]
        for event in page["events"]:
            row = _event_row(event, with_server=[event["server"]] != list(names))
            if as_json:
                output.emit(event)
            elif diffs:
                output.say("  ".join(str(cell) for cell in row if cell))
                output.show_changes(event["changes"])
                output.say()
            else:
                rows.append(row)
    if not (as_json or diffs):
        heading = ["WHEN", "EVENT", "LEVEL", "SURFACE", "WHAT"]
        output.table(["WHEN", "SERVER", *heading[1:]] if rows and len(rows[0]) > len(heading) else heading, rows)
    return FINE


def _event_row(event: Json, *, with_server: bool) -> tuple[object, ...]:
    versions = event.get("package_version") or event["server_version"]
    remarks = [
        f"{event['repeats']:,} times" if event["repeats"] > 1 else None,
        event["cause"] and event["level"] and f"after new {event['cause']} settings",
        versions and versions["old"] != versions["new"] and f"version {versions['old']} to {versions['new']}",
        event["who"] and f"by {views.author_of(event)}",
        event["note"] and f'"{event["note"]}"',
    ]
    what = ", ".join([event["summary"], *filter(None, remarks)])
    server = [event["server"]] if with_server else []
    return event["at"], *server, event["type"], event["level"], event["new_surface"], what


async def show(options: DatabaseOptions, name: str, when: str | None, as_json: bool) -> int:
    found = await records_of(options).surface_at(name, when)
    if found["remark"]:
        output.remark(found["remark"])
    if as_json:
        output.emit(found)
        return FINE
    output.say(f"{name}: surface {found['surface']}, from {found['since']} until {found['until'] or 'its last read'}")
    surface = Surface.from_parts(found)
    for part in PARTS:
        for entry in surface.entries(part):
            cost = f", about {tokens_in([entry]):,} tokens" if part is TOOLS else ""
            output.say()
            output.say(f"{part.noun} {part.key_of(entry) or '(no name)'}{cost}" if part.is_list else part.name)
            output.quote(entry if isinstance(entry, str) else jsontext.dumps(entry, indent=2, ascii_only=False))
    return FINE


async def search(options: DatabaseOptions, text: str, as_json: bool) -> int:
    records, after, hits = records_of(options), "", list[Json]()
    while after is not None:
        page = await records.search(text, after)
        hits, after = hits + page["hits"], page["next"]
        for hit in page["hits"] if as_json else ():
            output.emit(hit)
    if hits and not as_json:
        output.table(("SERVER", "TOOL", "PATH"), ((hit["server"], hit["tool"], hit["path"]) for hit in hits))
    output.remark(f"{counted(len(hits), 'place')} in {counted(len({hit['server'] for hit in hits}), 'server')}.")
    return FINE


async def forget(options: DatabaseOptions, patterns: Sequence[str], as_json: bool) -> int:
    names = await forgetting.forget(options.paths()[0], patterns)
    for name in names:
        if as_json:
            output.emit({"server": name})
        else:
            output.say(f"{name}: deleted, with its baseline and history.")
    if not names:
        output.remark("No server that has left the watchlist matches.")
    return FINE
