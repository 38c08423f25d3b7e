"""The watchlist in memory: who is due, and how each server stands. It does no I/O, so it runs on any clock."""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mcpwatch.model import Failure, Health, Reading, Reason, Record, Server, State, Track
from mcpwatch.watch import health as rules
from mcpwatch.watch.census import Counters, Standing, standing_of
from mcpwatch.watch.schedule import Schedule, Slot, Task
from mcpwatch.watch.weather import Weather

_AT_ONCE = 50
_STARTS_PER_SECOND = 20
_NO_TRACK = Track()


@dataclass(frozen=True)
class Clock:
    """Records carry wall time. Scheduling uses the steady clock, which never jumps."""

    wall: Callable[[], float] = time.time
    steady: Callable[[], float] = time.monotonic


@dataclass(slots=True, eq=False)
class Entry(Task):
    health: Health = field(default_factory=Health)
    track: Track = _NO_TRACK
    tried: float = 0.0
    """Steady time of the latest read, or of joining this daemon's watchlist."""
    running: bool = False
    again: bool = False
    """Wanted at once, while a read was already under way."""
    in_crowd: bool = False
    retried_early: bool = False
    standing: Standing | None = None
    stands_until: float = -math.inf
    series: str | None = None
    """Its labels, as the metrics last wrote them."""

    def record(self) -> Record:
        return Record(self.server.name, rules.listing_of(self.server), self.health, self.track)


