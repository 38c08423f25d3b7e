"""Reading the parts that come after the tools. One that fails leaves the others, and the read, as they are."""

import functools
from collections.abc import Awaitable, Callable, Sequence

from mcpwatch.model import APPS, AUTH, PROMPTS, RESOURCES, Json, Part, ReadError, Reason, Settings, name_of, uri_matches
from mcpwatch.net.memory import off_loop_if_large
from mcpwatch.protocol import resources
from mcpwatch.protocol.messages import METHOD_NOT_FOUND, RESOURCES_READ, declares
from mcpwatch.protocol.opening import refusal
from mcpwatch.protocol.paging import Pager
from mcpwatch.reader.channel import Channel

ReadPart = Callable[[], Awaitable[Json]]

_MOST_RESOURCES = 200


class PartReader:
    def __init__(
        self, channel: Channel, settings: Settings, about: Json, tools: Sequence[Json], *, modern: bool
    ) -> None:
        self._channel = channel
        self._settings = settings
        self._about = about
        self._tools = tools
        self._modern = modern
        self._listed_resources: list[Json] | None = None

    def way_to(self, part: Part, read_auth: ReadPart | None) -> ReadPart | None:
        """None if the server has nothing of it, so that no request is needed."""
        if part is AUTH:
            return read_auth
        if part is APPS:
            return self._pages if any(map(resources.page_of, self._tools)) else None
        if self._about is None and part is not PROMPTS:
            return _undiscovered
        if self._about is not None and declares(self._about, part.capability) is None:
            return None
        return self._resources if part is RESOURCES else functools.partial(self._list, part)

    async def _list(self, part: Part) -> list[Json]:
        pager = Pager(part, self._settings.limits)
        try:
            while pager.params is not None:
                answer = await self._channel.request(str(part.method), pager.params, modern=self._modern)
                # One capability stands for resources and for their templates, and many servers have only one of them.
                if answer.code == METHOD_NOT_FOUND and part.capability == RESOURCES.capability and not pager.items:
                    break
                await off_loop_if_large(functools.partial(pager.feed, answer))
        except ReadError as error:
            raise pager.failed(error) from None
        return pager.items

    async def _listing(self) -> dict[str, Json]:
        if self._listed_resources is None:
            declared = declares(self._about, RESOURCES.capability) is not None
            self._listed_resources = await self._list(RESOURCES) if declared else []
        return {uri: each for each in self._listed_resources if (uri := RESOURCES.key_of(each))}

    async def _resources(self) -> list[Json]:
        globs = self._settings.resources
        wanted = {uri: {"uri": uri} for uri in globs if "*" not in uri}  # One that a template serves is in no list.
        wanted |= {uri: each for uri, each in (await self._listing()).items() if uri_matches(uri, globs)}
        if len(wanted) > _MOST_RESOURCES:
            raise ReadError(Reason.TOO_LARGE, f"more than {_MOST_RESOURCES} resources match. Narrow `resources`")
        found = [(each, await self._contents(uri)) for uri, each in wanted.items()]
        return [resources.resource_entry(each, contents) for each, contents in found if contents is not None]

    async def _pages(self) -> list[Json]:
        pointers = [(name_of(tool) or "", uri) for tool in self._tools if (uri := resources.page_of(tool))]
        listed = await self._listing()
        contents = {uri: await self._contents(uri) for uri in dict.fromkeys(uri for _, uri in pointers)}
        return [resources.page_entry(name, listed.get(uri), contents[uri]) for name, uri in pointers]

    async def _contents(self, uri: str) -> list[Json] | None:
        """None if the server says that there is no such resource."""
        answer = await self._channel.request(RESOURCES_READ, {"uri": uri}, modern=self._modern)
        if answer.code in resources.NOT_FOUND:
            return None
        contents = answer.result.get("contents") if answer.result else None
        if not (isinstance(contents, list) and all(isinstance(each, dict) for each in contents)):
            raise refusal(f"{RESOURCES_READ} of {uri[:200]}", answer)
        return contents


async def _undiscovered() -> Json:
    raise ReadError(Reason.PROTOCOL, "discovery failed, so what the server declares is not known")
