"""A child process in a group of its own, with its output drained and its end made certain."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, cast

import anyio

from mcpwatch.model import Pairs, ReadError, Reason

# What a launcher needs to find its interpreter, cache and certificates. Our own secrets stay with us.
_INHERITED = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
)
_STDERR_TAIL = 8192
_MAX_BUFFERED = 256 * 1024


def find_program(name: str, env: Mapping[str, str], cwd: str | None) -> str | None:
    """Looks on PATH, and then beside our own interpreter."""
    search = f"{env.get('PATH') or os.environ.get('PATH', os.defpath)}{os.pathsep}{Path(sys.executable).parent}"
    return shutil.which(str(Path(cwd or "", name).absolute()) if "/" in name else name, path=search)


class Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self._transport: asyncio.SubprocessTransport
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._changed = asyncio.Event()
        self._open_pipes = {1, 2}
        self._stopping = False
        self.stderr = b""
        self.status: int | None = None

    @classmethod
    async def start(cls, command: Sequence[str], env: Pairs = (), cwd: str | None = None) -> Self:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(env)
        if (program := find_program(command[0], environment, cwd)) is None:
            cause = "there is no such executable file" if "/" in command[0] else "it is not on PATH"
            raise ReadError(Reason.SPAWN, f"cannot start {command[0]}: {cause}")
        process = cls()
        try:
            # Shielded, or a deadline could fall between the fork and our holding the process.
            with anyio.CancelScope(shield=True):
                process._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: process, program, *command[1:], env=environment, cwd=cwd, start_new_session=True
                )
        except OSError as error:
            raise ReadError(Reason.SPAWN, f"cannot start {command[0]}: {error.strerror}") from None
        return process

    def write(self, data: bytes) -> None:
        stdin = cast("asyncio.WriteTransport | None", self._transport.get_pipe_transport(0))
        if stdin and not stdin.is_closing():
            stdin.write(data)

    async def read(self) -> bytes:
        """The next output, or none once the process has closed it or exited."""
        await asyncio.sleep(0)
        await self._until(lambda: bool(self._chunks) or 1 not in self._open_pipes or self.status is not None)
        if not self._chunks:
            # The last output and the exit status arrive in no set order, and a grandchild may hold the pipes open.
            await self._until(lambda: bool(self._chunks) or (not self._open_pipes and self.status is not None), 0.5)
        if not self._chunks:
            return b""
        self._buffered -= len(chunk := self._chunks.popleft())
        if not self._chunks:
            self._flow(resume=True)
        return chunk

    async def stop(self, *, gently: bool) -> None:
        """Close stdin, then signal the whole group: a server started by npx or uvx can outlive its wrapper."""
        with anyio.CancelScope(shield=True):
            self._stopping = True
            self._flow(resume=True)
            if stdin := self._transport.get_pipe_transport(0):
                stdin.close()
            if gently:
                await self._until(lambda: self.status is not None, 1.0)
            if self._signal(signal.SIGTERM):
                with anyio.move_on_after(0.5):
                    while self._signal(0):
                        await anyio.sleep(0.01)
                self._signal(signal.SIGKILL)
            await self._until(lambda: self.status is not None, 2.0)
            self._transport.close()

    def _signal(self, number: int) -> bool:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), number)
            return True
        return False

    def _flow(self, *, resume: bool) -> None:
        stdout = cast("asyncio.ReadTransport | None", self._transport.get_pipe_transport(1))
        if stdout and not stdout.is_closing():
            stdout.resume_reading() if resume else stdout.pause_reading()

    async def _until(self, condition: Callable[[], bool], seconds: float | None = None) -> None:
        with anyio.move_on_after(seconds):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data[-_STDERR_TAIL:])[-_STDERR_TAIL:]
        elif not self._stopping:
            self._chunks.append(data)
            self._buffered += len(data)
            if self._buffered > _MAX_BUFFERED:
                self._flow(resume=False)
            self._changed.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        self._changed.set()

    def process_exited(self) -> None:
        self.status = self._transport.get_returncode()
        self._changed.set()
