"""A SQLite connection keeps its log whatever its process does, and commits nothing once that log is taken away."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from statemachines import Journal, Unavailable
from tests.journal import mix
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Pay, balance, fill
from tests.journal.stores import run_sql

ROUNDS = int(os.environ.get("STATEMACHINES_TEST_ROUNDS", "25"))


def elsewhere(path, statement="SELECT * FROM journal_instances"):
    """A program that knows nothing of ours opens the file, and closes it."""
    code = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], timeout=0); print(db.execute(sys.argv[2]).fetchall())"
    )
    return subprocess.run(
        [sys.executable, "-c", code, path, statement], check=True, capture_output=True, text=True
    ).stdout


def stored_events(path):
    return elsewhere(path, "SELECT count(*) FROM journal_events").strip("[(,)]\n")


def pay(store, times=1):
    with Journal.open(store) as journal:
        for _ in range(times):
            journal.send(ACCOUNT, "b", Pay(1))


def is_cut_off_in_a_child(path):
    def try_to_pay():
        with pytest.raises(Unavailable, match="journal-cut-off"):
            pay(path)

    return mix.exit_code(mix.forked(try_to_pay)) == 0


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_forks_copies_strangers_and_kills_lose_nothing_acknowledged(tmp_path, seed):
    acknowledged, stored = mix.play(tmp_path, seed)
    assert set() < acknowledged <= stored


def test_a_process_that_reads_its_journals_files_loses_no_commit(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        mix.read_every_file(path.parent)
        elsewhere(path)
        journal.send(ACCOUNT, "b", Pay(1))
        assert stored_events(path) == "9"


def test_nor_if_it_reads_them_in_a_transaction_while_another_program_checkpoints(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        with journal.transaction() as tx:
            tx.send(SAVINGS, "s", Pay(1))
            mix.read_every_file(path.parent)
            elsewhere(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        assert stored_events(path) == "9"
        assert journal.verify([ACCOUNT]).problems == ()


def test_a_view_keeps_its_moment_although_the_files_were_read(path):
    with Journal.open(path) as journal, journal.transaction() as tx:
        for number in range(500):  # so that a and b stand on different pages
            tx.create(ACCOUNT, f"a{number}", Account())
    with Journal.open(path) as journal, journal.reading() as view:
        view.get(ACCOUNT, "a")
        mix.read_every_file(path.parent)
        subprocess.run([sys.executable, "-c", f"import {__name__} as t; t.pay({str(path)!r})"], check=True)
        elsewhere(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        assert balance(view, "b") == 20


def test_a_child_goes_on_after_its_parent_has_closed(path):
    opened, closed = os.pipe(), os.pipe()

    def work():
        with Journal.open(path) as own:
            os.write(opened[1], b".")
            os.read(closed[0], 1)
            own.send(ACCOUNT, "b", Pay(1))
            os.kill(os.getpid(), signal.SIGKILL)

    with Journal.open(path):
        child = mix.forked(work)
        os.read(opened[0], 1)
    os.write(closed[1], b".")
    assert (mix.exit_code(child), stored_events(path)) == (-signal.SIGKILL, "8")
    for end in (*opened, *closed):
        os.close(end)


def test_a_child_forked_in_a_transaction_cannot_end_it_but_can_write_after_it(journal, store):
    fill(journal)
    block = journal.transaction()
    block.__enter__().send(ACCOUNT, "b", Pay(100))

    def end_it():
        with pytest.raises(Unavailable):
            block.__exit__(None, None, None)
        journal.close()

    assert mix.exit_code(mix.forked(end_it)) == 0
    writer = mix.forked(lambda: pay(store))
    block.__exit__(None, None, None)
    assert (mix.exit_code(writer), balance(journal, "b")) == (0, 121)


def test_a_fork_leaves_a_child_nothing_to_roll_back_and_the_transaction_goes_on(path):
    with Journal.open(path) as journal:
        with journal.transaction() as tx:
            tx.send(ACCOUNT, "b", Pay(1))
            assert mix.exit_code(mix.forked(lambda: None)) == 0
            assert elsewhere(path, "BEGIN IMMEDIATE") == "[]\n"
            with pytest.raises(Unavailable, match="journal-busy"), Journal.open(path, timeout=0.01) as other:
                other.send(ACCOUNT, "b", Pay(100))
            tx.send(ACCOUNT, "b", Pay(1))
        assert (balance(journal, "b"), stored_events(path)) == (22, "9")


def test_children_forked_beside_busy_threads_can_write(path):
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            journal.send(SAVINGS, "s", Pay(1))
            journal.verify()

    with Journal.open(path) as journal:
        (thread := threading.Thread(target=keep_busy)).start()
        exit_codes = [mix.exit_code(mix.forked(lambda: pay(path))) for _ in range(20)]
        stop.set()
        thread.join()
        assert (exit_codes, balance(journal, "b")) == ([0] * 20, 40)


def test_a_child_leaves_its_parents_temporary_journal_alone():
    with Journal.open(":memory:") as journal:
        assert mix.exit_code(mix.forked(journal.close)) == 0
        assert journal.create(ACCOUNT, "a", Account()).data == Account()


@pytest.mark.parametrize("removed", [["-wal"], ["-shm"], ["-wal", "-shm"]], ids="".join)
@pytest.mark.parametrize("replaced", [False, True])
def test_a_removed_log_is_an_error_before_the_commit_and_what_it_held_is_saved(path, removed, replaced):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        for suffix in removed:
            os.unlink(f"{path}{suffix}")
            if replaced:
                Path(f"{path}{suffix}").touch()
        with pytest.raises(Unavailable, match="journal-cut-off"):
            journal.send(ACCOUNT, "b", Pay(100))
        assert journal.send(ACCOUNT, "b", Pay(1)).data == Account(22)
        assert stored_events(path) == "9"


def test_nobody_starts_a_second_history_while_a_removed_log_is_still_held(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{path}{suffix}")
        assert is_cut_off_in_a_child(path)
    pay(path)
    assert stored_events(path) == "9"


@pytest.mark.parametrize("removed", [["-shm"], ["-shm", "-wal"]])
def test_nor_while_a_viewer_has_the_removed_index(path, removed):
    idle = "import sqlite3, sys; (db := sqlite3.connect(sys.argv[1])).execute('PRAGMA user_version'); input('.')"
    with subprocess.Popen([sys.executable, "-c", idle, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as viewer:
        viewer.stdout.read(1)
        with Journal.open(path, timeout=0.2) as journal:
            journal.send(ACCOUNT, "b", Pay(1))
            for suffix in removed:
                os.unlink(f"{path}{suffix}")
            for _ in range(2):
                with pytest.raises(Unavailable, match="journal-cut-off"):
                    journal.send(ACCOUNT, "b", Pay(100))
        viewer.communicate(b"\n")
    pay(path)
    assert stored_events(path) == "9"


def test_nor_under_a_second_name(path):
    os.link(path, twin := path.with_name("twin.db"))
    with Journal.open(path):
        assert is_cut_off_in_a_child(twin)
    assert stored_events(path) == "7"


def test_a_log_that_was_emptied_takes_no_commit(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        os.truncate(f"{path}-wal", 0)
        with pytest.raises(Unavailable, match="journal-damaged"):
            journal.send(ACCOUNT, "b", Pay(1))


def test_a_journal_that_is_moved_while_open_takes_its_commits_along(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        moved = path.rename(path.with_name("moved.db"))
    assert stored_events(moved) == "8"


def test_closing_a_journal_leaves_the_processs_other_connections_their_log(path):
    with closing(sqlite3.connect(path)) as own:
        own.execute("SELECT * FROM journal_events").fetchall()
        pay(path)
        elsewhere(path)
        pay(path)
        assert own.execute("SELECT count(*) FROM journal_events").fetchall() == [(9,)]


def test_the_log_stays_short_and_closing_leaves_neither_it_nor_a_descriptor(path):
    with Journal.open(path) as journal:
        for _ in range(1500):
            journal.send(ACCOUNT, "b", Pay(1))
        assert os.path.getsize(f"{path}-wal") < 5_000_000
    assert not os.path.exists(f"{path}-wal")
    assert [file for file in psutil.Process().open_files() if file.path.startswith(str(path))] == []


def test_a_copy_without_a_log_gets_one(path):
    run_sql(str(path), f"VACUUM INTO '{(copy := path.with_name('copy.db'))}'")
    pay(copy)
    assert elsewhere(copy, "PRAGMA journal_mode") == "[('wal',)]\n"
