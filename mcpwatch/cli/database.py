"""Finding the database that a command works on, and the user who runs it."""

import functools
import getpass
import os
import re
from dataclasses import dataclass
from pathlib import Path

from mcpwatch.cli.output import remark
from mcpwatch.records import read_pins
from mcpwatch.review import Storage
from mcpwatch.store import is_behind


@dataclass(frozen=True)
class DatabaseOptions:
    """The flags `--config`, `--database` and `--daemon`."""

    config: Path | None = None
    database: Path | None = None
    daemon: str | None = None

    def flags(self) -> list[str]:
        """For a command that we suggest. A password in the daemon's URL is left out."""
        if self.daemon:
            return ["--daemon", re.sub(r"(?<=://)[^/]*@", "", self.daemon)]
        pairs = ("-c", self.config), ("--database", self.database)
        return [word for flag, path in pairs if path for word in (flag, str(path))]

    def paths(self) -> tuple[Path, Path | None]:
        """The database and the pins file."""
        database, pins = Path("mcpwatch.db"), None
        if self.config:
            from mcpwatch.config import load_paths  # Slow to import.

            database, pins = load_paths(self.config)
        if is_behind(self.database or database):
            remark_on_being_behind()
        return self.database or database, pins

    def storage(self) -> Storage:
        path, pins = self.paths()
        return Storage(path, read_pins(pins) if pins else {} if self.config else None)


@functools.cache
def remark_on_being_behind() -> None:
    remark(
        "The database is behind the daemon, which cannot write to it: changes may be missing here. "
        "The daemon's log says why, and its pages and metrics have the present state."
    )


def local_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
