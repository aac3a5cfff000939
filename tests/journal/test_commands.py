"""`statemachines journal ...`"""

import io
import subprocess
from pathlib import Path

import pytest

from statemachines import Project
from tests.journal.machines import ACCOUNT, Account, fill
from tests.journal.stores import run_sql


@pytest.fixture
def path(repo):
    """Of the journal in a project that has some history."""
    with Project.open() as project:
        fill(project.ensure())
        return project.workspace.store


def seqs(ran):
    return [entry["seq"] for entry in ran.json["entries"]]


def test_reading_where_there_is_no_project_makes_none(cli, repo):
    assert cli("journal", "log").out == "No events yet.\n"
    assert cli("journal", "verify", "--json").json["events"] == 0
    assert cli("journal", "export", "--out", "backup", "--json").codes == ["journal-missing"]
    assert [each.name for each in repo.iterdir()] == [".git"]


def test_the_log_is_a_table_of_the_latest_events(cli, path):
    notice, heading, *rows = cli("journal", "log", "--last", 3).out.splitlines()
    assert notice == "The last 3 events; --last N shows more."
    assert heading.split() == ["SEQ", "TIME", "(UTC)", "MACHINE", "ID", "EVENT", "STATE"]
    assert rows[0].split()[3:] == ["account", "a", "Close", "CLOSED", 'by="Zoë"']
    assert [row.split()[0] for row in rows] == ["5", "6", "7"]


def test_the_log_is_filtered_by_machine_and_id(cli, path):
    assert seqs(cli("journal", "log", "--json")) == [1, 2, 3, 4, 5, 6, 7]
    assert seqs(cli("journal", "log", "--machine", "savings", "--json")) == [6, 7]
    assert seqs(cli("journal", "log", "--id", "a", "--last", 2, "--json")) == [4, 5]
    assert seqs(cli("journal", "log", "--machine", "task", "--json")) == []
    assert cli("journal", "log", "--machine", "savings", "--id", "a", "--json").codes == ["not-found"]
    assert cli("journal", "log", "--machine", "acount").exit_code == 2


def test_an_id_cannot_forge_a_line_of_the_log_or_steer_the_terminal(cli, path):
    with Project.open() as project:
        project.journal.create(ACCOUNT, "x\n9 forged\x1b[2J", Account())
    assert "x\\n9 forged\\x1b[2J" in cli("journal", "log").out.splitlines()[-1]


def test_verify_passes_and_then_names_an_altered_event(cli, path):
    ran = cli("journal", "verify", "--machine", "tests.journal.machines:ACCOUNT")
    assert ran.out == "The journal is intact: 7 events of 3 instances, 2 replayed.\n"
    run_sql(path, "UPDATE journal_events SET body = '{}' WHERE seq = 4")
    ran = cli("journal", "verify", "--json")
    assert (ran.exit_code, ran.codes) == (1, ["event-altered"])
    assert "event 4 (Pay) of account a" in cli("journal", "verify").out
    run_sql(path, "UPDATE journal_events SET body = '{' WHERE seq = 4")
    assert cli("journal", "log", "--json").codes == ["journal-damaged"]


@pytest.mark.parametrize("command", [["log"], ["verify"], ["export", "--out", "backup"]])
def test_a_lost_or_emptied_journal_is_exit_3(cli, path, command):
    Path(path).write_bytes(b"")
    ran = cli("journal", *command, "--json")
    assert (ran.exit_code, ran.codes) == (3, ["journal-damaged"])
    Path(path).unlink()
    ran = cli("journal", *command, "--json")
    assert (ran.exit_code, ran.codes) == (3, ["journal-missing"])


def test_a_fresh_clone_takes_an_export_on_either_store(cli, path, tmp_path, store, monkeypatch):
    log = cli("journal", "log", "--json").json
    assert cli("journal", "export", "--out", tmp_path / "new folder/é.jsonl", "--json").json["events"] == 7
    for git in (["add", "."], ["commit", "-qm", "Settings"], ["clone", "-q", ".", tmp_path / "clone"]):
        subprocess.run(["git", *git], check=True)
    monkeypatch.chdir(tmp_path / "clone")
    if "://" in store:
        monkeypatch.setenv("STATEMACHINES_STORE", store)
    assert cli("journal", "import", "--file", ".statemachines/project.json").exit_code == 2
    assert cli("journal", "log").exit_code == 3
    assert cli("journal", "import", "--file", "../new folder/é.jsonl").out == "Imported 7 events of 3 instances.\n"
    assert cli("journal", "log", "--json").json == log
    assert cli("journal", "import", "--file", "../new folder/é.jsonl", "--json").codes == ["journal-not-empty"]


