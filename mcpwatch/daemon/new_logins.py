"""Noticing that someone has logged in or out beside the daemon."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from mcpwatch.auth import Logins
from mcpwatch.model import ReadError
from mcpwatch.scheduling import WatchedServer
from mcpwatch.text.files import stamp


class NewLogins:
    def __init__(self, folder: Path) -> None:
        self._logins = Logins(folder)
        self._stamp: object = ()
        self._made_at: dict[str, float | None] = {}

    def among(self, servers: Iterable[WatchedServer]) -> list[str]:
        """The servers to read at once. A refresh writes the same file, and is no new login."""
        before, self._stamp = self._stamp, stamp(self._logins.folder)
        if self._stamp == before:
            return []
        known, self._made_at, names = self._made_at, {}, []
        for watched in servers:
            if watched.server.access.login:
                name = watched.server.name
                self._made_at[name] = made_at = self._time_of(name)
                if made_at != known.get(name) and (name in known or watched.health.failures):
                    names.append(name)
        return names

    def _time_of(self, name: str) -> float | None:
        with contextlib.suppress(ReadError):
            if stored := self._logins.load(name):
                return stored.logged_in_at
        return None
