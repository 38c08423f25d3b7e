"""The daemon's side of the database: one writer that batches, and keeps what it could not write until it can."""

import contextlib
import itertools
import logging
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from mcpwatch.model import Event, Health, Json, Record, Surface, UserError
from mcpwatch.store import files, rescue, rows
from mcpwatch.store.database import Database, ReopeningDatabase
from mcpwatch.store.folding import MAX_EVENTS, importance

log = logging.getLogger(__name__)

_BATCH_SECONDS = 1.0
_BATCH_SIZE = 500
_BUSY_SECONDS = 1.0
_RETRY_STUCK_SECONDS = 5.0
_MOST_STUCK_IN_A_ROW = 5
"""More than these suggest that the fault is the disk's."""
_OTHER = ""
"""In place of a server's name: the writes that belong to none."""


@dataclass(eq=False)
class Write:
    """What must reach the disk together."""

    record: Record
    events: list[Event] = field(default_factory=list)
    applied: list[int] = field(default_factory=list)
    renamed_from: str | None = None

    def surfaces(self) -> set[str]:
        return self.record.drift.surfaces().union(*(event.surfaces() for event in self.events))


class Store:
    """Queues the daemon's writes, and answers its questions from the queue first and the disk second."""

    def __init__(self, path: Path, reader: ReopeningDatabase, watch: rescue.FileWatch, flag: files.BehindFlag) -> None:
        self.path = path
        """That of the rescue file, once the database is lost."""
        self.reader = reader
        self.errors = 0
        self.renames = 0
        self.failing = False
        """Nothing can be written."""
        self.emptied = False
        """The content was lost too. No record is taken until `start_afresh` is called."""
        self._named_path = path
        self._watch = watch
        self._flag = flag
        self._stuck: dict[str, float] = {}
        """The servers whose next write fails although others succeed, with the time of the next try."""
        self._writer: Database | None = None
        self._writes: dict[Write, None] = {}
        self._per_server: Counter[str] = Counter()
        self._surfaces: dict[str, Surface | rows.PackedSurface] = {}
        self._healths: dict[str, Health] = {}
        self._meta: dict[str, Json] = {}
        self._prune_before: float | None = None
        self._hurry = anyio.Event()
        self._attempted = anyio.Event()
        self._flushing = anyio.Lock()

    @property
    def up(self) -> bool:
        """Whether the file that the operator named has all that the daemon knows."""
        return not (self.failing or self._stuck) and self.path == self._named_path

    @property
    def backlog(self) -> int:
        return len(self._writes) + len(self._healths)

    def put_health(self, name: str, health: Health) -> None:
        self._healths[name] = health

    def put_meta(self, key: str, value: Json) -> None:
        self._meta[key] = value

    def prune(self, before: float) -> None:
        self._prune_before = before

    def put(self, write: Write, surfaces: Mapping[str, Surface] | None = None) -> None:
        """`surfaces` has at least those that the write is the first to name."""
        if self.emptied:
            return
        name = write.record.name
        self._healths.pop(name, None)
        if surfaces:
            self._surfaces.update({key: surfaces[key] for key in write.surfaces() & surfaces.keys()})
        self._writes[write] = None
        self._per_server[name] += 1
        if self._per_server[name] > MAX_EVENTS:
            self._thin_out(name, keep=write)

    async def commit(self, write: Write, surfaces: Mapping[str, Surface]) -> None:
        self.put(write, surfaces)
        await self.wait_for_disk()

    async def wait_for_disk(self) -> None:
        """Returns once the records queued so far are on disk, or as soon as it is clear that they have to wait."""
        last = next((each for each in reversed(self._writes) if each.record.name not in self._stuck), None)
        while last in self._writes and not (self.failing or (last and last.record.name in self._stuck)):
            self._hurry.set()
            await self._attempted.wait()

    async def surface(self, key: str) -> Surface:
        if isinstance(waiting := self._surfaces.get(key), rows.PackedSurface):
            return await anyio.to_thread.run_sync(waiting.unpacked)
        return waiting or await self.reader.surface(key)

    async def record(self, name: str) -> Record | None:
        if self._per_server[name]:
            return next(write.record for write in reversed(self._writes) if write.record.name == name)
        return await self.reader.record(name)

    async def history(self, name: str) -> list[Event]:
        waiting = [event for write in self._writes if write.record.name == name for event in write.events]
        stored = await self.reader.history(name)
        seen = {(event.at, event.type, event.new) for event in stored}
        return [event for event in reversed(waiting) if (event.at, event.type, event.new) not in seen] + stored

    async def run(self) -> None:
        while True:
            with anyio.move_on_after(_BATCH_SECONDS):
                await self._hurry.wait()
            self._hurry = anyio.Event()
            await self.flush()

    async def flush(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._flushing:
                try:
                    if await self._has_file():
                        await self._write_all()
                finally:
                    self._flag.set(not self.up)
                    self._tell_waiters()

    async def forget_departed(self, before: Mapping[str, float]) -> list[str]:
        """Deletes those that left each group before its time. The watchlist must stay still meanwhile."""
        await self.flush()
        async with self._flushing:
            if self.failing or self._stuck:
                return []
            names = [name for group, time in before.items() for name in await self.reader.forgettable(group, time)]
            if names:
                async with (database := await self._open_writer()).writing():
                    await database.forget(names)
                self.prune(self._prune_before or 1)  # Which sweeps their surfaces, once that is safe.
            return names

    def start_afresh(self) -> None:
        self.emptied = False

    def _tell_waiters(self) -> None:
        self._attempted.set()
        self._attempted = anyio.Event()

    async def _has_file(self) -> bool:
        """False while the database is lost and cannot be rescued."""
        if not (loss := self._watch.loss()):
            return True
        self.errors += 1
        try:
            whole = await rescue.rescue(None if self._watch.damage() else self.reader, self._named_path)
            # Last, the writer would fold the write-ahead log into a file that is no longer ours.
            await self.close_writer()
            await self.reader.close()
            if self.path == self._named_path:
                rescue.drop_side_files(self.path)
            lost, self._watch = self._watch, rescue.FileWatch(rescue.rescue_path(self._named_path))
        except (sqlite3.Error, OSError, UserError) as error:
            self._fail(f"it was {loss}, and cannot be rescued yet: {error}")
            return False
        await self.reader.close()
        lost.close()
        self.path = self.reader.path = rescue.rescue_path(self._named_path)
        kept = (
            "all that it held"
            if whole
            else "no definitions or history: a server that has changed shows all its tools as new"
        )
        log.error(
            "%s was %s. mcpwatch goes on in %s, with %s. Restart it to end this.",
            self._named_path,
            loss,
            self.path,
            kept,
        )
        if not whole:
            self._forget(list(self._writes))
            self._stuck.clear()
            self.emptied = True
        return True

    async def _write_all(self) -> None:
        # While the disk refuses, a small write finds that out, and nothing is prepared in vain.
        if self.failing and (error := await self._attempt([], {}, {"probe": self.errors}, None)):
            return await self._wait_cheaply(error)
        now = anyio.current_time()
        passed_over = {name for name, retry_at in self._stuck.items() if now < retry_at}
        while True:
            ready = [each for each in self._writes if not passed_over & {each.record.name, each.renamed_from}]
            writes = ready[:_BATCH_SIZE]
            # A health is newer than every queued write of its server, so it goes with the last batch.
            healths = {
                name: each for name, each in self._healths.items() if name not in passed_over and writes == ready
            }
            meta, before = ({}, None) if _OTHER in passed_over else (dict(self._meta), self._prune_before)
            if (writes or healths or meta or before) and (error := await self._attempt(writes, healths, meta, before)):
                if not await self._write_singly(writes, healths, meta, before):
                    return await self._wait_cheaply(error)
                passed_over |= self._stuck.keys()
            self._tell_waiters()
            if self.failing:
                log.info("writing to %s works again", self.path)
                self.failing = False
            if not any(not passed_over & {each.record.name, each.renamed_from} for each in self._writes):
                return None

    async def _write_singly(
        self, writes: list[Write], healths: dict[str, Health], meta: dict[str, Json], before: float | None
    ) -> bool:
        """After a batch has failed, finds the writes that are at fault. False if the disk is."""
        if await self._attempt([], {}, {"probe": self.errors}, None):
            return False
        failed, in_a_row = set[str | None](), 0
        for write in writes:
            if failed & {write.record.name, write.renamed_from} or write not in self._writes:
                continue
            error = await self._attempt([write], {}, {}, None)
            if (in_a_row := in_a_row + 1 if error else 0) > _MOST_STUCK_IN_A_ROW and not self._stuck.keys() >= {
                write.record.name
            }:
                return False
            if error:
                failed.add(write.record.name)
                self._set_stuck(write.record.name, error)
        if await self._attempt([], {name: each for name, each in healths.items() if name not in failed}, {}, None):
            return False
        if error := await self._attempt([], {}, meta, before):
            self._set_stuck(_OTHER, error)
        return True

    def _set_stuck(self, name: str, error: Exception) -> None:
        if name not in self._stuck:
            what = f"the change of {name}" if name else "a source's list, or the pruning of history,"
            log.error(
                "cannot write %s to %s: %s. It is kept in memory, and other writes go on.", what, self.path, error
            )
        self._stuck[name] = anyio.current_time() + _RETRY_STUCK_SECONDS

    def _fail(self, cause: object) -> None:
        if not self.failing:
            log.error("cannot write to %s: %s. Changes are kept in memory until writing works again.", self.path, cause)
        self.failing = True

    async def _wait_cheaply(self, error: Exception) -> None:
        self._fail(error)
        self._flag.set(True)
        self._tell_waiters()
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
            await self.reader.close()  # It shares its hold on the write-ahead log with any new connection.
            files.align_modes(self.path)
        loose = {key: each for key, each in self._surfaces.items() if isinstance(each, Surface)}
        if loose:
            made = await anyio.to_thread.run_sync(lambda: {key: rows.packed(each) for key, each in loose.items()})
            self._surfaces |= {key: each for key, each in made.items() if key in self._surfaces}

    async def _attempt(
        self, writes: list[Write], healths: dict[str, Health], meta: dict[str, Json], before: float | None
    ) -> Exception | None:
        """One transaction. What it has written leaves the queue."""
        try:
            await self._write(writes, healths, meta, before)
        except Exception as error:
            self.errors += 1
            await self.close_writer()  # A connection that was opened on a read-only file stays read-only.
            return error
        self.renames += sum(1 for write in writes if write.renamed_from)
        self._forget(writes)
        self._healths = {name: health for name, health in self._healths.items() if healths.get(name) is not health}
        self._meta = {key: value for key, value in self._meta.items() if meta.get(key) is not value}
        self._prune_before = None if self._prune_before == before else self._prune_before
        if self._stuck:
            waiting = {*self._per_server, *([_OTHER] if self._meta or self._prune_before else [])}
            self._stuck = {name: retry_at for name, retry_at in self._stuck.items() if name in waiting}
        return None

    async def _open_writer(self) -> Database:
        if self._writer is None:
            connection = await files.connect(self.path, "rw", _BUSY_SECONDS)
            self._writer = Database(connection)
            await connection.executescript("PRAGMA journal_mode = WAL")  # A restored backup is not in WAL mode.
        return self._writer

    async def _write(
        self, writes: list[Write], healths: dict[str, Health], meta: dict[str, Json], prune_before: float | None
    ) -> None:
        surfaces = {key: self._surfaces[key] for write in writes for key in write.surfaces() if key in self._surfaces}
        database = await self._open_writer()
        async with database.writing():
            if surfaces:
                await database.put_surfaces(surfaces)
            # A rename must see the writes before it, and those after it must see the rename.
            cuts = [index for index, write in enumerate(writes) if write.renamed_from or index == 0]
            for start, end in itertools.pairwise([*cuts, len(writes)]):
                if old_name := writes[start].renamed_from:
                    await database.rename(old_name, writes[start].record.name)
                await database.put_records(write.record for write in writes[start:end])
                await database.add_events(
                    (write.record.name, event) for write in writes[start:end] for event in write.events
                )
            await database.mark_applied(number for write in writes for number in write.applied)
            await database.put_health(healths)
            if meta:
                await database.put_meta(meta)
            if prune_before:
                await database.prune(prune_before)
            # While writes are waiting, one of them may name a surface that nothing on disk does.
            if (writes or prune_before) and len(writes) == len(self._writes):
                await database.sweep()

    def _forget(self, writes: list[Write]) -> None:
        for write in writes:
            if write in self._writes:
                del self._writes[write]
                self._per_server[write.record.name] -= 1
        if writes:
            self._per_server = +self._per_server
        if writes and self._surfaces:
            needed = {key for write in self._writes for key in write.surfaces()}
            self._surfaces = {key: surface for key, surface in self._surfaces.items() if key in needed}

    def _thin_out(self, name: str, keep: Write) -> None:
        """Drop history that the cap on events would drop anyway. Each write has the whole record."""
        spare = [
            write
            for write in self._writes
            if write.record.name == name and not (write is keep or write.applied or write.renamed_from)
        ]
        self._forget(sorted(spare, key=lambda write: max(map(importance, write.events), default=0))[:1])

    async def close(self) -> None:
        self._stuck = dict.fromkeys(self._stuck, 0)
        await self.flush()
        if self.backlog and not self.up:
            log.error("stopping with %d updates that could not be written", self.backlog)
        # The writer closes last, so that it folds the write-ahead log into the file.
        await self.reader.close()
        await self.close_writer()
        self._watch.close()
        self._flag.close()

    async def close_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(sqlite3.Error):
                await writer.close()


@contextlib.asynccontextmanager
async def open_store(path: Path) -> AsyncIterator[Store]:
    """For the daemon, which must also run `Store.run`. What is left is written on the way out."""
    had_daemon = files.had_daemon(path)
    with files.daemon_lock(path):
        with files.explained(path):
            rescue.take_over(path, had_daemon=had_daemon)
            await files.prepare(path, create=True, thorough=True)
            rescue.set_aside(path)
            watch, flag = rescue.FileWatch(path), files.BehindFlag(path)
            store = Store(path, ReopeningDatabase(await files.connect(path, "ro"), path), watch, flag)
        try:
            yield store
        finally:
            with anyio.CancelScope(shield=True):
                await store.close()
