"""`digest`: a tool list's digests in another project's format."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mcpwatch.cli import output
from mcpwatch.cli.launch import FINE, UNREADABLE
from mcpwatch.cli.live import Choice, choose, is_url
from mcpwatch.cli.stored import Where, open_stored
from mcpwatch.digests import Digests, Format, both_digests, digests_in
from mcpwatch.digests.rugsnare import Rule, rule_named
from mcpwatch.model import Failure, Json, UserError
from mcpwatch.records import read_saved


class _Unreadable(Exception):
    pass


async def digest(choice: Choice, where: Where, form: Format, policy: str | None, as_json: bool) -> int:
    if len(choice.targets) + bool(choice.command) != 1:
        raise UserError("name one tool list: a file, a URL, a stored server, or a command after `--`.")
    if policy and form is not Format.RUGSNARE:
        raise UserError("--policy is for --format rugsnare.")
    try:
        rule = rule_named(policy) if policy else Rule.NEWEST
    except ValueError as error:
        raise UserError(f"--policy: {error}.") from None
    try:
        tools, whole = await _tools(choice, where)
    except _Unreadable as error:
        output.remark(str(error))
        return UNREADABLE
    if not whole:
        output.remark("This is one page of a longer list: it has a nextCursor.")
    digests = digests_in(form, tools, rule) if whole or form is not Format.HISTOR else Digests(refused="TSD-PAGE")
    extras = {"extras": both_digests(tools)[1] if whole else None} if form is Format.HISTOR else {}
    if as_json:
        output.emit({"format": form, **asdict(digests), **extras})
    elif digests.refused:
        output.say(f"{form} gives no digest for this list: {digests.refused}")
    else:
        totals = [(f"({name})", value) for name, value in {"set": digests.set, **extras}.items() if value]
        output.table(("TOOL", f"{form.upper()} DIGEST"), [*digests.tools.items(), *totals])
    return FINE


async def _tools(choice: Choice, where: Where) -> tuple[Sequence[Json], bool]:
    target = choice.targets[0] if choice.targets else None
    if target and not is_url(target):
        if Path(target).exists() or not (where.config or where.paths()[0].exists()):
            surface, _, whole = read_saved(Path(target))
            return surface.tools, whole
        if where.paths()[0].exists():
            async with open_stored(where) as stored:
                if (current := (await stored.record(target)).track.current) is None:
                    raise _Unreadable(f"{target} has never been read completely. `mcpwatch status` says why.")
                return (await stored.surface(current.surface)).tools, True
    chosen = await choose(choice)
    [server] = chosen.servers
    if server.skip:
        raise _Unreadable(f"{server.name}: {server.skip}: {server.skip_detail}")
    if isinstance(outcome := (await chosen.reader.read(server)).outcome, Failure):
        raise _Unreadable(f"{server.name}: {outcome.reason}: {outcome.detail}")
    return outcome.surface.tools, True
