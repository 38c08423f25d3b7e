"""Offering a server each protocol version in turn, every time on a fresh connection or process."""

import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import anyio

from mcpwatch.model import ALL_VERSIONS, LEGACY_VERSIONS, MODERN_VERSION, TOOLS, ReadError, Server, Transport
from mcpwatch.processes import Launch
from mcpwatch.protocol import messages, opening
from mcpwatch.protocol.messages import DISCOVER, INITIALIZE, TOOLS_LIST, Answer
from mcpwatch.protocol.negotiation import (
    Compatibility,
    Reply,
    Trial,
    compatibility_of,
    reply_to_discovery,
    reply_to_offer,
)
from mcpwatch.protocol.paging import Pager
from mcpwatch.reader.channel import Channel, Transcript
from mcpwatch.reader.launching import Launcher
from mcpwatch.reader.reader import Link, Reader
from mcpwatch.reader.sse import NoStream
from mcpwatch.reader.streamable import OlderTransport
from mcpwatch.secrets.masking import Masker


@dataclass(frozen=True)
class Matrix:
    transport: Transport
    offers: list[Trial]
    discovery: Trial
    compatibility: Compatibility


async def version_matrix(reader: Reader, server: Server) -> Matrix:
    if server.target.url:
        return await _Trials(reader, server, None).run()
    try:
        async with Launcher(server, reader.installs).prepared() as launch:
            return await _Trials(reader, server, launch).run()
    except ReadError as error:
        failure = reader.refusal(server, error)
    offers = [Trial(ALL_VERSIONS[0], Reply.FAILED, detail=f"{failure.reason}: {failure.detail}")]
    discovery = Trial(DISCOVER, Reply.NOT_SENT, detail="the offers were broken off")
    return Matrix(Transport.STDIO, offers, discovery, compatibility_of(offers, discovery, True))


