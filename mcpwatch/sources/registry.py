"""The MCP registry API. Strangers write its entries, so nothing in one is expanded or trusted."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

import anyio

from mcpwatch.auth import Fetcher
from mcpwatch.config import values
from mcpwatch.model import DAY, Json, Pairs, ReadError, Reason, Skip, Target, Transport, UserError
from mcpwatch.net import Network
from mcpwatch.secrets.endpoints import url_endpoint
from mcpwatch.sources.items import Item, Unusable, skipped
from mcpwatch.sources.registry_packages import package_item
from mcpwatch.sources.remote import RemoteSource, get_json
from mcpwatch.sources.source import Fetched, Progress, SourceList
from mcpwatch.text.fingerprint import fingerprint

_STATUS = "io.modelcontextprotocol.registry/official"
_MAX_PAGES = 10_000
_MOST_LOOK_UPS = 100
"""Of servers with a deleted version. For more, a full walk takes few more requests."""
_OVERLAP_SECONDS = 300
_RETRY_DELAYS = (0.5, 2.0, 5.0)
_TRANSPORTS = {"streamable-http": None, "sse": Transport.SSE}
_OURS_TO_SET = re.compile(r"(?i)host|user-agent|origin|accept.*|content-.*|proxy-.*|mcp-.*|upgrade|te|trailer|expect")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,199}")

GetPage = Callable[[dict[str, str]], Awaitable[Json]]


class Registry(RemoteSource):
    async def fetch(self, network: Network, last: SourceList, now: float, progress: Progress) -> Fetched:
        packages = self.config.packages
        origin = url_endpoint(self.config.location.url or "", {}).key + ("+packages" if packages else "")
        whole = last.origin == origin and not any(item.skip is Skip.SOURCE_UNAVAILABLE for item in last.items)
        # An increment cannot show a record that was removed outright, so a full walk is made daily.
        since = last.fetched_at if whole and now - (last.walked_at or 0) < DAY else None
        async with self.connect(network) as fetcher:
            path = "" if fetcher.url.path.rstrip("/").endswith("/servers") else "/v0.1/servers"
            items = await walk(
                lambda query: _page(fetcher, path, query), last.items, since, progress, packages=packages
            )
        return Fetched(SourceList(tuple(items), now, now if since is None else last.walked_at, origin))


async def _page(fetcher: Fetcher, path: str, query: dict[str, str]) -> Json:
    """One passing fault should not cost a walk of several hundred pages."""
    for delay in _RETRY_DELAYS:
        try:
            return await get_json(fetcher, path, query, {})
        except ReadError as error:
            if (
                error.reason not in (Reason.RATE_LIMITED, Reason.HTTP_5XX, Reason.CONNECT, Reason.TIMEOUT)
                or (error.retry_after or 0) > 120
            ):
                raise
            await anyio.sleep(error.retry_after or delay)
    return await get_json(fetcher, path, query, {})


async def walk(
    get_page: GetPage,
    known: Iterable[Item],
    since: float | None,
    progress: Progress,
    *,
    packages: bool = False,
) -> list[Item]:
    """The whole list, or UserError: a partial walk would shrink the watchlist and make coverage look better.

    With `since`, only what changed after that time is fetched, and laid over `known`.
    """
    earlier: dict[str, list[Item]] = {}
    for item in known:
        earlier.setdefault(item.name.partition("#")[0], []).append(item)
    servers: dict[str, list[Item]] = {}
    if since is not None:
        # Deleting the latest version promotes an older one, whose time stays. So the deletion itself must be seen.
        after = datetime.fromtimestamp(since - _OVERLAP_SECONDS, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        withdrawn = set()
        async for record in _records(get_page, {"updated_since": after}, progress):
            _take(record, servers, earlier, packages)
            withdrawn |= {_name_of(record)} if _status_of(record).get("status") == "deleted" else set()
        withdrawn -= servers.keys()
        if len(withdrawn) <= _MOST_LOOK_UPS:
            for name in filter(None, withdrawn):
                async for record in _records(get_page, {"version": "latest", "search": name}, progress):
                    if _name_of(record) == name:
                        _take(record, servers, earlier, packages)
            kept = {name: items for name, items in earlier.items() if name in servers or name not in withdrawn}
            return [item for items in (kept | servers).values() for item in items]
        servers = {}
    async for record in _records(get_page, {"version": "latest"}, progress):
        _take(record, servers, earlier, packages)
    return [item for items in servers.values() for item in items]


async def _records(get_page: GetPage, filters: dict[str, str], progress: Progress) -> AsyncIterator[Json]:
    query, cursors = filters | {"limit": "100"}, set[str]()
    while True:
        page = await get_page(query)
        if not isinstance(page, dict) or not isinstance(page.get("servers"), list):
            raise UserError("the answer is not a page of the registry API: it has no `servers` array")
        for record in page["servers"]:
            yield record
        progress(len(page["servers"]))
        cursor = _object(page.get("metadata")).get("nextCursor")
        if not cursor:
            return
        if not isinstance(cursor, str) or cursor in cursors or len(cursors) >= _MAX_PAGES:
            raise UserError(f"the registry's pages do not end: a cursor came twice, or there are over {_MAX_PAGES:,}")
        cursors.add(cursor)
        query = query | {"cursor": cursor}


def _object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _status_of(record: Json) -> dict[str, Json]:
    return _object(_object(_object(record).get("_meta")).get(_STATUS))


def _name_of(record: Json) -> str:
    """Empty unless it is valid."""
    name = _object(_object(record).get("server")).get("name")
    return name if isinstance(name, str) and _NAME.fullmatch(name) else ""


def _take(record: Json, servers: dict[str, list[Item]], earlier: Mapping[str, list[Item]], packages: bool) -> None:
    server, status = _object(_object(record).get("server")), _status_of(record)
    if not (name := _name_of(record)):
        name = f"invalid-{fingerprint(server.get('name') or record, length=8)}"
        servers[name] = [skipped(name, ValueError("the record has no valid name"))]
    elif status.get("isLatest", True) is not False and status.get("status") != "deleted":
        local = package_item(name, server.get("packages")) if packages and not server.get("remotes") else None
        servers[name] = [local] if local else items_of(name, server.get("remotes"), earlier.get(name, []))


def items_of(name: str, remotes: Json, earlier: list[Item]) -> list[Item]:
    """One remote has the plain name. Which one never depends on their order, and it keeps the name while listed."""
    if not isinstance(remotes, list) or not remotes:
        return [Item(name, skip=Skip.NO_REMOTE, detail="the entry lists software to install, and no endpoint")]
    holder = next((item.target.url for item in earlier if item.name == name), None)
    by_url: dict[str, Item] = {}
    for item, url in sorted(
        ((_remote(name, remote), ascii(_object(remote).get("url"))) for remote in remotes[:50]),
        key=lambda pair: (
            holder is None or pair[0].target.url != holder,
            pair[0].skip is not None,
            pair[0].target.transport is Transport.SSE,
            pair[1],
        ),
    ):
        by_url.setdefault(url, replace(item, name=f"{name}#{fingerprint(url, length=8)}") if by_url else item)
    # The same objects for the same entries: a second copy of the registry would double its memory.
    return [next((old for old in earlier if old == item), item) for item in by_url.values()]


def _remote(name: str, remote: Json) -> Item:
    try:
        if not isinstance(remote, dict) or not isinstance(remote.get("url"), str):
            raise ValueError("the remote has no URL")
        if str(remote.get("type")) not in _TRANSPORTS:
            raise Unusable(Skip.UNKNOWN_TRANSPORT, "the remote's type is neither streamable-http nor sse")
        url = values.url(_filled(remote["url"], remote))
        if "@" in url.split("/")[2]:
            raise Unusable(Skip.NEEDS_SECRET, "the URL holds a user name, which we do not send on a stranger's word")
        return Item(name, Target(url, _TRANSPORTS[remote["type"]]), _headers(remote))
    except ValueError as error:
        return skipped(name, error)


def _given(field: Json) -> str | None:
    value = _object(field).get("value", _object(field).get("default"))
    return None if value in (None, "") or isinstance(value, dict | list) else str(value)


def _filled(template: str, owner: Json) -> str:
    def fill(found: re.Match[str]) -> str:
        variable = _object(_object(owner.get("variables")).get(found[1]))
        if (value := _given(variable)) is None or template[: found.start()].endswith("$"):
            secret = variable.get("isSecret") or owner.get("isSecret")
            raise Unusable(
                Skip.NEEDS_SECRET if secret else Skip.UNFILLED_TEMPLATE,
                f"{{{found[1][:40]}}} is for the user to fill in",
            )
        return value

    return re.sub(r"\{([^{}]*)\}", fill, template)


def _headers(remote: Json) -> Pairs:
    headers = {}
    for header in map(_object, remote["headers"][:50] if isinstance(remote.get("headers"), list) else ()):
        name = str(header.get("name"))
        try:
            if (template := _given(header)) is None:
                raise Unusable(Skip.NEEDS_SECRET, f"the header {name[:40]} is for the user to supply")
            if not _OURS_TO_SET.fullmatch(name):
                headers[values.header_name(name)] = values.header_value(_filled(template, header))
        except ValueError:
            if header.get("isRequired"):
                raise
    return tuple(headers.items())
