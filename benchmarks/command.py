"""CPU of `status NAME` against `--version`, beside the last release."""

import resource
import statistics
import subprocess

from benchmarks.harness import AS_MODULE, setting, watching, with_the_release

_COMMANDS = {
    "--version": ["--version"],
    "status NAME --database FILE": ["status", "one", "--database", "mcpwatch.db"],
    "status NAME -c FILE": ["status", "one", "-c", "config.yaml"],
}


def _cpu(home, words):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*AS_MODULE, *words], cwd=home.folder, env=home.env, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(runs: int = 9):
    with setting() as (home, fleet):
        homes = {"mcpwatch": home, "the release": with_the_release(home)}
        for each in homes.values():
            urls = [fleet.url(number) for number in range(1, 40)]
            daemon = watching(each, fleet, urls, {"one": fleet.url(0)}, interval="1h")
            daemon.shows(40, "servers", state="up")
            del each.env["MCPWATCH_CONFIG"]
        costs = {(name, command): [] for name in homes for command in _COMMANDS}
        for _ in range(runs):
            for (name, command), found in costs.items():
                found.append(_cpu(homes[name], _COMMANDS[command]))
        for (name, command), found in costs.items():
            median, least = statistics.median(found), statistics.median(costs[name, "--version"])
            print(f"{name} {command}: {1000 * median:.0f} ms, {median / least:.2f} times --version")
