"""`approve`, `ack`, `expect` and `maintenance`."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcpwatch.cli import output
from mcpwatch.cli.database import DatabaseOptions
from mcpwatch.cli.launch import DRIFT, FINE, UNREADABLE
from mcpwatch.cli.live import TargetOptions, is_address, select
from mcpwatch.cli.records import records_of
from mcpwatch.model import EventType, Failure, Json, UserError
from mcpwatch.records.saved import SavedList, read_saved
from mcpwatch.review import UnknownServer
from mcpwatch.review.deciding import end_of


async def carry_out(
    options: DatabaseOptions, action: str, names: Sequence[str], fields: Mapping[str, Json], as_json: bool
) -> int:
    given = {name: value for name, value in fields.items() if value is not None and value is not False}
    results = await records_of(options).decide(action, names, given)
    if given.keys() & {"tools", "changes"} and not any(each["type"] or each["left_out"] for each in results):
        raise UserError("no standing change fits, so nothing was approved. `mcpwatch diff` shows what stands now.")
    for each in results:
        name, summary = each["server"], each["summary"]
        if as_json:
            output.emit(each)
        elif each["type"] == EventType.EXPECTATION and each["changes"]:
            output.show_changes(each["changes"])
            output.say()
            output.say(f"{name}: {summary.partition('; ')[0]}.")
        elif summary:
            output.say(f"{name}: {summary}.")
        if remark := each["remark"]:
            output.remark(remark if remark.startswith((f"{name} ", f"{name}:")) else f"{name}: {remark}")
    if not results:
        output.remark("No server has anything to do.")
    asked = [*given.get("tools", ()), *map(str.lower, given.get("changes", ()))]
    if unmatched := [each for each in asked if not any(each in result["matched"] for result in results)]:
        output.remark(f"Not approved, because no standing change fits: {', '.join(unmatched)}")
    return DRIFT if unmatched or any(each["left_out"] for each in results) else FINE


async def expect(options: DatabaseOptions, name: str, source: str, fields: Mapping[str, Json], as_json: bool) -> int:
    # Before a staging server is read for nothing.
    end_of(fields["for"], time.time(), "for")
    await records_of(options).status([name], digests=False)
    if isinstance(found := await _next_list(options, source), Failure):
        output.remark(f"The next surface cannot be read, so nothing was changed. {found.reason}: {found.detail}")
        return UNREADABLE
    return await carry_out(options, "expect", [name], {**fields, "list": found.as_json()}, as_json)


async def _next_list(options: DatabaseOptions, source: str) -> SavedList | Failure:
    """`source` is a file, a URL, or the name of a configured server."""
    if not is_address(source) and (os.path.exists(source) or not options.config):  # noqa: PTH110 - Path.exists raises for a long name
        return read_saved(Path(source))
    try:
        selection = await select(TargetOptions(options.config, [source]))
    except UnknownServer:
        raise UserError(f"{source}: there is no such file, and no server of that name.") from None
    [server] = selection.servers
    if server.skip:
        raise UserError(f"{server.name} is not read: {server.skip_detail}.")
    read = (await selection.reader.read(server)).outcome
    return read if isinstance(read, Failure) else SavedList(read.surface, read.capture, complete=True)
