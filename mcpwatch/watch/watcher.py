"""The loop: start the reads that are due, and carry each result to the store and then into view."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import anyio

from mcpwatch import drift
from mcpwatch.digests import surface_id
from mcpwatch.model import Event, Failure, Health, Memory, Reading, Reason, Server, ServerMetrics, Success, matters
from mcpwatch.records import Pin
from mcpwatch.store import Store, StoreError, Write
from mcpwatch.watch import baselines
from mcpwatch.watch.fleet import Entry, Fleet
from mcpwatch.watch.health import after_read, memory_of
from mcpwatch.watch.roster import Roster
from mcpwatch.watch.schedule import Slot
from mcpwatch.watch.second_opinion import SecondOpinion

log = logging.getLogger(__name__)

Read = Callable[[Server, Memory], Awaitable[Reading]]

_POLL_SECONDS = 0.5
_THREAD_ABOVE_TOOLS = 200


class Watcher:
    def __init__(self, fleet: Fleet, store: Store, read: Read) -> None:
        self.fleet = fleet
        self.store = store
        self.second: SecondOpinion | None = None
        self._read = read
        self._roster = Roster(store)
        self._pins: Mapping[str, Pin] = {}
        self._wake = anyio.Event()
        self._locks: WeakValueDictionary[Entry, asyncio.Lock] = WeakValueDictionary()
        self._applying = anyio.Lock()
        self._unsettled: set[str] = set()
        self._applied: set[int] = set()

    async def apply(
        self, servers: Sequence[Server], pins: Mapping[str, Pin], *, concurrency: int, retry_lost: bool = False
    ) -> None:
        """Switch to another watchlist. Whatever can fail comes before the switch."""
        async with self._applying:
            stored = await self._roster.look_up(servers, self.fleet.entries)
            self._unsettled |= self._roster.switch(self.fleet, servers, stored, retry_lost)
            self._pins, self.fleet.schedule.concurrency = pins, concurrency
            self._unsettled.update(
                name
                for name, entry in self.fleet.entries.items()
                if entry.track.pin != (pins[name].key if name in pins else None)
            )
            with contextlib.suppress(StoreError):  # The poll tries again.
                await self._settle()
        self._wake.set()

    def read_now(self, entry: Entry) -> None:
        self.fleet.read_now(entry)
        self._wake.set()

    async def approve(self, entry: Entry, reviewed: str | None, who: str, note: str | None) -> None:
        async with self.holding(entry):
            now = self.fleet.clock.wall()
            event = await baselines.approval(entry.record(), self.store.surface, reviewed, who, note, now)
            step = await baselines.reconcile(
                entry.track,
                self.store.surface,
                self._pins.get(entry.server.name),
                [event],
                entry.server.settings.policy,
                now,
            )
            await self._commit(entry, entry.health, replace(step, events=[*step.events, event]))

    @contextlib.asynccontextmanager
    async def holding(self, entry: Entry) -> AsyncIterator[None]:
        """While held, the entry's track stays as it is, and so do the surfaces that it names."""
        async with self._locks.setdefault(entry, asyncio.Lock()):
            yield

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._poll_decisions)
            while True:
                self._wake = anyio.Event()
                while slot := self.fleet.start():
                    tasks.start_soon(self._visit, slot)
                due = self.fleet.schedule.next_due()
                with anyio.move_on_after(None if due is None else max(due - self.fleet.clock.steady(), 0.002)):
                    await self._wake.wait()

    async def _visit(self, slot: Slot[Entry]) -> None:
        try:
            await self._read_and_take(slot)
            if self.second and self.fleet.wants(slot):
                await self._get_second_opinion(slot, self.second)
        except Exception as error:
            # One server's read must not take its siblings down with it.
            log.exception("%s: the result of a read could not be taken in", slot.server.name)
            self.store.errors += isinstance(error, StoreError)
            reading = Reading(
                Failure(Reason.INTERNAL, f"mcpwatch could not take in the result: {type(error).__name__}")
            )
            self.fleet.count(slot, reading)
            await self._take(slot, reading, [])
        finally:
            self.fleet.finish(slot)
            self._wake.set()

    async def _read_and_take(self, slot: Slot[Entry]) -> None:
        entry, wall = slot.task, self.fleet.clock.wall
        reading = await self._read(slot.server, memory_of(slot.server, entry.health, wall()))
        news: list[Success] = []
        if isinstance(first := reading.outcome, Success):
            big = len(first.surface.tools) > _THREAD_ABOVE_TOOLS
            read_id = await anyio.to_thread.run_sync(surface_id, first.surface) if big else surface_id(first.surface)
            track = entry.track
            if drift.is_news(track, read_id, first.capture):
                news = [first]
                known = track.as_read or (track.baseline and track.baseline.surface)
                if known and known != read_id and self.fleet.wants(slot):
                    news += await self._confirm(slot, first)
        await self._take(slot, reading, news)
        self.fleet.count(slot, reading)

    async def _confirm(self, slot: Slot[Entry], first: Success) -> list[Success]:
        """Read again at once. If that fails, the first read stands."""
        now = self.fleet.clock.wall()
        health = after_read(slot.task.health, Reading(first), now, our_network=False)
        again = await self._read(slot.server, memory_of(slot.server, health, now))
        self.fleet.count(slot, again)
        return [again.outcome] if isinstance(again.outcome, Success) else []

    async def _take(self, slot: Slot[Entry], reading: Reading, news: list[Success]) -> None:
        entry = slot.task
        async with self.holding(entry):
            step = None
            if news:
                surfaces = await baselines.load_all(self.store.surface, entry.track.surfaces())
                policy, now = entry.server.settings.policy, self.fleet.clock.wall()
                step = await anyio.to_thread.run_sync(drift.observe, entry.track, surfaces, news, policy, now)
            if not self.fleet.wants(slot):
                return
            health = self.fleet.judge(slot, reading)
            _log_health(entry, health)
            if step:
                await self._commit(entry, health, step)
            else:
                self._note_health(entry, health)

    def _note_health(self, entry: Entry, health: Health) -> None:
        self.store.put_health(entry.server.name, health)
        self.fleet.publish(entry, health, entry.track)

    async def _commit(self, entry: Entry, health: Health, step: drift.Step, applied: Sequence[int] = ()) -> None:
        """On disk first: what a scrape has shown must survive a crash."""
        record = replace(entry.record(), health=health, track=step.track)
        self._roster.committing[entry] = record
        try:
            await self.store.commit(Write(record, step.events, list(applied)), step.surfaces)
        finally:
            del self._roster.committing[entry]
            self.fleet.publish(entry, health, step.track)
        self.fleet.counters[entry.server.group].changes.update((change.kind, change.level) for change in step.changes)
        for event in step.events:
            _log_event(entry, event)

    async def _get_second_opinion(self, slot: Slot[Entry], second: SecondOpinion) -> None:
        entry = slot.task
        readable = await second.ask(entry.server, entry.health, self.fleet.clock.steady())
        if readable:
            # The server may simply have recovered. It is a blind spot only if we then fail again.
            await self._read_and_take(slot)
        if readable is not None and self.fleet.wants(slot):
            async with self.holding(entry):
                blind = readable and entry.health.failures > 0
                self._note_health(
                    entry, replace(entry.health, blind_spot_at=self.fleet.clock.wall() if blind else None)
                )

    async def _poll_decisions(self) -> None:
        """Commands leave approvals and imports in the database."""
        seen: object = None
        while True:
            await anyio.sleep(_POLL_SECONDS)
            try:
                # Until a rename is on disk, what waits for the server is filed under its old name.
                latest = self.store.renames, await self.store.reader.latest_pending()
                if latest != seen or self._unsettled:
                    async with self._applying:
                        await self._settle()
                seen = latest
            except StoreError as error:
                self.store.errors += 1
                log.debug("cannot look for approvals: %s", error)

    async def _settle(self) -> None:
        pending = await self.store.reader.pending()
        self._applied &= {event.id for events in pending.values() for event in events}
        limit = anyio.Semaphore(32)

        async def settle(entry: Entry, events: list[Event]) -> None:
            name = entry.server.name
            try:
                async with self.holding(entry):
                    policy, now = entry.server.settings.policy, self.fleet.clock.wall()
                    step = await baselines.reconcile(
                        entry.track, self.store.surface, self._pins.get(name), events, policy, now
                    )
                    numbers = [event.id for event in events if event.id]
                    await self._commit(entry, entry.health, step, numbers)
                    self._applied.update(numbers)
                if matters(step.track.level) and (step.events or events) and not entry.server.skip:
                    # Against a new baseline, only a fresh pair of reads can tell noise from drift.
                    self.read_now(entry)
            except StoreError as error:
                self.store.errors += 1
                self._unsettled.add(name)
                log.debug("%s: cannot load its surfaces: %s", name, error)
            except Exception:
                log.exception("%s: a decision about its baseline could not be applied", name)
            finally:
                limit.release()

        names, self._unsettled = self._unsettled, set()
        async with anyio.create_task_group() as tasks:
            for name in (names | pending.keys()) & self.fleet.entries.keys():
                events = [event for event in pending.get(name, ()) if event.id not in self._applied]
                if events or name in names:
                    await limit.acquire()
                    tasks.start_soon(settle, self.fleet.entries[name], events)


def _log_level(entry: Entry, level: int) -> int:
    """Servers that are too many for series of their own are too many for log lines."""
    return logging.DEBUG if entry.server.settings.server_metrics is ServerMetrics.NONE else level


def _log_health(entry: Entry, health: Health) -> None:
    before, failure = entry.health.current_failure, health.current_failure
    if failure and (before is None or before.reason is not failure.reason):
        log.log(_log_level(entry, logging.WARNING), "%s: %s: %s", entry.server.name, failure.reason, failure.detail)
    elif before and not failure:
        log.log(_log_level(entry, logging.INFO), "%s: readable again", entry.server.name)


def _log_event(entry: Entry, event: Event) -> None:
    level = logging.WARNING if matters(event.level) else logging.DEBUG if event.level else logging.INFO
    what = f"{event.level} change" if event.level else event.type.replace("_", " ")
    log.log(_log_level(entry, level), "%s: %s: %s", entry.server.name, what, event.summary)
