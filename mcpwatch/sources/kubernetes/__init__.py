"""The MCP servers of a Kubernetes cluster."""

import logging

from mcpwatch.model import ReadError, UserError
from mcpwatch.net import Network
from mcpwatch.sources.items import Item, distinct
from mcpwatch.sources.kubernetes.api import Api
from mcpwatch.sources.kubernetes.entries import items_of
from mcpwatch.sources.kubernetes.objects import OPERATORS
from mcpwatch.sources.remote import RemoteSource
from mcpwatch.sources.source import Fetched, Progress, SourceList

log = logging.getLogger(__name__)


class Kubernetes(RemoteSource):
    async def fetch(self, network: Network, last: SourceList, now: float, progress: Progress) -> Fetched:
        """A namespace that cannot be listed keeps the entries it had."""
        if not self.config.location.url:
            raise UserError("mcpwatch is not running in a cluster. Set `url`, `bearer_token_file` and `tls`")
        items: list[Item] = []
        errors = []
        async with self.connect(network) as fetcher:
            api = Api(fetcher)
            versions = {group: await api.versions_of(group) for group in OPERATORS}
            for namespace in dict.fromkeys(self.config.cluster.namespaces or ("",)):
                try:
                    items += await self._list(api, namespace, versions)
                except ReadError as error:
                    errors.append(fetcher.masked(error.detail))
                    items += [item for item in last.items if namespace in ("", item.file)]
        items = distinct(items, last.items)
        for item in set(items).difference(last.items):
            if item.detail and not item.skip:
                log.warning("%s/%s: %s", self.config.name, item.name, item.detail)
        progress(len(items))
        return Fetched(SourceList(tuple(items), last.fetched_at if errors else now), errors)

    async def _list(self, api: Api, namespace: str, versions: dict[str, list[str]]) -> list[Item]:
        cluster = self.config.cluster
        # Services first: an operator makes one after its resource, which therefore is in the later list.
        chosen = await api.services(namespace, cluster.selector)
        resources = {
            group: await api.mcp_servers(group, served, namespace, cluster.selector)
            for group, served in versions.items()
        }
        every = await api.services(namespace, "") if cluster.selector and any(resources.values()) else chosen
        return items_of(chosen, resources, every, cluster)