def test_an_export_can_be_piped_into_a_folder_that_is_no_project_yet(cli, path, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(cli("journal", "export", "--out", "-").out.encode())))
    assert cli("journal", "export", "--out", "-", "--json").exit_code == 2
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert cli("journal", "import", "--file", "-").exit_code == 0
    assert len(seqs(cli("journal", "log", "--json"))) == 7
    assert Path(".statemachines/execution.json").exists()


def test_an_export_replaces_only_an_earlier_export(cli, path):
    assert [cli("journal", "export", "--out", "backup").exit_code for _ in range(2)] == [0, 0]
    own = [f"{path}{suffix}" for suffix in ("", "-wal", "-lock", "-queue")]
    for other in (*own, ".statemachines/project.json", ".statemachines"):
        assert cli("journal", "export", "--out", other).exit_code == 2
    assert cli("journal", "verify").exit_code == 0


def test_a_failed_export_keeps_the_earlier_one(cli, path, repo):
    cli("journal", "export", "--out", "backup")
    earlier = Path("backup").read_bytes()
    run_sql(path, "DROP TABLE journal_register")
    assert cli("journal", "export", "--out", "backup").exit_code == 3
    assert [each.read_bytes() for each in repo.glob("backup*")] == [earlier]


def test_a_backup_outlives_the_damage_or_loss_of_its_journal(cli, path, repo):
    cli("journal", "export", "--out", "backup")
    with Project.open() as project:
        project.journal.create(ACCOUNT, "later", Account())
    assert cli("journal", "export", "--out", "backup", "--json").json["events"] == 8
    good = Path("backup").read_bytes()
    run_sql(path, "DELETE FROM journal_events WHERE seq = 4")
    assert cli("journal", "export", "--out", "backup", "--json").codes == ["journal-damaged"]
    assert cli("journal", "export", "--out", "salvage").exit_code == 0
    Path(path).unlink()
    cli("init")
    assert "another journal" in cli("journal", "export", "--out", "backup").err
    assert [each.read_bytes() for each in repo.glob("backup*")] == [good]


def test_import_is_for_operators(cli, path, monkeypatch):
    cli("journal", "export", "--out", "backup")
    Path(path).unlink()
    monkeypatch.setenv("CLAUDECODE", "1")
    assert cli("journal", "import", "--file", "backup", "--json").codes == ["operator-only"]
    assert not Path(path).exists()


@pytest.mark.parametrize("since", [0, 1, 2])
def test_a_backup_outlives_a_return_to_an_older_one(cli, path, since):
    def create(*ids):
        with Project.open() as project:
            for id in ids:
                project.journal.create(ACCOUNT, id, Account())

    cli("journal", "export", "--out", "monday")
    create("lost")
    cli("journal", "export", "--out", "nightly")
    nightly = Path("nightly").read_bytes()
    Path(path).unlink()
    cli("journal", "import", "--file", "monday")
    create(*"xy"[:since])
    ran = cli("journal", "export", "--out", "nightly")
    assert (ran.exit_code, Path("nightly").read_bytes()) == (2, nightly)
    assert "holds events that this journal lacks, from event 8 on" in ran.err
    assert cli("journal", "export", "--out", "monday").exit_code == 0


def test_a_backup_that_was_cut_short_is_replaced_but_not_one_in_a_newer_format(cli, path):
    cli("journal", "export", "--out", "backup")
    whole = Path("backup").read_bytes()
    Path("backup").write_bytes(whole[:700])
    assert (cli("journal", "export", "--out", "backup").exit_code, Path("backup").read_bytes()) == (0, whole)
    Path("backup").write_bytes(whole.replace(b'"format":3', b'"format":4'))
    assert cli("journal", "export", "--out", "backup", "--json").codes == ["journal-too-new"]
