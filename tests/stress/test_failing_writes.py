"""A full disk, and a write that fails although the disk is sound."""

import resource

import pytest

from mcpwatch.store import is_behind, rows
from tests.stress.support import POISONED, query
from tests.support.base import until
from tests.support.inprocess import eventually, running, saying

BEHIND = "The database is behind the daemon"
REFUSE_A = """CREATE TRIGGER refuse BEFORE INSERT ON events WHEN NEW.server = (SELECT id FROM servers WHERE name = 'a')
    BEGIN SELECT RAISE(ABORT, 'refused by the test'); END"""


def limit_files(daemon, size):
    """Past a limit on file size, writes fail as on a full disk."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture
def behind(home, serve):
    """A daemon that shows a drift which its full disk has not taken."""
    daemon = home.watch({"a": (server := serve())})
    limit_files(daemon, 8192)  # Its log stays below that.
    server.tools = POISONED
    assert daemon.shows(1, "servers_drifted")("store_up") == 0
    return daemon


def test_commands_say_that_the_database_is_behind(home, behind):
    for command in (["status"], ["diff"], ["diff", "a"]):
        done = home.run(*command, status=3)
        assert BEHIND in done.stderr, command
    assert home.json("diff", "a", status=3)[0]["behind"] is True


def test_commands_that_ask_the_daemon_do_not_call_it_clean(home, behind):
    del home.env["MCPWATCH_CONFIG"]
    assert BEHIND in home.run("diff", "a", "--daemon", behind.url, status=3).stderr


def test_the_database_catches_up_once_there_is_room(home, behind):
    limit_files(behind, resource.RLIM_INFINITY)
    behind.shows(1, "store_up")
    until(lambda: not is_behind(home.database))
    done = home.run("diff", "a", status=1)
    assert "id_rsa" in done.stdout and BEHIND not in done.stderr


@pytest.mark.anyio
async def test_a_change_that_waits_for_the_disk_is_packed_only_once(home, monkeypatch):
    async with running(home, {"a": "a"}) as rig:
        pack, packed = rows.pack, []
        monkeypatch.setattr(rows, "pack", lambda value: packed.append(value) or pack(value))
        rig.writable = False
        await rig.reread(a=saying("Two"))
        for _ in range(5):
            await rig.store.flush()
        waiting = [each for each in packed if "Two" in str(each)]
        rig.writable = True
        await rig.store.flush()
        assert await rig.stored() == {"a": "warning"}
        assert len(waiting) == 1 and [each for each in packed if "Two" in str(each)] == waiting


@pytest.mark.anyio
async def test_a_write_that_always_fails_blocks_no_other(home, caplog):
    async with running(home, {"a": "a", "b": "b", "c": "c"}) as rig:
        query(home.database, REFUSE_A)
        await rig.reread(a=saying("Two"), b=saying("Two"))
        await rig.reread(c=saying("Two"))
        assert await rig.stored() == {"a": None, "b": "warning", "c": "warning"}
        assert rig.shown() == dict.fromkeys("abc", "warning")
        assert (rig.store.up, is_behind(home.database)) == (False, True)
        assert caplog.text.count("cannot write the change of a") == 1


@pytest.mark.anyio
async def test_a_write_that_kept_failing_is_stored_once_it_can_be(home, monkeypatch):
    monkeypatch.setattr("mcpwatch.store.store._RETRY_STUCK_SECONDS", 0.05)
    async with running(home, {"a": "a"}) as rig:
        query(home.database, REFUSE_A)
        await rig.reread(a=saying("Two"))
        assert not rig.store.up
        query(home.database, "DROP TRIGGER refuse")
        await eventually(lambda: rig.store.up and not is_behind(home.database))
        assert await rig.stored() == {"a": "warning"}