class _Trials:
    def __init__(self, reader: Reader, server: Server, launch: Launch | None) -> None:
        self._reader = reader
        self._launch = launch
        self._server = server
        self._timeout = server.settings.timeout
        self._masker = Masker(server.secrets, server.private)
        self._transcript = Transcript(self._masker)
        self._trial = Trial("", Reply.HUNG)
        self._throttled = False

    async def run(self) -> Matrix:
        offers: list[Trial] = []
        for version in ALL_VERSIONS:
            offers.append(await self._offer(version))
            if self._throttled or (len(offers) == 2 and all(trial.reply is Reply.FAILED for trial in offers)):
                break
        answered = [trial for trial in offers if trial.version]
        transport = self._server.target.transport or Transport.HTTP
        discovery, survived = Trial(DISCOVER, Reply.NOT_SENT, detail="the offers were broken off"), True
        if transport is Transport.SSE:
            discovery = replace(discovery, detail="the modern era has no HTTP+SSE transport")
        elif len(offers) == len(ALL_VERSIONS) and not self._throttled:
            # Silence must not be mistaken for a slow start, which the offers have just measured.
            patience = min(max([self._timeout / 3, *(2 * trial.seconds for trial in offers)]), self._timeout)
            safe = transport is Transport.STDIO or any((trial.version or "") >= "2025-06-18" for trial in answered)
            discovery, survived = await self._open_modern(patience, safe, answered[0].version if answered else None)
        return Matrix(
            transport,
            offers,
            discovery,
            Compatibility.RATE_LIMITED if self._throttled else compatibility_of(offers, discovery, survived),
        )

    @contextlib.asynccontextmanager
    async def _fresh(self, offered: str, seconds: float) -> AsyncIterator[Link | None]:
        """Leaves the result in `_trial`. A failure after the answer to the offer does not undo that answer."""
        self._trial, started = Trial(offered, Reply.HUNG, detail="no answer"), time.monotonic()
        link = None
        try:
            with anyio.move_on_after(seconds):
                async with self._reader.connect(self._server, self._masker, self._transcript, self._launch) as link:
                    yield link
        except ReadError as error:
            self._throttled |= error.throttled
            reply = self._trial.reply if self._trial.seconds else Reply.FAILED
            self._trial = replace(
                self._trial, reply=reply, detail=self._transcript.safe(f"{error.reason}: {error.detail}", 200)
            )
        self._trial = replace(self._trial, seconds=self._trial.seconds or time.monotonic() - started)
        if link is None:
            yield None

    def _note(self, reply: Reply, version: str | None, answer: Answer, started: float) -> None:
        self._throttled |= answer.status == 429
        detail = "" if version else self._transcript.safe(answer.describe(), 200)
        version = version and self._transcript.safe(version, 40)
        self._trial = Trial(self._trial.offered, reply, version, time.monotonic() - started, detail, answer.status)

    async def _offer(self, version: str) -> Trial:
        async with self._fresh(version, self._timeout) as link:
            if link:
                started, channel = time.monotonic(), link.channel
                try:
                    answer = await _initialize(channel, version)
                    older = isinstance(opening.after_initialize(answer, version, retried=True), opening.TrySse)
                except OlderTransport as evidence:
                    answer, older = Answer(text=evidence.detail), True
                if link.spares.open_sse and older:
                    self._note(Reply.REJECTED, None, answer, started)
                    with contextlib.suppress(NoStream), anyio.move_on_after(self._timeout / 3):
                        answer = await _initialize(open_sse := link.spares.open_sse(), version)
                        channel = open_sse
                        self._server = replace(
                            self._server, target=replace(self._server.target, transport=Transport.SSE)
                        )
                reply, agreed = reply_to_offer(version, answer)
                self._note(reply, agreed, answer, started)
                if messages.header_safe(agreed):
                    channel.version = agreed
                    with contextlib.suppress(ReadError):
                        await channel.notify(messages.INITIALIZED)
                    await self._list(channel, modern=False)
        return self._trial

    async def _open_modern(self, patience: float, safe: bool, legacy: str | None) -> tuple[Trial, bool]:
        """The answer to discovery, and whether `initialize` works afterwards."""
        survived = None
        async with self._fresh(DISCOVER, patience + self._timeout) as link:
            if link:
                started, channel = time.monotonic(), link.channel
                if not safe:
                    answer = await channel.request(TOOLS_LIST, {}, modern=True, patience=patience)
                    safe = isinstance(opening.after_opening_list(answer), opening.UseModern | opening.Discover)
                    self._note(Reply.HUNG if answer.silent else Reply.NOT_SENT, None, answer, started)
                    why = f"it can break servers this old; a modern tools/list got: {self._trial.detail}"
                    self._trial = replace(self._trial, detail=why)
                if safe:
                    answer = await channel.request(DISCOVER, {}, modern=True, patience=patience)
                    reply = reply_to_discovery(answer)
                    self._note(reply, MODERN_VERSION if reply is Reply.SUPPORTED else None, answer, started)
                    if reply is Reply.SUPPORTED:
                        await self._list(channel, modern=True)
                    elif channel.transport is Transport.STDIO:
                        survived = False
                        survived = (await _initialize(channel, legacy or LEGACY_VERSIONS[0])).result is not None
        discovery = self._trial
        if survived is None and legacy and discovery.tools is None:
            survived = (await self._offer(legacy)).version is not None
        if survived is False and discovery.reply is not Reply.EXITED:
            discovery = replace(discovery, detail=f"{discovery.detail}; initialize then fails")
        return discovery, survived is not False

    async def _list(self, channel: Channel, *, modern: bool) -> None:
        pager = Pager(TOOLS, self._server.settings.limits)
        while pager.params is not None:
            answer = await channel.request(TOOLS_LIST, pager.params, modern=modern)
            if answer.code == messages.METHOD_NOT_FOUND and not pager.items:
                break
            pager.feed(answer)
        members = sorted({member for tool in pager.items if isinstance(tool, dict) for member in tool})
        safe = tuple(self._transcript.safe(member, 40) for member in members[:50])
        self._trial = replace(self._trial, tools=len(pager.items), members=safe)


async def _initialize(channel: Channel, version: str) -> Answer:
    return await channel.request(INITIALIZE, messages.initialize_params(version), modern=False)
