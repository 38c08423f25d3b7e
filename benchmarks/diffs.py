"""How long the daemon takes over a huge change, and how long scrapes wait meanwhile."""

import threading
import time

from benchmarks.fleet import tools_of
from benchmarks.harness import setting
from tests.support.base import tool
from tests.support.scripted import Scripted


def _edited(each):
    words = each["description"].split(" ")
    return each | {"description": " ".join("changed" if index % 40 == 7 else word for index, word in enumerate(words))}


def main():
    many = [each for number in range(72) for each in tools_of(number)][:1000]
    long = tool(description=" ".join(each["description"] for each in many * 4)[:1_000_000])
    for name, before in (("1,000 tools, all edited", many), ("a 1 MB description, edited throughout", [long])):
        with setting() as (home, _), Scripted(tools=before) as server:
            daemon = home.watch({"a": server}, defaults={"interval": "500ms"})
            server.tools, started, waits = list(map(_edited, before)), time.monotonic(), []

            def scrape(daemon=daemon, waits=waits):
                asked = time.monotonic()
                text = daemon.http.get("/metrics").text
                waits.append(time.monotonic() - asked)
                return text

            while "mcpwatch_server_drift_revision{" not in scrape():
                pass
            graded = time.monotonic()
            (page := threading.Thread(target=daemon.http.get, args=["/servers/a"])).start()
            while page.is_alive():
                scrape()
            print(
                f"{name}: shown as drift in {graded - started:.1f} s, its page in "
                f"{time.monotonic() - graded:.1f} s; the slowest scrape took {max(waits):.2f} s"
            )
