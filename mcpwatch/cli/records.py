"""Where a command gets its answers: from the database, or from a daemon's API. Both give the same JSON."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from mcpwatch.cli.database import DatabaseOptions, local_user, remark_on_being_behind
from mcpwatch.model import Access, Json, UserError
from mcpwatch.review import decide, history, past_surfaces, search, standing, views
from mcpwatch.review.deciding import Author
from mcpwatch.review.requests import decision_from
from mcpwatch.text import jsontext
from mcpwatch.text.display import shorten

_PAGE = 500
_TOKEN = "MCPWATCH_ADMIN_TOKEN"
_SECONDS = 600.0
_MOST_BYTES = 1 << 30


class Records(Protocol):
    async def status(self, names: Sequence[str], *, digests: bool) -> Json: ...
    async def drift_of(self, name: str) -> Json: ...
    async def all_drift(self) -> Json: ...
    async def history(self, names: Sequence[str], query: Mapping[str, str], *, diffs: bool) -> Json: ...
    async def surface_at(self, name: str, when: str | None) -> Json: ...
    async def search(self, text: str, after: str) -> Json: ...
    async def decide(self, action: str, names: Sequence[str], fields: Mapping[str, Json]) -> list[Json]: ...


def records_of(options: DatabaseOptions) -> Records:
    return _Daemon(options.daemon) if options.daemon else _Database(options)


@dataclass(frozen=True)
class _Database:
    options: DatabaseOptions

    async def status(self, names: Sequence[str], *, digests: bool) -> Json:
        return await standing.status(self.options.storage(), names, digests=digests)

    async def drift_of(self, name: str) -> Json:
        from mcpwatch.config import load_without_secrets

        # The file's rules, not the stored ones, so that a new ignore rule can be tried with no daemon running.
        servers = load_without_secrets(self.options.config).servers if self.options.config else ()
        policy = next((server.settings.policy for server in servers if server.name == name), None)
        return await standing.drift_of(self.options.storage(), name, policy)

    async def all_drift(self) -> Json:
        return await standing.all_drift(self.options.storage())

    async def history(self, names: Sequence[str], query: Mapping[str, str], *, diffs: bool) -> Json:
        return await history.history(self.options.storage(), names, query, _PAGE, diffs=diffs)

    async def surface_at(self, name: str, when: str | None) -> Json:
        return await past_surfaces.surface_at(self.options.storage(), name, when)

    async def search(self, text: str, after: str) -> Json:
        return await search.search(self.options.storage(), text, after, _PAGE, 10 * _PAGE)

    async def decide(self, action: str, names: Sequence[str], fields: Mapping[str, Json]) -> list[Json]:
        decision = decision_from(
            action, fields, Author(who=fields.get("who", "").strip() or local_user(), verified=False)
        )
        return [views.decided_json(each) for each in await decide(self.options.storage(), names, decision)]


@dataclass(frozen=True)
class _Daemon:
    url: str

    async def status(self, names: Sequence[str], *, digests: bool) -> Json:
        return await self._ask("status", {"server": names})

    async def drift_of(self, name: str) -> Json:
        return await self._ask("diff", {"server": name})

    async def all_drift(self) -> Json:
        return await self._ask("diff", {})

    async def history(self, names: Sequence[str], query: Mapping[str, str], *, diffs: bool) -> Json:
        return await self._ask("history", {**query, "server": names, "per_page": str(_PAGE), "diff": "1" * diffs})

    async def surface_at(self, name: str, when: str | None) -> Json:
        return await self._ask("show", {"server": name, "at": when or ""})

    async def search(self, text: str, after: str) -> Json:
        return await self._ask("search", {"q": text, "after": after})

    async def decide(self, action: str, names: Sequence[str], fields: Mapping[str, Json]) -> list[Json]:
        return list((await self._ask(action, {}, {"who": local_user(), **fields, "servers": names}))["decisions"])

    async def _ask(self, what: str, query: Mapping[str, str | Sequence[str]], body: Json = None) -> Json:
        # Imported here, since they would double the cost of a command that only asks the database.
        from mcpwatch.auth import fetching
        from mcpwatch.config import values
        from mcpwatch.net import Network

        token, path = os.environ.get(_TOKEN, "").strip(), f"/api/v1/{what}"
        if body and not token:
            raise UserError(f"with --daemon, this command needs an admin token in {_TOKEN}.")
        try:
            url, headers = values.url(self.url), {"x-admin-token": values.header_value(token)}
        except ValueError as error:
            raise UserError(f"--daemon or {_TOKEN}: {error}.") from None
        try:
            async with fetching(Network(), url, Access(), [token], max_bytes=_MOST_BYTES, seconds=_SECONDS) as daemon:
                sent = daemon.post(path, headers, jsontext.dumps(body).encode()) if body else daemon.get(path, query)
                async with await sent as response:
                    status, text = response.status, await response.read()
        except UserError as error:
            raise UserError(f"cannot ask the daemon: {error}") from None
        if (answer := _answer(status, text)).get("behind"):
            remark_on_being_behind()
        return answer


def _answer(status: int, text: bytes) -> Json:
    try:
        answer = jsontext.loads(text)
    except ValueError:
        answer = None
    if status == 200 and isinstance(answer, dict):
        return answer
    if isinstance(answer, dict) and answer.get("error") not in (None, "Not Found"):
        raise UserError(shorten(str(answer["error"]), 2000))
    advice = {401: "Put the basic auth in the URL, as https://USER:PASSWORD@HOST.", 503: "It may still be starting."}
    otherwise = "Check that --daemon is the address of mcpwatch's first page, and that the daemon is up to date."
    raise UserError(
        f"the daemon's answer is HTTP {status}, and not what was asked for. {advice.get(status, otherwise)}"
    )
