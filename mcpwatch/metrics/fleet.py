"""The series of each group. All exist at 0 from the start, so that the first event of a kind is an increase."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.metrics_core import Metric

from mcpwatch.model import (
    LEGACY_VERSIONS,
    MODERN_VERSION,
    Era,
    Fallback,
    Kind,
    Level,
    OnChange,
    Pairs,
    Reason,
    ServerMetrics,
    Skip,
    State,
)
from mcpwatch.watch import Fleet, Standing
from mcpwatch.watch.census import DURATION_BUCKETS

_Values = tuple[str, ...]

_PROTOCOLS = [(Era.MODERN, MODERN_VERSION), *((Era.LEGACY, version) for version in (*LEGACY_VERSIONS, "other"))]


def _every(*sets: Iterable[str]) -> list[_Values]:
    return list(itertools.product(*sets))


# Name: help, further labels, and the values that those take.
_FAMILIES: dict[str, tuple[str, _Values, Iterable[_Values]]] = {
    "servers": ("Watched servers by state. The states add up to the watchlist.", ("state",), _every(State)),
    "servers_read": (
        "Distinct watched servers with a complete read in the trailing window.",
        ("window",),
        _every(("24h", "7d")),
    ),
    "servers_failing": (
        "Lost and down servers by their latest failure.",
        ("state", "reason"),
        _every((State.LOST, State.DOWN), Reason),
    ),
    "servers_skipped": ("Entries of a source that are not read on purpose.", ("reason",), _every(Skip)),
    "servers_fallback": (
        "Servers read within 7 days, by the fallback of their latest complete read.",
        ("reason",),
        _every(("none", *Fallback)),
    ),
    "servers_protocol": (
        "Servers read within 7 days, by the protocol negotiated last.",
        ("era", "version"),
        _PROTOCOLS,
    ),
    "servers_drifted": (
        "Servers by their worst drift from the baseline.",
        ("level", "on_change"),
        _every(Level, OnChange),
    ),
    "servers_downgraded": ("Servers that moved to an older protocol version within 24 hours.", (), [()]),
    "servers_blind_spot": ("Servers that we fail to read although the official SDK can.", (), [()]),
    "group_drift_revision": (
        "Rises when a held server without series of its own has a change worth a new notification.",
        (),
        [()],
    ),
    "reads_total": ("Reads, by ok or the reason of failure.", ("result",), _every(("ok", *Reason))),
    "fallbacks_total": ("Reads that succeeded after falling back to initialize.", ("reason",), _every(Fallback)),
    "changes_total": ("Changes between successive complete reads.", ("kind", "level"), _every(Kind, Level)),
}


def _counted_in(standing: Standing) -> Iterator[tuple[str, _Values]]:
    yield "servers", (standing.state,)
    if standing.read_24h:
        yield "servers_read", ("24h",)
    if standing.read_7d and standing.era and standing.version:
        yield "servers_read", ("7d",)
        yield "servers_fallback", (standing.fallback or "none",)
        protocol = standing.era, standing.version
        yield "servers_protocol", protocol if protocol in _PROTOCOLS else (standing.era, "other")
    if standing.state in (State.LOST, State.DOWN) and standing.reason:
        yield "servers_failing", (standing.state, standing.reason)
    if standing.state is State.SKIPPED and standing.skip:
        yield "servers_skipped", (standing.skip,)
    if standing.drift:
        yield "servers_drifted", (standing.drift, standing.on_change)
    if standing.downgraded:
        yield "servers_downgraded", ()
    if standing.blind_spot:
        yield "servers_blind_spot", ()


def fleet_metrics(fleet: Fleet, groups: Mapping[str, Pairs], shard: int) -> Iterator[Metric]:
    counts: defaultdict[str, Counter[tuple[str, _Values]]] = defaultdict(
        Counter, {group: Counter() for group in groups}
    )
    for standing, number in fleet.census().items():
        for series in _counted_in(standing):
            counts[standing.group][series] += number
    for entry in [entry for entry in fleet.entries.values() if entry.track.revision]:
        if (
            entry.server.settings.server_metrics is ServerMetrics.NONE
            and fleet.standing(entry).on_change is OnChange.HOLD
        ):
            counts[entry.server.group]["group_drift_revision", ()] += entry.track.revision
    for group, count in counts.items():
        counters = fleet.counters[group]
        count.update({("reads_total", (reason or "ok",)): number for reason, number in counters.reads.items()})
        count.update({("fallbacks_total", (reason,)): number for reason, number in counters.fallbacks.items()})
        count.update({("changes_total", key): number for key, number in counters.changes.items()})
    common = {group: {"group": group, "shard": str(shard)} for group in counts}
    for name, (text, labels, every) in _FAMILIES.items():
        family = Metric(
            f"mcpwatch_{name}".removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge"
        )
        for (group, count), values in itertools.product(counts.items(), every):
            family.add_sample(
                f"mcpwatch_{name}", common[group] | dict(zip(labels, values, strict=True)), count.get((name, values), 0)
            )
        yield family
    durations = Metric("mcpwatch_read_duration_seconds", "Time that a read took, whatever its result.", "histogram")
    info = Metric("mcpwatch_group_info", "The labels that the configuration gives every server of a group.", "gauge")
    for group in counts:
        counters = fleet.counters[group]
        for bound, total in zip(
            (*map(str, DURATION_BUCKETS), "+Inf"), itertools.accumulate(counters.durations), strict=True
        ):
            durations.add_sample(f"{durations.name}_bucket", common[group] | {"le": bound}, total)
        durations.add_sample(f"{durations.name}_count", common[group], sum(counters.durations))
        durations.add_sample(f"{durations.name}_sum", common[group], counters.seconds)
        info.add_sample(info.name, common[group] | dict(groups.get(group, ())), 1)
    yield durations
    yield info