class Fleet:
    def __init__(self, clock: Clock, concurrency: int, chance: random.Random | None = None) -> None:
        self.clock = clock
        self.entries: dict[str, Entry] = {}
        self.schedule: Schedule[Entry] = Schedule(concurrency)
        self.counters: defaultdict[str, Counters] = defaultdict(Counters)
        self.weather = Weather()
        self._chance = chance or random.Random()
        self._census: Counter[Standing] = Counter()
        self._standings: dict[Standing, Standing] = {}
        self._counted_at = -math.inf

    def sync(self, servers: Sequence[Server], stored: Mapping[str, Record], *, retry_lost: bool = False) -> None:
        """Make `servers` the watchlist. Those that stay keep their rhythm, and those that join resume `stored`."""
        now, wall = self.clock.steady(), self.clock.wall()
        for name in self.entries.keys() - {server.name for server in servers}:
            entry = self.entries.pop(name)
            self.schedule.remove(entry)
            self._stand(entry, None)
        crowd = []
        for server in servers:
            if server.name in self.entries:
                entry = self.entries[server.name]
                wait = self._change(entry, server, now)
            else:
                entry = self.entries[server.name] = Entry(server, tried=now)
                wait = self._resume(entry, stored.get(server.name), wall)
            if server.skip:
                self.schedule.remove(entry)
            elif wait == 0 or (retry_lost and entry.health.failures and self.standing(entry).state is State.LOST):
                crowd.append(entry)
            elif wait is not None:
                self.schedule.add(entry, now + wait)
        self._admit(crowd, now)

    def _resume(self, entry: Entry, record: Record | None, wall: float) -> float:
        """Seconds until its first read."""
        if record is None:
            return 0
        server, health = entry.server, record.health
        entry.health, entry.track = health, record.track
        failure = health.current_failure
        entry.slow = bool(failure and failure.reason is Reason.TIMEOUT)
        if health.next_due is None or record.listing.launch != server.launch or record.listing.skip:
            return 0
        longest = rules.retry_delay(server.settings, health, 0) if failure else server.settings.interval
        return min(max(health.next_due - wall, 0), longest)

    def _change(self, entry: Entry, server: Server, now: float) -> float | None:
        """Seconds until its next read, or None to leave that as it is."""
        before = entry.server
        if before is server or before == server:
            return None
        entry.server, entry.series, entry.stands_until = server, None, -math.inf
        if before.settings.interval != server.settings.interval or before.skip:
            entry.tried = now
        if not _read_alike(before, server):
            return 0
        longest = (
            rules.retry_delay(server.settings, entry.health, 0) if entry.health.failures else server.settings.interval
        )
        if entry.due is not None and entry.due > now + longest:
            return self._chance.uniform(0, longest) if not entry.health.failures else longest
        return None

    def _admit(self, crowd: list[Entry], now: float) -> None:
        """Read a few at once, and many at a steady pace, but each within its interval."""
        spread = len(crowd) / _STARTS_PER_SECOND if len(crowd) > _AT_ONCE else 0.0
        if spread:
            self._chance.shuffle(crowd)  # Lists are sorted, which would bring a host all of its reads together.
        for index, entry in enumerate(crowd):
            entry.in_crowd = spread > 0
            self._request(entry, now + min(spread, entry.server.settings.interval) * index / len(crowd))

    def _request(self, entry: Entry, due: float) -> None:
        if entry.running:
            entry.again = True
        elif entry.due is None or due < entry.due:
            self.schedule.add(entry, due)

    def read_now(self, entry: Entry) -> None:
        self._request(entry, self.clock.steady())

    def start(self) -> Slot[Entry] | None:
        """The next read that may begin. `finish` must follow."""
        if slot := self.schedule.take(self.clock.steady()):
            slot.task.running = True
        return slot

    def wants(self, slot: Slot[Entry]) -> bool:
        """False once the server has left the watchlist, or is to be read in another way."""
        entry = slot.task
        return self.entries.get(slot.server.name) is entry and (
            slot.server is entry.server or _read_alike(slot.server, entry.server)
        )

    def count(self, slot: Slot[Entry], reading: Reading) -> None:
        """Every read comes here, also one that only confirms another."""
        self.counters[slot.server.group].count(reading)
        if isinstance(failure := reading.outcome, Failure) and failure.throttled:
            pause = failure.retry_after or min(slot.server.settings.interval, rules.RECHECK_SECONDS)
            self.schedule.pause(slot.server.host, pause, self.clock.steady())

    def judge(self, slot: Slot[Entry], reading: Reading) -> Health:
        """The health that a read leads to. It shows only after `publish`, so that the store can have it first."""
        entry, settings = slot.task, slot.task.server.settings
        now, wall = self.clock.steady(), self.clock.wall()
        reason = reading.outcome.reason if isinstance(reading.outcome, Failure) else None
        self._watch_weather(entry, reason, now)
        health = rules.after_read(entry.health, reading, wall, our_network=self.weather.bad_since is not None)
        if reason:
            delay = rules.retry_delay(settings, health, self._chance.random())
        elif entry.in_crowd:
            # Those that started together spread over the interval, so that an outage shows in every minute's reads.
            delay = settings.interval * self._chance.uniform(0.5, 1.5)
        else:
            delay = slot.due + settings.interval - now
            delay = delay if delay > 0 else settings.interval
        health.next_due = wall + delay
        entry.in_crowd = False
        entry.slow = reason is Reason.TIMEOUT or reading.duration > settings.timeout / 2
        entry.tried = now
        return health

    def publish(self, entry: Entry, health: Health, track: Track) -> None:
        entry.health, entry.track, entry.stands_until = health, track, -math.inf

    def finish(self, slot: Slot[Entry]) -> None:
        entry, now = slot.task, self.clock.steady()
        self.schedule.release(slot)
        again, entry.again, entry.running = entry.again, False, False
        if self.entries.get(slot.server.name) is entry and not entry.server.skip:
            wait = (entry.health.next_due or 0) - self.clock.wall()
            judged = entry.tried >= slot.due and wait > -entry.server.settings.timeout
            self.schedule.add(
                entry, now if again else now + (max(wait, 0) if judged else entry.server.settings.interval)
            )

    def _watch_weather(self, entry: Entry, reason: Reason | None, now: float) -> None:
        host, early, entry.retried_early = entry.server.host, entry.retried_early, False
        if host is None:
            return
        if reason in rules.NETWORK_REASONS:
            # A server that was failing long before, or has just had its extra try, says nothing about our network.
            if not (early or entry.health.backoff):
                self.weather.unreachable(host, now)
        elif reason is None and (since := self.weather.answered(host)) is not None:
            stranded = [
                other
                for other in self.entries.values()
                if other.tried >= since
                and other is not entry
                and not other.server.skip
                and (failure := other.health.current_failure)
                and failure.reason in rules.NETWORK_REASONS
            ]
            for other in stranded:
                other.retried_early, other.slow = True, False
            self._admit(stranded, now)

    def standing(self, entry: Entry) -> Standing:
        wall = self.clock.wall()
        if entry.standing is None or entry.stands_until <= wall:
            server = entry.server
            fresh_for = entry.tried + rules.stale_after(server.settings) - self.clock.steady()
            standing, until = standing_of(
                server.group,
                server.skip,
                server.settings.policy,
                entry.health,
                entry.track,
                wall,
                untried=fresh_for <= 0,
            )
            entry.stands_until = min(until, wall + fresh_for) if fresh_for > 0 else until
            self._stand(entry, self._standings.setdefault(standing, standing))
        assert entry.standing is not None
        return entry.standing

    def _stand(self, entry: Entry, standing: Standing | None) -> None:
        if entry.standing is not standing:
            if entry.standing is not None:
                self._census[entry.standing] -= 1
            if standing is not None:
                self._census[standing] += 1
            entry.standing = standing

    def census(self) -> Counter[Standing]:
        """How many servers stand in each way, now."""
        wall = self.clock.wall()
        entries: Iterable[Entry] = self.entries.values()
        if wall < self._counted_at:  # The clock was set back.
            for entry in entries:
                entry.stands_until = -math.inf
        self._counted_at = wall
        for entry in [entry for entry in entries if entry.stands_until <= wall]:
            self.standing(entry)
        return +self._census


def _read_alike(a: Server, b: Server) -> bool:
    def way(server: Server) -> tuple[object, ...]:
        settings = server.settings
        return (
            server.target,
            server.access,
            server.skip,
            settings.protocol,
            settings.limits,
            settings.robots,
            settings.allow_private,
        )

    return way(a) == way(b)
