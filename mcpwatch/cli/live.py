"""Reading servers once, for the commands that do without the daemon."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcpwatch.cli.output import progress, remark
from mcpwatch.config import Config, load_config, load_for, values
from mcpwatch.model import Failure, Reading, Server, UserError
from mcpwatch.net import Network
from mcpwatch.reader import Reader
from mcpwatch.sources import Feed, watchlist
from mcpwatch.watch.once import visit_each
from mcpwatch.watch.views import unknown_server


@dataclass(frozen=True)
class Choice:
    """The servers that a command line names: by URL, by command, or by their names in a configuration."""

    config: Path | None = None
    targets: Sequence[str] = ()
    command: Sequence[str] = ()
    timeout: str | None = None
    protocol: str | None = None


@dataclass(frozen=True)
class Chosen:
    config: Config
    servers: list[Server]
    reader: Reader
    whole: bool
    """False if a source failed, so that servers may be missing."""


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


async def choose(choice: Choice, *, registries: bool = True) -> Chosen:
    if not (choice.config or choice.targets or choice.command):
        raise UserError("name a server: a URL, a command after `--`, or a configuration with -c FILE.")
    urls = [target for target in choice.targets if is_url(target) or choice.config is None]
    names = [target for target in choice.targets if target not in urls]
    everything = not (choice.targets or choice.command)
    config = (
        load_for(choice.config, names, urls, choice.command)
        if choice.config and not everything
        else load_config(choice.config, urls, choice.command)
    )
    reader, feeds = Reader(Network(config.contact)), []
    if everything or not {server.name for server in config.servers}.issuperset(names):
        feeds = [Feed(source) for source in config.sources if registries or names or source.type != "registry"]
    for feed in feeds:
        with progress(f"Listing {feed.source.name}") as advance:
            await feed.refresh(reader.network, time.time(), 0, advance)
        if feed.error:
            remark(f"source {feed.source.name}: {feed.error}")
    known = {server.name: server for server in watchlist(config.servers, feeds)}
    for name in names:
        if name not in known:
            raise UserError(unknown_server(name, known))
    wanted = known if everything else dict.fromkeys([*names, *config.named_on_command_line])
    servers = [_adjusted(known[name], choice) for name in wanted]
    return Chosen(config, servers, reader, not (everything and any(feed.error for feed in feeds)))


def _adjusted(server: Server, choice: Choice) -> Server:
    settings = server.settings
    try:
        flag = "--timeout"
        settings = replace(settings, timeout=values.positive_duration(choice.timeout)) if choice.timeout else settings
        flag = "--protocol"
        settings = replace(settings, protocol=values.protocol(choice.protocol)) if choice.protocol else settings
    except ValueError as error:
        raise UserError(f"{flag}: {error}.") from None
    return server if settings is server.settings else replace(server, settings=settings)


async def read_each(chosen: Chosen, servers: Sequence[Server], take: Callable[[Server, Reading], None]) -> None:
    async def visit(server: Server) -> Failure | None:
        reading = await chosen.reader.read(server)
        take(server, reading)
        advance(1)
        return reading.outcome if isinstance(reading.outcome, Failure) else None

    with progress("Reading", len(servers)) as advance:
        await visit_each(servers, chosen.config.concurrency, visit)
