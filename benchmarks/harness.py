"""A fleet and a workspace for one measurement."""

import compileall
import contextlib
import io
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.fleet import running_fleet
from tests.support.base import ROOT
from tests.support.daemon import Workspace

RELEASE = "8ad997a"
AS_MODULE = (sys.executable, "-m", "mcpwatch")
RUN = (*AS_MODULE, "run")


@contextlib.contextmanager
def setting():
    with tempfile.TemporaryDirectory() as folder, running_fleet(folder) as fleet, contextlib.ExitStack() as stack:
        yield Workspace(Path(folder), stack), fleet


def with_the_release(home):
    """A workspace in which `AS_MODULE` is the last release, with today's libraries."""
    earlier = home.beside("release")
    packed = subprocess.run(["git", "archive", RELEASE, "mcpwatch"], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(source := earlier.folder / "source", filter="data")
    compileall.compile_dir(source, quiet=1)
    earlier.env["PYTHONPATH"] = str(source)
    return earlier


def watching(home, fleet, urls, servers=None, command=RUN, **options):
    home.write("list.txt", "\n".join(urls))
    source = {"name": "fleet", "type": "url_list", "path": "list.txt", "tls": {"ca_file": fleet.ca_file}}
    return home.configure(servers, {"timeout": "30s", **options}, sources=[source]).start(command=command)


def wait_for(fleet, total, count):
    """Asks the fleet, so that waiting costs the daemon nothing."""
    while (totals := fleet.ask("totals"))[total] < count:
        time.sleep(0.5)
    return totals["reads"]


def cpu_per_read(pid, fleet, reads):
    """Milliseconds of the whole process, over the next `reads` reads."""
    process, first = psutil.Process(pid), fleet.ask("totals")["reads"]
    before = sum(process.cpu_times()[:2])
    last = wait_for(fleet, "reads", first + reads)
    return 1000 * (sum(process.cpu_times()[:2]) - before) / (last - first)


def peak_megabytes(pid):
    [line] = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) * 1024 / 1e6
