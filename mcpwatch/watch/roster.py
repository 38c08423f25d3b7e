"""Servers joining and leaving: each keeps its record, and a new name takes over that of the server it replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcpwatch.model import Event, EventType, Record, Server
from mcpwatch.store import Store, Write
from mcpwatch.watch.fleet import Entry, Fleet
from mcpwatch.watch.health import listing_of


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
        names = {server.name for server in servers}
        gone = {name: key for name, key in self._departed.items() if name not in names}
        gone |= {name: entries[name].server.endpoint.key for name in entries.keys() - names}
        estates: dict[str, list[str]] = {}
        for name, key in gone.items():
            estates.setdefault(key, []).append(name)
        imported = await self._store.reader.pending() if names - entries.keys() else {}
        found = {}
        for server in servers:
            if server.name in entries:
                continue
            record = (
                await self._stored(server.name) if server.name in self._departed or server.name in imported else None
            )
            if record is None and server.endpoint.key and (candidates := estates.get(server.endpoint.key)):
                records = [
                    entries[name].record() if name in entries else await self._stored(name) for name in candidates[-20:]
                ]
                record = max(
                    filter(None, reversed(records)),
                    key=lambda other: other.listing.launch == server.launch,
                    default=None,
                )
                if record:
                    candidates.remove(record.name)
            if record:
                found[server.name] = record
        return found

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
        stored = {name: leaving.get(record.name, record) for name, record in stored.items()}
        for name, record in leaving.items():
            self._departed[name] = record.listing.endpoint.key
            self._store.put(Write(replace(record, listing=replace(record.listing, departed_at=now))))
        before = {name: entry.server for name, entry in fleet.entries.items()}
        fleet.sync(servers, stored, retry_lost=retry_lost)
        self._at_start = {}
        regrade = set()
        for name, entry in fleet.entries.items():
            if before.get(name) is entry.server:
                continue
            record, earlier = self._latest(entry), stored.get(name)
            listing = listing_of(before[name]) if name in before else earlier.listing if earlier else None
            self._departed.pop(earlier.name if earlier else name, None)
            if earlier and earlier.name != name:
                event = Event(EventType.RENAME, now, f"renamed from {earlier.name}")
                self._store.put(Write(record, [event], renamed_from=earlier.name))
            elif listing != record.listing:
                self._store.put(Write(record))
            if listing and listing.policy != record.listing.policy and (record.track.level or record.track.holds):
                regrade.add(name)
        return regrade

    def _latest(self, entry: Entry) -> Record:
        newer = self.committing.get(entry)
        return replace(newer, listing=listing_of(entry.server)) if newer else entry.record()
