"""The sandbox, on bubblewrap. It shows the system's programs and the server's own files, and nothing else."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcpwatch.model import Pairs, ReadError, Reason, Settings, Target
from mcpwatch.packages.runtimes import is_interpreter, runtime_of
from mcpwatch.processes import Launch, Process, launch_of
from mcpwatch.processes.keeper import SECRET_ARGUMENTS_FD

PACKAGE = "/package"
"""Where an installed release appears."""
_HOME = "/home/sandbox"
_SEARCH = ("/usr/local/bin", "/usr/bin", "/bin")
_ENVIRONMENT = {
    "HOME": _HOME,
    "USER": "sandbox",
    "LOGNAME": "sandbox",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "TMPDIR": "/tmp",
}
_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share")
_SYSTEM = (
    *(f"{prefix}/{name}" for prefix in ("/usr", "/usr/local", "") for name in _FOLDERS),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust/extracted"),
)
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf")
_ETC = Path(__file__).with_name("etc")
_ISOLATION = """
    --unshare-all --unshare-user --disable-userns --die-with-parent --cap-drop ALL --uid 1000 --gid 1000
    --hostname sandbox --clearenv --proc /proc --dev /dev
"""
_SCRATCH_BYTES = 256 * 1024 * 1024
_FIX = (
    "It needs bubblewrap 0.8 or newer, and user namespaces: check the sysctls user.max_user_namespaces and "
    "kernel.apparmor_restrict_unprivileged_userns, systemd's RestrictNamespaces, or the container's security options"
)


class Program(NamedTuple):
    """What to run in the sandbox."""

    command: Sequence[str]
    paths: Sequence[str] = ()
    """Visible at their own place."""
    search: Sequence[str] = ()
    installed: Path | None = None
    cwd: str | None = None
    """Used if it is visible."""


async def program_of(target: Target) -> Program:
    """Of a command's arguments, only an interpreter's script is made visible. Another could name a secret."""
    program, *arguments = launch_of(target.command, target.env, target.cwd).command
    runtime = await runtime_of(program)
    first = next((index for index, word in enumerate(arguments) if not word.startswith("-")), None)
    if is_interpreter(program) and first is not None and not {"-c", "-m", "-e"} & set(arguments[:first]):
        script = os.path.abspath(os.path.join(target.cwd or "", arguments[first]))  # noqa: PTH100, PTH118 - any text may come
        if os.path.isfile(script):  # noqa: PTH113
            arguments[first] = script
            runtime.paths.append(script)
    return Program([runtime.executable, *arguments], runtime.paths, runtime.search, cwd=target.cwd)


async def sandboxed(program: Program, env: Pairs, settings: Settings) -> Launch:
    """Raises ReadError unless the sandbox can start. A trial tells that from a failure of the program."""
    bwrap, prlimit = shutil.which("bwrap"), shutil.which("prlimit", path=os.pathsep.join(_SEARCH))
    if not (bwrap and prlimit):
        missing = (
            f"install the package {'util-linux' if bwrap else 'bubblewrap'}"
            if sys.platform == "linux"
            else "it needs Linux"
        )
        raise ReadError(Reason.SANDBOX, f"the sandbox cannot start: {missing}")
    options = b"".join(os.fsencode(word) + b"\0" for word in _options(program, env, settings))
    memory = settings.limits.max_memory
    start = [
        bwrap,
        "--args",
        str(SECRET_ARGUMENTS_FD),
        "--",
        prlimit,
        f"--data={memory}",
        "--core=0",
        "--nproc=1024",
        "--",
    ]
    status, _, errors = await Process.run(Launch([*start, prlimit, "--version"], {}, "/", options))
    if status != 0:
        cause = " ".join(errors.split()).removeprefix("bwrap: ").rstrip(".")[:200] or f"status {status}"
        fix = "Check sandbox_paths" if "source path" in cause else _FIX
        raise ReadError(Reason.SANDBOX, f"the sandbox cannot start: {cause}. {fix}")
    return Launch([*start, *program.command], {}, "/", options, memory)


async def check_sandbox(settings: Settings) -> None:
    await sandboxed(Program(()), (), settings)


def _options(program: Program, env: Pairs, settings: Settings) -> Iterator[str]:
    yield from _ISOLATION.split()
    for folder in ("/tmp", _HOME, "/dev/shm"):
        yield from ("--size", str(_SCRATCH_BYTES), "--tmpfs", folder)
    for path in _SYSTEM:
        yield from (
            ("--symlink", str(Path(path).readlink()), path) if _is_top_link(path) else ("--ro-bind-try", path, path)
        )
    for name in ("passwd", "group", "hosts"):
        yield from ("--ro-bind", str(_ETC / name), f"/etc/{name}")
    if settings.network:
        yield "--share-net"
        for path in _FOR_NETWORK:
            yield from ("--ro-bind-try", path, path)
    shown = list(_SYSTEM)
    for path in sorted({*program.paths, *settings.sandbox_paths}):
        if not _is_within(path, shown):
            shown.append(path)
            yield from ("--ro-bind" if path in settings.sandbox_paths else "--ro-bind-try", path, path)
    if program.installed:
        yield from ("--ro-bind", str(program.installed), PACKAGE)
    yield from ("--remount-ro", "/dev", "--remount-ro", "/")
    yield from ("--chdir", program.cwd if program.cwd and _is_within(program.cwd, shown) else _HOME)
    search = os.pathsep.join(dict.fromkeys((*program.search, *_SEARCH)))
    for name, value in (_ENVIRONMENT | {"PATH": search} | dict(env)).items():
        yield from ("--setenv", name, value)


def _is_top_link(path: str) -> bool:
    return path.count("/") == 1 and Path(path).is_symlink()


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return any(map(Path(path).is_relative_to, folders))
