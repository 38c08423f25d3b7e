"""Comparing with another observer on a schedule. A peer that cannot be had keeps its last verdicts, and is stale."""

import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection
from pathlib import Path

import anyio

from mcpwatch.compare import compare, download, open_record
from mcpwatch.config import Peer, Place
from mcpwatch.model import Excuse, State, UserError
from mcpwatch.net import Network
from mcpwatch.store import Store, SurfaceGone, open_database
from mcpwatch.watch.fleet import Fleet

log = logging.getLogger(__name__)

_RETRY_SECONDS = 300.0


@contextlib.asynccontextmanager
async def on_disk(place: Place, network: Network) -> AsyncIterator[Path]:
    if place.path:
        yield place.path
    else:
        async with download(network, place.url or "", place.access, place.secrets) as path:
            yield path


class PeerCheck:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.up = True
        self.compared_at = 0.0
        self.counts: dict[str, int] = {}
        self.excused: dict[str, int] = {}
        self._key = f"peer/{peer.name}"
        self._due: float | None = None

    async def resume(self, store: Store) -> None:
        if stored := await store.reader.meta(self._key):
            self.compared_at, self.counts, self.excused = stored["at"], stored["counts"], stored["excused"]

    def is_due(self, fleet: Fleet) -> bool:
        """The first comparison waits until every server has been tried."""
        if self._due is None:
            return not any(standing.state is State.PENDING for standing in fleet.census())
        return fleet.clock.steady() >= self._due

    async def check(
        self, fleet: Fleet, store: Store, network: Network, elsewhere: Collection[str], counts_unwatched: bool
    ) -> None:
        """`elsewhere` has the endpoint keys of other shards. One shard alone counts the servers that none watches."""
        peer, was_up = self.peer, self.up
        self._due = fleet.clock.steady() + min(peer.refresh, _RETRY_SECONDS)
        try:
            async with on_disk(peer.place, network) as path:
                now = fleet.clock.wall()
                theirs = await anyio.to_thread.run_sync(open_record, path, peer.key_file, now, abandon_on_cancel=True)
                ours = [entry.record() for entry in fleet.entries.values()]
                async with open_database(store.path) as database:
                    on_other_shard = bool(elsewhere) and peer.server is not None and peer.server not in fleet.entries
                    outcomes = (
                        []
                        if on_other_shard
                        else await compare(theirs, ours, database, now, server=peer.server, explained=False)
                    )
        except SurfaceGone:
            return  # A server changed under the comparison. The retry is due soon.
        except UserError as error:
            self.up = False
            log.log(logging.WARNING if was_up else logging.DEBUG, "peer %s: %s", peer.name, error)
            return
        outcomes = [
            outcome
            for outcome in outcomes
            if outcome.excuse is not Excuse.UNWATCHED or (counts_unwatched and outcome.key not in elsewhere)
        ]
        self.counts = dict(Counter(outcome.verdict for outcome in outcomes))
        self.excused = dict(Counter(outcome.excuse for outcome in outcomes if outcome.excuse))
        self.up, self.compared_at, self._due = True, fleet.clock.wall(), fleet.clock.steady() + peer.refresh
        store.put_meta(self._key, {"at": self.compared_at, "counts": self.counts, "excused": self.excused})
