"""The Prometheus exposition, built afresh for every scrape."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric

from mcpwatch.metrics.daemon import daemon_metrics
from mcpwatch.metrics.fleet import fleet_metrics
from mcpwatch.metrics.servers import server_text, snapshot
from mcpwatch.watch import Service

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Collected(families))


def scrape(service: Service, own_url: str) -> Iterator[bytes]:
    """The values are those at the call. The text comes in chunks, between which other work can run."""
    families = [
        *fleet_metrics(service.fleet, service.groups, service.shard.index),
        *daemon_metrics(service, own_url),
        *ProcessCollector(registry=None).collect(),
    ]
    return itertools.chain((render([family]) for family in families), server_text(snapshot(service.fleet)))
