"""Runs the command in a process forked from one that has done its imports, which are most of a command's time.

Daemons, and the tests of installing, start the real program, except where one is restarted again and again.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mcpwatch.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.imported"])


def _command(arguments, folder, env, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = ["mcpwatch", *arguments]
    main()


class Forked:
    """As much of `Popen` as a daemon needs."""

    def __init__(self, command, *, cwd, env, stdout, stderr, stdin):
        self._process = _CONTEXT.Process(target=_command, args=(command[1:], cwd, env, (stdout.name, stderr.name)))
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


def run_forked(arguments, folder, env):
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        process = _CONTEXT.Process(target=_command, args=(arguments, folder, env, (out.name, err.name)))
        process.start()
        process.join(120)
        if process.exitcode is None:
            process.kill()
            raise TimeoutError(arguments)
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(Path(each.name).read_text() for each in (out, err))
        )
