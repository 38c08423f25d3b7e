"""The database is deleted, replaced or truncated under the daemon."""

import os
import shutil

import pytest

from tests.stress.support import POISONED
from tests.support.base import tool, until


def deleted(home):
    home.database.unlink()


def replaced(home):
    (home.folder / "backup.db").replace(home.database)


def overwritten(home):
    shutil.copyfile(home.folder / "backup.db", home.database)


def truncated(home):
    os.truncate(home.database, 0)


def drift_after_restart(home, daemon):
    assert daemon.stop() == 0
    restarted = home.start()
    assert restarted.reads_more(4)("store_up") == 1
    return restarted, levels(restarted)


def levels(daemon):
    return {line["server"]: line["drift"] for line in daemon.http.get("/api/v1/servers").json()["servers"]}


@pytest.mark.parametrize("lose", [deleted, replaced, overwritten, truncated])
def test_the_loss_is_told_and_no_drift_is_lost_or_invented(home, serve, lose):
    before, after = serve(), serve()
    daemon = home.watch({"before": before, "after": after, "unchanged": serve()})
    home.run("backup", "backup.db")
    before.tools = POISONED
    daemon.shows(1, "servers_drifted")
    lose(home)
    daemon.shows(0, "store_up")
    until(lambda: f"mcpwatch.db was {lose.__name__}" in daemon.log)
    after.tools = POISONED
    assert daemon.shows(2, "servers_drifted", level="critical")("store_up") == 0
    restarted, _ = drift_after_restart(home, daemon)
    until(lambda: levels(restarted) == {"before": "critical", "after": "critical", "unchanged": None})
    assert "while mcpwatch ran" in restarted.log


@pytest.mark.parametrize("lose", [deleted, truncated])
def test_a_change_while_the_daemon_is_down_does_not_become_the_baseline(home, serve, lose):
    server = serve()
    daemon = home.watch({"a": server}, defaults={"interval": "1h"})
    lose(home)
    until(lambda: f"mcpwatch.db was {lose.__name__}" in daemon.log)
    assert daemon.stop() == 0
    server.tools = POISONED
    assert home.configure({"a": server}).start().reads_more()("servers_drifted", level="critical") == 1


@pytest.mark.parametrize("lose", [deleted, truncated])
def test_a_stop_straight_after_the_loss_keeps_the_drift(home, serve, lose):
    server = serve()
    daemon = home.watch({"a": server})
    server.tools = POISONED
    daemon.shows(1, "servers_drifted")
    lose(home)
    assert drift_after_restart(home, daemon)[1] == {"a": "critical"}


def test_a_deleted_database_keeps_its_history_through_a_kill(home, serve):
    server = serve()
    daemon = home.watch({"a": server})
    server.tools = [tool(description="Other")]
    daemon.shows(1, "servers_drifted")
    history = home.json("history", "a")
    deleted(home)
    until(lambda: "mcpwatch.db was deleted" in daemon.log)
    assert "the database was lost while mcpwatch ran" in home.run("status", status=2).stderr
    daemon.kill()
    home.start()
    assert home.json("history", "a") == history


def test_a_database_that_went_while_no_daemon_ran_is_told(home, serve):
    (first := home.watch({"a": serve()})).stop()
    deleted(home)
    assert ("is gone" in first.log, "mcpwatch.db is gone" in home.start().log) == (False, True)
