"""The database as commands see it: with pins and waiting approvals applied, as the daemon will apply them."""

import contextlib
import getpass
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from mcpwatch.config import load_paths
from mcpwatch.model import Event, Policy, Record, Surface, UserError
from mcpwatch.records import Pin, read_pins
from mcpwatch.store import Database, open_database
from mcpwatch.watch.baselines import reconcile
from mcpwatch.watch.views import unknown_server


@dataclass(frozen=True)
class Where:
    config: Path | None = None
    database: Path | None = None

    def paths(self) -> tuple[Path, Path | None]:
        database, pins = load_paths(self.config) if self.config else (Path("mcpwatch.db"), None)
        return self.database or database, pins


class Stored:
    def __init__(
        self, path: Path, database: Database, pins: dict[str, Pin] | None, pending: dict[str, list[Event]]
    ) -> None:
        """`pins` is None without a configuration, and the pins that the daemon last saw then stand."""
        self.path = path
        self.database = database
        self.now = time.time()
        self.waiting = set(pending)
        self._pins = pins
        self._pending = pending
        self._unstored: dict[str, Surface] = {}

    async def surface(self, key: str) -> Surface:
        return self._unstored.get(key) or await self.database.surface(key)

    async def record(self, name: str, policy: Policy | None = None) -> Record:
        record = await self.database.record(name)
        if record is None:
            raise UserError(unknown_server(name, await self.database.names()))
        return await self._settled(record, policy)

    async def watched(self) -> list[Record]:
        return [
            await self._settled(record)
            async for record in self.database.records()
            if record.listing.departed_at is None
        ]

    async def _settled(self, record: Record, policy: Policy | None = None) -> Record:
        track, pin = record.track, (self._pins or {}).get(record.name)
        policy, pending = policy or record.listing.policy, self._pending.get(record.name, [])
        same_pin = track.pin == (pin.key if pin else None)
        if (track.pin and self._pins is None) or (same_pin and not pending and policy == record.listing.policy):
            return record
        step = await reconcile(track, self.surface, pin, pending, policy, self.now)
        self._unstored |= {key: step.surfaces[key] for key in step.track.surfaces() - track.surfaces()}
        return replace(record, track=step.track, listing=replace(record.listing, policy=policy))


@contextlib.asynccontextmanager
async def open_stored(where: Where, *, write: bool = False) -> AsyncIterator[Stored]:
    path, pins_path = where.paths()
    pins = read_pins(pins_path) if pins_path else {} if where.config else None
    async with open_database(path, write=write) as database:
        yield Stored(path, database, pins, await database.pending())


def local_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
