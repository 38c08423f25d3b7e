"""The releases that are installed at present, in a folder of bounded size."""

import asyncio
import atexit
import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio

from mcpwatch.model import Package, ReadError
from mcpwatch.packages.installer import Installer, failure
from mcpwatch.packages.npm import Npm
from mcpwatch.packages.pypi import Pypi

_INSTALLERS: dict[str, type[Installer]] = {"npm": Npm, "pypi": Pypi}
_AT_ONCE = 4
_FRESH_SECONDS = 6 * 3600.0
"""Under the time between two runs of an unchanged release, so that each of those has a new install."""
MOST_KEPT, MOST_BYTES = 16, 2 * 1024**3
_MEASURE_SECONDS = 5.0


@dataclass(eq=False)
class _Install:
    installer: Installer
    size: int
    fresh_until: float
    users: int = 0


class Installs:
    """A release is kept for the reads that follow soon: the one that confirms a change, and those for checks."""

    def __init__(self, indexes: Mapping[str, str | None] | None = None, folder: Path | None = None) -> None:
        """`folder` must be ours alone, since it is emptied. Without one, a temporary folder is used."""
        self.indexes = indexes or {}
        self._named_folder = folder
        self._folder: Path | None = None
        self._kept: list[tuple[object, _Install]] = []
        """The most recently used last."""
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def release_of(self, package: Package, seconds: float) -> str:
        if package.version:
            return package.version
        async with self._new(package, seconds, f"look up {package}") as (installer, _):
            version = await installer.latest(package)
        try:
            return str(package.at(version).version)
        except ValueError:
            raise failure(f"the index gives no usable version for {package}") from None

    @contextlib.asynccontextmanager
    async def installed(self, release: Package, seconds: float) -> AsyncIterator[Installer]:
        key, now = (release, self.indexes.get(release.kind)), time.time()
        install = next((each for other, each in self._kept if other == key and now < each.fresh_until), None)
        install = install or await self._install(release, seconds)
        self._kept = [*(pair for pair in self._kept if pair[1] is not install), (key, install)]
        install.users += 1
        try:
            yield install.installer
        finally:
            install.users -= 1
            await self._evict()

    def distrust(self, release: Package) -> None:
        """After a failure, which a dependency's next release may mend."""
        for _, install in (pair for pair in self._kept if pair[0] == (release, self.indexes.get(release.kind))):
            install.fresh_until = 0

    async def _install(self, release: Package, seconds: float) -> _Install:
        async with self._new(release, seconds, f"install {release}") as (installer, keep):
            with anyio.CancelScope() as installing:
                watching = asyncio.create_task(_cancel_above(installer.folder, installing))
                try:
                    await installer.install(release)
                finally:
                    watching.cancel()
            await _remove(installer.folder / "cache")
            size = await anyio.to_thread.run_sync(_size_of, installer.folder)
            if installing.cancelled_caught or size > MOST_BYTES:
                raise failure(f"{release} takes more than {MOST_BYTES >> 30} GiB")
            keep.set()
        return _Install(installer, size, time.time() + _FRESH_SECONDS)

    @contextlib.asynccontextmanager
    async def _new(self, package: Package, seconds: float, job: str) -> AsyncIterator[tuple[Installer, asyncio.Event]]:
        """The installer's folder is removed afterwards, unless the event is set. Waiting for a turn is not timed."""
        keep, folder = asyncio.Event(), None
        async with self._turns:
            try:
                folder = Path(tempfile.mkdtemp(dir=self._own_folder()))
                with anyio.fail_after(seconds):
                    yield _INSTALLERS[package.kind](folder, self.indexes.get(package.kind)), keep
            except TimeoutError:
                raise failure(f"cannot {job} within {seconds:g}s, its install_timeout") from None
            except OSError as error:
                raise failure(f"cannot {job}: {error}") from None
            except ReadError as error:
                raise failure(error.detail) from error
            finally:
                if folder and not keep.is_set():
                    await _remove(folder)

    def _own_folder(self) -> Path:
        if self._folder is None:
            if self._named_folder:
                shutil.rmtree(self._named_folder, ignore_errors=True)
            self._folder = self._named_folder or Path(tempfile.mkdtemp(prefix="mcpwatch-packages-"))
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
        self._folder.mkdir(0o700, exist_ok=True)
        return self._folder

    async def _evict(self) -> None:
        gone, now = [], time.time()
        for pair in list(self._kept):
            full = len(self._kept) > MOST_KEPT or sum(each.size for _, each in self._kept) > MOST_BYTES
            if not pair[1].users and (full or pair[1].fresh_until <= now):
                self._kept.remove(pair)
                gone.append(pair[1].installer.folder)
        for folder in gone:
            await _remove(folder)


async def _cancel_above(folder: Path, installing: anyio.CancelScope) -> None:
    """While it is being installed, a release is there twice: its downloads are too."""
    while True:
        await asyncio.sleep(_MEASURE_SECONDS)
        if await asyncio.to_thread(_size_of, folder) > 2 * MOST_BYTES:
            installing.cancel()


async def _remove(folder: Path) -> None:
    with anyio.CancelScope(shield=True):
        await anyio.to_thread.run_sync(shutil.rmtree, folder, True)


def _size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total
