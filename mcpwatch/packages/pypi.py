"""PyPI packages, installed with uv from wheels only."""

import configparser
import contextlib
import os
import re
import sys
from importlib.metadata import Distribution
from pathlib import Path

from mcpwatch.model import Package
from mcpwatch.packages.installer import Installer, Outcome, failure, one_program
from mcpwatch.packages.runtimes import runtime_of
from mcpwatch.packages.sandbox import PACKAGE, Program

_INDEX_VARIABLES = (
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONFIG_FILE",
)
_UNUSABLE = re.compile(r"no usable wheels|no wheels with|(depends on|requires) Python")
_PYTHON = os.path.realpath(sys.executable)


class Pypi(Installer):
    async def latest(self, package: Package) -> str:
        """uv passes over a release that it cannot install, which would hide that release from us."""
        done = await self._resolve(package.name)
        if not (done.ok and (found := re.search(r"==(\S+)", done.output))):
            raise failure(f"cannot look up {package}: {_cause(done)}")
        newer = await self._resolve(f"{package.name}>{found[1].partition('+')[0]}", "--prerelease=disallow")
        if not newer.ok and _UNUSABLE.search(" ".join(newer.errors.split())):
            raise failure(f"the latest release of {package} cannot be installed: {_cause(newer)}")
        return found[1]

    async def install(self, package: Package) -> None:
        done = await self._uv("venv", "--relocatable", "--no-project", "-p", _PYTHON, str(self.release))
        if done.ok:
            # Compiling would start the environment's Python, and with it any .pth file of the package.
            options = "--no-build", "--no-compile-bytecode", "--link-mode=copy", "-p", str(self.release)
            done = await self._uv("pip", "install", *options, "--", f"{package.name}=={package.version}")
        if not done.ok:
            raise failure(f"cannot install {package}: {_cause(done)}")

    async def program(self, package: Package, chosen: str | None) -> Program:
        folders = list(map(str, self.release.glob("lib/python*/site-packages")))
        own = Distribution.discover(name=package.name.partition("[")[0], path=folders)
        files = [file for each in own for file in each.files or ()]
        name = one_program(
            package, {file.name for file in files if file.parts[:-1] == ("..", "..", "..", "bin")}, chosen
        )
        python = await runtime_of(_PYTHON)
        return Program([f"{PACKAGE}/bin/{name}"], python.paths, [f"{PACKAGE}/bin"], self.release)

    async def _resolve(self, requirement: str, *options: str) -> Outcome:
        plain = "--no-deps", "--no-build", "--no-header", "--no-annotate", "-p", _PYTHON
        return await self._uv("pip", "compile", "-", *plain, *options, text=requirement)

    async def _uv(self, *arguments: str, text: str = "") -> Outcome:
        env = dict(os.environ) | {"UV_CACHE_DIR": str(self.folder / "cache"), "UV_HTTP_RETRIES": "1"}
        if index := self.index_url or _index_of_pip():
            env = {name: value for name, value in env.items() if name not in _INDEX_VARIABLES}
            env |= {"UV_DEFAULT_INDEX": index, "UV_NO_CONFIG": "1"}
        return await self.run("uv", ["--quiet", "--color=never", "--no-python-downloads", *arguments], env, text)


def _index_of_pip() -> str | None:
    """uv does not read pip's settings. They count on a machine that has none for uv."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    if any(map(os.environ.get, _INDEX_VARIABLES)) or any(
        os.access(each / "uv/uv.toml", os.R_OK) for each in (own, Path("/etc"))
    ):
        return None
    settings = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error, UnicodeError):
        files = "/etc/xdg/pip/pip.conf", "/etc/pip.conf", Path.home() / ".pip/pip.conf", own / "pip/pip.conf"
        settings.read([*files, os.environ.get("PIP_CONFIG_FILE", "")])
    return os.environ.get("PIP_INDEX_URL") or settings.get("global", "index-url", fallback=None)


def _cause(done: Outcome) -> str:
    if refused := re.search(r"\b40[13] (Unauthorized|Forbidden)", " ".join(done.errors.split())):
        return f"the index answers {refused[0]}. Check its credentials"
    text = " ".join(done.errors.partition("hint:")[0].replace("cause:", "").split())
    text = text.removeprefix("error: ").removeprefix("No solution found when resolving dependencies")
    built = "it needs a build, and only wheels are installed. " if "no usable wheels" in text else ""
    return built + (
        re.split(r", we can conclude| and you require| and only the following", text)[0][:300] or "uv gave no cause"
    )
