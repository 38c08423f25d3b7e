"""Time and memory to compare with a HISTOR snapshot whose tool sets unpack to over a gigabyte."""

import gzip
import json
import os
import subprocess
import time

from benchmarks.fleet import tools_of
from benchmarks.harness import setting, watching
from mcpwatch.digests import both_digests
from mcpwatch.digests.histor import contract_object
from tests.support.daemon import MCPWATCH


def main(ours: int = 1000, theirs: int = 28_000, toolsets: int = 80_000):
    with setting() as (home, fleet):
        daemon = watching(home, fleet, [fleet.url(number) for number in range(ours)], interval="10s")
        daemon.shows(ours, "servers", state="up")
        daemon.stop()
        (folder := home.folder / "histor").mkdir()
        size = 0
        with (
            gzip.open(folder / "servers.jsonl.gz", "wt", 1) as servers,
            gzip.open(folder / "toolsets.jsonl.gz", "wt", 1) as sets,
        ):
            for number in range(toolsets):
                # A tenth of ours differ: their copy lacks a tool.
                tools = list(map(contract_object, tools_of(number)))[number % 10 == 0 :]
                digest = both_digests(tools)[0] if number < ours else f"sha256-{number}"
                size += sets.write(json.dumps({"digest": digest, "toolsJson": json.dumps(tools)}) + "\n")
                if number < theirs:
                    servers.write(
                        json.dumps({"name": f"org/{number}", "endpoint": fleet.url(number), "toolSetDigest": digest})
                        + "\n"
                    )
        started = time.monotonic()
        with subprocess.Popen(
            [MCPWATCH, "compare", str(folder)], env=home.env, stdout=subprocess.PIPE, text=True
        ) as process:
            summary = process.stdout.read().split("\n\n")[1]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
        print(f"{summary}\n{size / 1e9:.2f} GB of tool sets: {time.monotonic() - started:.0f} s, peak {peak:.0f} MB")
