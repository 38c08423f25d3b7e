"""Servers joining and leaving: each keeps its record, and a new name takes over that of the server it replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcpwatch.model import Event, EventType, Record, Server
from mcpwatch.store import Store, Write
from mcpwatch.watch.fleet import Entry, Fleet
from mcpwatch.watch.health import listing_of
from mcpwatch.watch.heirs import heirs


class Roster:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._departed: dict[str, str] = {}
        """Stored servers that are not on the watchlist, with the key of their URL or command line."""
        self._at_start: dict[str, Record] | None = None
        self.committing: dict[Entry, Record] = {}
        """Records on their way to the store, which are newer than their entries."""

    async def look_up(self, servers: Sequence[Server], entries: Mapping[str, Entry]) -> dict[str, Record]:
        """The stored record of each newcomer that has one. A record under another name is one to inherit."""
        if self._at_start is None:
            self._at_start = {record.name: record async for record in self._store.reader.records()}
            by_age = sorted(self._at_start.values(), key=lambda record: record.listing.departed_at or float("inf"))
            self._departed = {record.name: record.listing.endpoint.key for record in by_age}
        newcomers = [server for server in servers if server.name not in entries]
        if not newcomers:
            return {}
        for name in (await self._store.reader.pending()).keys() - entries.keys() - self._departed.keys():
            if imported := await self._stored(name):
                self._departed[name] = imported.listing.endpoint.key
        found = {
            server.name: record
            for server in newcomers
            if server.name in self._departed and (record := await self._stored(server.name))
        }
        newcomers = [server for server in newcomers if server.name not in found]
        wanted, listed = {server.endpoint.key for server in newcomers}, {server.name: server for server in servers}

        def vacates(name: str, key: str) -> bool:
            """It leaves, or its name now stands for another server."""
            return key in wanted and (name not in listed or listed[name].endpoint.key not in (key, ""))

        estates = [
            record
            for name, key in list(self._departed.items())
            if vacates(name, key) and (record := await self._stored(name))
        ]
        estates += [entry.record() for name, entry in entries.items() if vacates(name, entry.server.endpoint.key)]
        return found | heirs(newcomers, estates)

    async def _stored(self, name: str) -> Record | None:
        return (self._at_start or {}).get(name) or await self._store.record(name)

    def switch(self, fleet: Fleet, servers: Sequence[Server], stored: dict[str, Record], retry_lost: bool) -> set[str]:
        """Change the fleet and queue the writes in one go. Returns the servers whose drift must be judged again."""
        now, names = fleet.clock.wall(), {server.name for server in servers}
        leaving = {name: self._latest(fleet.entries[name]) for name in fleet.entries.keys() - names}
        leaving |= {
            name: record
            for name, record in (self._at_start or {}).items()
            if name not in names and record.listing.departed_at is None
        }
        stored = {
            name: self._latest(entry) if (entry := fleet.entries.get(record.name)) else record
            for name, record in stored.items()
        }
        for name, record in leaving.items():
            self._departed[name] = record.listing.endpoint.key
            self._store.put(Write(replace(record, listing=replace(record.listing, departed_at=now))))
        before = {name: entry.server for name, entry in fleet.entries.items()}
        fleet.sync(
            [_placed(server, before.get(server.name), stored.get(server.name)) for server in servers],
            stored,
            retry_lost=retry_lost,
        )
        self._at_start = {}
        regrade = set()
        for name, entry in fleet.entries.items():
            if before.get(name) is entry.server:
                continue
            record, earlier = self._latest(entry), stored.get(name)
            listing = listing_of(before[name]) if name in before else earlier.listing if earlier else None
            self._departed.pop(earlier.name if earlier else name, None)
            if earlier and earlier.name != name:
                reused = earlier.name in names
                summary = (
                    f"took its baseline over from {earlier.name}, a name now used for another server"
                    if reused
                    else f"renamed from {earlier.name}"
                )
                event = Event(EventType.RENAME, now, summary)
                self._store.put(Write(record, [event], renamed_from=None if reused else earlier.name))
            elif listing != record.listing:
                self._store.put(Write(record))
            if listing and listing.policy != record.listing.policy and (record.track.level or record.track.holds):
                regrade.add(name)
        return regrade

    def _latest(self, entry: Entry) -> Record:
        newer = self.committing.get(entry)
        return replace(newer, listing=listing_of(entry.server)) if newer else entry.record()


def _placed(server: Server, before: Server | None, stored: Record | None) -> Server:
    """A skipped entry has no address of its own. It keeps its last, to be known by if it returns under another name."""
    last = before or (stored.listing if stored else None)
    return (
        replace(server, endpoint=last.endpoint, launch=last.launch)
        if server.skip and last and last.endpoint.key
        else server
    )
