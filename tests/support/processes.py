"""Other people's programs, listening on loopback."""

import contextlib
import os
import signal
import subprocess
import tempfile

from tests.support.base import accepts, free_port, until


@contextlib.contextmanager
def listening(command, env=None, port=None):
    """`{port}` in the command or the environment becomes a free port, which is yielded."""
    port = port or free_port()
    env = os.environ | {name: value.replace("{port}", str(port)) for name, value in (env or {}).items()}
    command = [str(word).replace("{port}", str(port)) for word in command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            until(lambda: accepts(port) or process.poll() is not None, 90)
            log.seek(0)
            assert process.poll() is None, log.read().decode()
            yield port
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
