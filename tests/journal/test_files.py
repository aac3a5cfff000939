"""What can happen to a SQLite journal's file is `Unavailable` with a remedy, never an empty journal."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from statemachines import Journal, Unavailable
from tests.journal.machines import ACCOUNT, Account, Pay, balance, fill
from tests.journal.stores import run_sql

ROOT = Path(__file__).parents[2]


def fault(call, *arguments, **options):
    with pytest.raises(Unavailable) as raised:
        call(*arguments, **options)
    (reason,) = raised.value.reasons
    assert reason.fix
    return reason.code


def in_a_child(function, *arguments):
    """Runs one of this file's functions where it may change the process's limits, and gives what it printed."""
    code = f"import {__name__} as tests; tests.{function.__name__}(*{[str(each) for each in arguments]})"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_commits_are_logged_ahead_and_synced(path):
    with Journal.open(path) as journal, journal.store.connection("query") as connection:
        assert connection.run("PRAGMA journal_mode") + connection.run("PRAGMA synchronous") == [("wal",), (2,)]


def test_a_missing_journal_is_not_made_unless_asked(store, tmp_path):
    assert fault(Journal.open, store, create=False) == "journal-missing"
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_is_left_alone(journal, store):
    run_sql(store, "UPDATE journal_format SET format = 99" if "://" in store else "PRAGMA user_version = 99")
    assert fault(Journal.open, store) == "journal-too-new"


def test_a_lost_table_is_damage(journal, store):
    run_sql(store, "DROP TABLE journal_instances")
    assert fault(journal.find, ACCOUNT, "a") == "journal-damaged"


@pytest.mark.parametrize("length", [0, 1, 100, 4096, 8192, -4096, -1])
def test_a_truncated_journal_is_damaged_and_left_as_it_is(path, length):
    path.write_bytes(cut := path.read_bytes()[:length])
    assert fault(Journal.open, path) == "journal-damaged"
    assert path.read_bytes() == cut


def test_some_other_file_is_not_taken_over(tmp_path):
    (tmp_path / "notes").write_bytes(b"x" * 4096)
    run_sql(str(tmp_path / "app.db"), "CREATE TABLE mine (x)")
    for other in (tmp_path / "notes", tmp_path / "app.db", tmp_path):
        assert fault(Journal.open, other) == "journal-damaged"


def test_verify_finds_a_damaged_index(path):
    ((page,),) = run_sql(str(path), "SELECT rootpage FROM sqlite_master WHERE name = 'journal_keys'")
    content = path.read_bytes()
    start = (page - 1) * 4096
    path.write_bytes(content[:start] + content[start:].replace(b"first", b"fixed", 1))
    with Journal.open(path) as journal:
        assert fault(journal.verify) == "journal-damaged"


def test_a_journal_removed_while_open_takes_no_more_commits_and_its_successor_starts_clean(path):
    with Journal.open(path) as journal:
        journal.send(ACCOUNT, "b", Pay(1))
        path.unlink()
        assert fault(journal.send, ACCOUNT, "b", Pay(1)) == "journal-missing"
        with Journal.open(path) as successor:
            successor.create(ACCOUNT, "new", Account())
            assert journal.ids(ACCOUNT) == ["new"]


def test_a_journal_emptied_while_open_is_damaged(path):
    with Journal.open(path) as journal:
        os.truncate(path, 0)
        assert fault(journal.get, ACCOUNT, "a") == fault(journal.send, ACCOUNT, "b", Pay(1)) == "journal-damaged"


def fill_the_disk(path):
    import resource

    with Journal.open(path) as journal:
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, most))
        paid = []
        print(fault(lambda: [paid.append(journal.send(ACCOUNT, "b", Pay(1))) for _ in range(1000)]), len(paid))
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        journal.send(ACCOUNT, "b", Pay(1000))


def test_a_full_disk_loses_nothing_acknowledged_and_the_journal_goes_on_once_there_is_room(path):
    code, paid = in_a_child(fill_the_disk, path)
    with Journal.open(path) as journal:
        assert (code, balance(journal, "b")) == ("journal-unwritable", 20 + int(paid) + 1000)
        assert journal.verify([ACCOUNT]).problems == ()


def become_unprivileged():
    with Journal.open(":memory:") as warm:  # loads everything, which the unprivileged user may be unable to read
        fill(warm)
    if os.geteuid() == 0:
        os.setuid(65534)


def write_without_permission(folder):
    become_unprivileged()
    print(fault(lambda: Journal.open(f"{folder}/j.db").send(ACCOUNT, "b", Pay(1))))
    print(fault(Journal.open, f"{folder}/new.db"))


def test_a_read_only_folder_is_named():
    with tempfile.TemporaryDirectory() as folder:
        with Journal.open(f"{folder}/j.db") as journal:
            fill(journal)
        os.chmod(folder, 0o555)
        assert in_a_child(write_without_permission, folder) == ["journal-unwritable"] * 2


def write_before_and_after_access_is_granted():
    def pay():
        with Journal.open(path) as journal:
            return journal.send(ACCOUNT, "b", Pay(1)).data.balance

    become_unprivileged()
    with tempfile.TemporaryDirectory() as folder:
        with Journal.open(path := f"{folder}/j.db") as journal:
            fill(journal)
        os.chmod(path, 0o444)
        print(fault(pay))
        os.chmod(path, 0o644)
        print(pay())


def test_a_read_only_journal_is_named_and_goes_on_once_it_is_writable():
    assert in_a_child(write_before_and_after_access_is_granted) == ["journal-unwritable", "21"]


def use_after_a_fork(path):
    with Journal.open(path) as journal:
        if os.fork() == 0:
            with pytest.raises(RuntimeError, match="open it again"):
                journal.head()
            print("refused", flush=True)
            os._exit(0)
        os.wait()


def test_a_connection_is_never_shared_across_a_fork(path):
    assert in_a_child(use_after_a_fork, path) == ["refused"]


def use_without_optional_modules(path):
    sys.modules.update(fcntl=None, psycopg=None)
    with Journal.open(path) as journal:
        print(journal.send(ACCOUNT, "b", Pay(1)).data.balance, fault(Journal.open, "postgresql:///never-reached"))


def test_sqlite_needs_no_posix_module_and_a_url_names_the_missing_extra(path):
    assert in_a_child(use_without_optional_modules, path) == ["21", "extra-missing"]


@pytest.mark.parametrize("change", ["data = '{'", "version = 'x'", "hash = 'x'", "seq = x'41'"])
def test_an_instance_that_cannot_be_read_is_damage(path, change):
    run_sql(str(path), f"UPDATE journal_instances SET {change}")
    with Journal.open(path) as journal:
        assert fault(journal.send, ACCOUNT, "b", Pay(1)) == "journal-damaged"
        assert journal.verify([ACCOUNT]).problems


@pytest.mark.parametrize("column", ["id", "state", "key", "at"])
def test_an_event_that_cannot_be_read_is_damage(path, column):
    run_sql(str(path), f"UPDATE journal_events SET {column} = x'ff' WHERE seq = 1")
    with Journal.open(path) as journal:
        assert fault(journal.entries) == "journal-damaged"
