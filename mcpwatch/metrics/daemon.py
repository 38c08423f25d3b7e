"""The series about mcpwatch itself, its sources and its peers."""

import platform
import ssl
from collections.abc import Iterable, Iterator

from prometheus_client.metrics_core import Metric

from mcpwatch import __version__
from mcpwatch.model import Excuse, Verdict
from mcpwatch.watch import Service

_Sample = tuple[dict[str, str], float]


def _family(name: str, text: str, samples: Iterable[_Sample] | float) -> Metric:
    family = Metric(f"mcpwatch_{name}".removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge")
    for labels, value in [({}, samples)] if isinstance(samples, int | float) else samples:
        family.add_sample(f"mcpwatch_{name}", labels, float(value))
    return family


def daemon_metrics(service: Service, own_url: str) -> Iterator[Metric]:
    config, fleet, store, shard = service.config, service.fleet, service.store, str(service.shard.index)
    build = {"version": __version__, "python": platform.python_version(), "openssl": ssl.OPENSSL_VERSION.split()[1]}
    external = config.external_url.replace("{shard}", shard) if config.external_url else own_url
    links = {
        "external_url": external,
        "grafana_url": config.grafana_url,
        "runbook_url": config.runbook_url or f"{external}/runbook",
    }
    yield _family("build_info", "The versions in use.", [(build, 1)])
    yield _family("links_info", "The addresses that alerts and dashboards link to.", [(links, 1)])
    yield _family(
        "shards", "The number of shards that the watchlist is split into.", [({"shard": shard}, service.shard.count)]
    )
    yield _family(
        "config_last_reload_successful", "0 while an edited configuration is being refused.", service.reload_ok
    )
    yield _family(
        "config_last_reload_success_timestamp_seconds", "When the configuration in use was loaded.", service.reloaded_at
    )
    yield _family(
        "schedule_lag_seconds", "How overdue the oldest waiting read is.", fleet.schedule.lag(fleet.clock.steady())
    )
    yield _family("reads_in_flight", "Reads under way.", fleet.schedule.running)
    yield _family(
        "network_suspect",
        "1 while most recent hosts are unreachable, which points at our own network.",
        fleet.weather.bad_since is not None,
    )
    yield _family("store_errors_total", "Failed attempts to use the database.", store.errors)
    yield _family("store_up", "0 while the database cannot be written and changes wait in memory.", not store.failing)
    feeds = [({"source": name}, feed) for name, feed in service.feeds.items()]
    yield _family(
        "source_up", "1 if the source's latest refresh was complete.", ((labels, feed.up) for labels, feed in feeds)
    )
    yield _family(
        "source_last_success_timestamp_seconds",
        "When the source last gave its whole list; 0 if never.",
        ((labels, feed.state.fetched_at or 0) for labels, feed in feeds),
    )
    yield _family(
        "source_refresh_seconds",
        "How often the source is refreshed.",
        ((labels, feed.source.refresh) for labels, feed in feeds),
    )
    peers = [({"peer": name, "shard": shard}, peer) for name, peer in service.peers.items()]
    yield _family(
        "peer_up",
        "1 if the latest comparison with the peer could be made.",
        ((labels, peer.up) for labels, peer in peers),
    )
    yield _family(
        "peer_last_success_timestamp_seconds",
        "When the peer was last compared with; 0 if never.",
        ((labels, peer.compared_at) for labels, peer in peers),
    )
    yield _family(
        "peer_servers",
        "Servers by their verdict in the last comparison.",
        (
            ({**labels, "verdict": verdict}, peer.counts.get(verdict, 0))
            for labels, peer in peers
            for verdict in Verdict
        ),
    )
    excused = [(labels, peer.excused(fleet)) for labels, peer in peers]
    yield _family(
        "peer_servers_excused",
        "Of the servers that only the peer read, those that show no fault in our reading.",
        (({**labels, "reason": why}, counts[why]) for labels, counts in excused for why in Excuse),
    )
