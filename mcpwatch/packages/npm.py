"""npm packages, installed with scripts off."""

import contextlib
import os
from pathlib import Path

from mcpwatch.model import Json, Package, UserError
from mcpwatch.packages.installer import Installer, Outcome, failure, one_program, required
from mcpwatch.packages.runtimes import runtime_of
from mcpwatch.packages.sandbox import PACKAGE, Program
from mcpwatch.text import jsontext
from mcpwatch.text.files import read_text

_SETTINGS = {
    **dict.fromkeys(("audit", "fund", "update_notifier", "progress", "global", "dry_run"), "false"),
    **dict.fromkeys(("install_links", "omit_lockfile_registry_resolved"), "false"),
    "package_lock": "true",
    "lockfile_version": "3",
    "ignore_scripts": "true",
    "fetch_retries": "0",
    "loglevel": "error",
    # A dependency from git would be built, and one from a path would reach past the index.
    "git": "false",
    **dict.fromkeys(("allow_git", "allow_file", "allow_directory"), "none"),
}


class Npm(Installer):
    async def latest(self, package: Package) -> str:
        done = await self._npm("view", "--", f"{package.name}@latest", "version")
        if not (done.ok and isinstance(version := _parsed(done.output), str)):
            raise failure(f"cannot look up {package}: {_cause(done)}")
        return version

    async def install(self, package: Package) -> None:
        self.release.mkdir()
        (self.release / "package.json").write_text("{}")
        # An older npm builds and copies a dependency that is a path, so it first only says what it would install.
        await self._install(package, "--package-lock-only")
        for name, about in (_document(self.release / "package-lock.json").get("packages") or {}).items():
            if name and (about.get("link") or not str(about.get("resolved", "http")).startswith("http")):
                raise failure(f"cannot install {package}: it depends on a path or a git repository")
        await self._install(package)

    async def _install(self, package: Package, *options: str) -> None:
        done = await self._npm(
            "install", f"--prefix={self.release}", *options, "--", f"{package.name}@{package.version}"
        )
        if not done.ok:
            raise failure(f"cannot install {package}: {_cause(done)}")

    async def program(self, package: Package, chosen: str | None) -> Program:
        inside = Path("node_modules", package.name)
        listed = _document(self.release / inside / "package.json").get("bin")
        programs = {package.name.rpartition("/")[2]: listed} if isinstance(listed, str) else listed
        programs = {name: str(file) for name, file in programs.items()} if isinstance(programs, dict) else {}
        aliases = len(set(programs.values())) == 1 and not chosen
        name = next(iter(programs)) if aliases else one_program(package, programs, chosen)
        file = Path(os.path.normpath(inside / programs[name]))
        if not (file.is_relative_to(inside) and (self.release / file).is_file()):
            raise failure(f"{package} does not hold its program {name}. It may need an install script or a build")
        node = await runtime_of(required("node"))
        with (self.release / file).open("rb") as opened:
            runs_itself = opened.read(4).startswith((b"#!", b"\x7fELF"))
        command = [f"{PACKAGE}/{file}"] if runs_itself else [node.executable, f"{PACKAGE}/{file}"]
        return Program(command, node.paths, [f"{PACKAGE}/node_modules/.bin", *node.search], self.release)

    def skipped_scripts(self) -> list[str]:
        installed = _document(self.release / "node_modules" / ".package-lock.json").get("packages") or {}
        return [
            path.rpartition("node_modules/")[2] for path, about in installed.items() if about.get("hasInstallScript")
        ]

    async def _npm(self, command: str, *arguments: str) -> Outcome:
        own = (
            _SETTINGS | {"cache": str(self.folder / "cache")} | ({"registry": self.index_url} if self.index_url else {})
        )
        own = {f"npm_config_{name}": value for name, value in own.items()}
        env = {name: value for name, value in os.environ.items() if name.lower() not in own} | own
        return await self.run("npm", [command, "--json", "--ignore-scripts", *arguments], env)


def _parsed(text: str) -> Json:
    with contextlib.suppress(ValueError):
        return jsontext.loads(text)
    return None


def _document(path: Path) -> dict[str, Json]:
    with contextlib.suppress(UserError):
        if isinstance(found := _parsed(read_text(path)), dict):
            return found
    return {}


def _cause(done: Outcome) -> str:
    answer = _parsed(done.output)
    error = answer.get("error") if isinstance(answer, dict) else None
    if not isinstance(error, dict):
        return done.errors[-300:] or "the index names no latest release"
    if "git" in f"{error.get('summary')} {error.get('code')}".lower().split() or error.get("code") == "EALLOWGIT":
        return "it depends on a git repository, which would have to be built"
    return str(error.get("summary") or error.get("code"))[:300]
