"""What the installers have in common. They run none of a package's code, and so run outside the sandbox."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from mcpwatch.model import Package, ReadError, Reason
from mcpwatch.packages.sandbox import Program
from mcpwatch.processes import Launch, Process, find_program
from mcpwatch.secrets.endpoints import url_endpoint
from mcpwatch.secrets.masking import MASK


class Outcome(NamedTuple):
    ok: bool
    output: str
    errors: str


class Installer(ABC):
    """For one look-up or install, in a folder of its own. It reads the machine's settings for its index."""

    def __init__(self, folder: Path, index_url: str | None) -> None:
        self.folder = folder
        self.release = folder / "release"
        self.index_url = index_url

    @abstractmethod
    async def latest(self, package: Package) -> str: ...

    @abstractmethod
    async def install(self, package: Package) -> None: ...

    @abstractmethod
    async def program(self, package: Package, chosen: str | None) -> Program: ...

    def skipped_scripts(self) -> list[str]:
        """The installed packages whose install script was not run."""
        return []

    async def run(self, tool: str, arguments: list[str], env: dict[str, str], text: str = "") -> Outcome:
        status, output, errors = await Process.run(Launch([required(tool), *arguments], env, str(self.folder)), text)
        return Outcome(status == 0, output, errors)


def failure(detail: str) -> ReadError:
    """The URL of an index may hold a token, also one from the machine's settings that we never see."""
    shown = re.sub(r"https?://[^\s`'\")]+", lambda found: _without_secrets(found[0]), " ".join(detail.split()))
    return ReadError(Reason.INSTALL, shown)


def _without_secrets(url: str) -> str:
    try:
        return url_endpoint(url, {}).display
    except ValueError:
        return MASK


def required(tool: str) -> str:
    if found := find_program(tool, {}, None):
        return found
    raise failure(f"{tool} is needed for this package, and is not on PATH. Install it")


def one_program(package: Package, programs: Collection[str], chosen: str | None) -> str:
    """As npx and uvx choose: the only one, or the one with the package's name."""
    own = package.name.rpartition("/")[2].partition("[")[0].lower()
    if chosen is None and len(programs) == 1:
        return next(iter(programs))
    if (chosen or own) in programs:
        return chosen or own
    if not programs:
        raise failure(f"{package} has no program to start. It may be a library")
    problem = f"no program named {chosen}" if chosen else "several programs"
    raise failure(f"{package} has {problem}. Set `program` or --program to one of: {', '.join(sorted(programs)[:10])}")
