"""Where a project lies, how it comes to be, and `init`."""

import json
import os
import shutil

import pytest

from statemachines import InvalidInput, Project, Unavailable
from statemachines.workspace import jobs
from tests.docs.blocks import blocks, run_shell
from tests.workspace.helpers import NOTE, Note, commit, contents, git, notes, put, write_note

SETTINGS = ".statemachines/project.json"


def workspace(path):
    return Project.open(path).workspace


def run_job(root, tmp_path, command):
    with jobs.prepare(tmp_path / "job", jobs.JobSpec(command, root, 120_000), workspace(root)) as job:
        job.start()
    return jobs.wait(tmp_path / "job")


def test_reading_where_there_is_no_project_writes_nothing(repo):
    before = contents(repo)
    assert notes(repo) == []
    assert workspace(repo).policy().name == "standalone"
    assert contents(repo) == before


def test_first_use_from_a_subfolder_leaves_only_the_settings_to_track(repo):
    put(repo, {".statemachines/evidence/intake/a.json": "{}", "src/deep/test_a.py": "", "pytest.ini": ""})
    with Project.open(repo / "src/deep") as project:
        assert project.journal.ids(NOTE) == []
        project.ensure().create(NOTE, "a", Note())
        assert project.journal.ids(NOTE) == ["a"]
        assert project.workspace.policy().name == "standalone"
        assert project.workspace.settings().checks["tests"].command[0] == "pytest"
    assert (repo / ".git/statemachines/journal.db").is_file()
    commit(repo)
    assert git(repo, "ls-files", ".statemachines").split() == [".statemachines/execution.json", SETTINGS]
    git(repo, "clean", "-xfd")
    assert notes(repo) == ["a"]


def test_without_git_the_journal_lies_in_the_folder_and_survives_git_init(tmp_path):
    write_note(put(tmp_path, {"src/a": ""}), "a")
    assert (tmp_path / ".statemachines/journal.db").is_file()
    assert notes(tmp_path / "src") == ["a"]
    assert notes(commit(tmp_path)) == ["a"]


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("within", [".", "services/api"])
def test_worktrees_share_the_journal_and_without_settings_use_the_main_ones(repo, tmp_path, within, committed):
    main, linked = repo / within, tmp_path / "linked" / within
    commit(repo, {f"{within}/src/a": ""})
    (main / ".statemachines").mkdir()
    write_note(main, "a")
    put(main, {SETTINGS: '{"requiredChecks": ["old"]}'})
    if committed:
        commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    put(main, {SETTINGS: '{"requiredChecks": ["new"]}'})
    write_note(linked / "src", "b")
    found = workspace(linked / "src")
    assert (found.root, found.main_root, found.policy().name) == (linked, main, "standalone")
    assert found.settings().required_checks == (("old",) if committed else ("new",))
    assert notes(main) == notes(linked) == ["a", "b"]


def test_first_use_in_a_linked_worktree_sets_up_the_main_one(repo, tmp_path):
    git(commit(repo), "worktree", "add", "-q", tmp_path / "linked")
    write_note(tmp_path / "linked", "a")
    assert (notes(repo), workspace(repo).policy().name) == (["a"], "standalone")


def test_projects_in_one_repository_have_journals_of_their_own(repo, cli, monkeypatch):
    write_note(repo, ".")
    for name in ("a", "a/b"):
        monkeypatch.chdir(put(repo / name, {"file": ""}))
        assert cli("init", "--here", "--json").json["root"] == str(repo / name)
        write_note(repo / name, name)
    assert [notes(repo / name) for name in (".", "a", "a/b")] == [["."], ["a"], ["a/b"]]


def test_a_submodule_is_part_of_the_project_and_a_nested_repository_is_not(repo, tmp_path):
    git(repo, "submodule", "add", "-q", commit(tmp_path / "library", {"a": ""}), "vendor")
    write_note(repo, "a")
    assert notes(repo / "vendor") == ["a"]
    assert notes(commit(put(repo / "nested", {"file": ""}))) == []


def test_another_store_is_named_by_the_settings_or_first_by_the_environment(repo, cli, monkeypatch):
    put(repo, {SETTINGS: '{"store": "..\\\\set.db"}', "src/a": ""})
    assert cli("init").exit_code == 0
    write_note(repo / "src", "a")
    assert (repo.parent / "set.db").is_file()
    monkeypatch.setenv("STATEMACHINES_STORE", str(repo.parent / "other.db"))
    with pytest.raises(Unavailable, match=r"journal-missing.*other\.db"):
        write_note(repo, "b")


def test_a_folder_whose_name_is_not_text_is_not_set_up(tmp_path, cli, monkeypatch):
    (root := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    monkeypatch.chdir(root)
    assert "not valid Unicode" in cli("init", "--json").json["reasons"][0]["message"]
    assert not any(root.iterdir())


def test_a_journal_that_lies_in_the_checkout_is_not_source(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("STATEMACHINES_STORE", "history.db")
    before = workspace(repo).snapshots.take(repo)
    with Project.open(repo) as project:
        project.ensure().create(NOTE, "a", Note())
        assert (repo / "history.db").exists()
        assert project.workspace.snapshots.take(repo) == run_job(repo, tmp_path, ["true"]).snapshot_after == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{"store": "postgresql://me:hunter2@db/x"}',
        '{"store": "postgresql://me:hun/ter2@db/x", "misspelt": 1}',
        '{"store": "postgresql://db/x?password=hunter2"}',
        '{"store": "postgresql://me:hunter2@d",}',
    ],
)
def test_a_password_in_the_settings_is_refused_and_not_shown(repo, cli, text, encoding):
    put(repo, {SETTINGS: text.encode(encoding)})
    for command in (["init"], ["journal", "log"]):
        ran = cli(*command)
        assert (ran.exit_code, "holds a password" in ran.err, "ter2" in ran.out + ran.err) == (2, True, False)


@pytest.mark.parametrize(
    "store", ["postgresql:/me:hunter2@db/x", "me:hunter2@db:5432/x", "host=db password = hunter2", ":memory:"]
)
def test_a_store_that_is_no_lasting_file_and_no_url_is_refused_and_not_shown(repo, cli, monkeypatch, store):
    monkeypatch.setenv("STATEMACHINES_STORE", store)
    for command in (["init"], ["journal", "log"]):
        ran = cli(*command)
        assert (ran.exit_code, "hunter2" in ran.out + ran.err) == (2, False)
    assert [each.name for each in repo.iterdir()] == [".git"]


@pytest.mark.parametrize("url", ["postgresql://me@db:5432/x", "postgresql://db:5432/x?user=me@corp"])
def test_a_url_without_a_password_is_a_store(repo, url):
    assert workspace(put(repo, {SETTINGS: json.dumps({"store": url})})).store == url


@pytest.mark.parametrize("text", ["", "{,", "[]", '{"misspelt": 1}', '{"checks": {"restore-db": }}'])
def test_malformed_settings_leave_the_journal_open(repo, text):
    write_note(repo, "a")
    put(repo, {SETTINGS: text, ".statemachines/execution.json": text})
    assert notes(repo) == ["a"]
    for read in (workspace(repo).policy, workspace(repo).settings):
        with pytest.raises(InvalidInput, match=r"\.statemachines/"):
            read()


@pytest.mark.parametrize("text", ['{"store": "other.db",', '{"store": 1}', '{"Store": "other.db"}', '{"stor": "x.db"}'])
def test_a_store_that_cannot_be_read_is_not_guessed(repo, text):
    write_note(repo, "a")
    with pytest.raises(InvalidInput):
        notes(put(repo, {SETTINGS: text}))


def test_a_fresh_clone_has_no_journal_until_an_operator_runs_init(repo, cli, tmp_path, monkeypatch):
    write_note(repo, "a")
    git(commit(repo), "clone", "-q", ".", clone := tmp_path / "clone")
    monkeypatch.chdir(clone)
    before = contents(clone)
    for use in (notes, lambda root: write_note(root, "b")):
        with pytest.raises(Unavailable, match=r"(?s)journal-missing.*statemachines init"):
            use(clone)
    monkeypatch.setenv("CLAUDECODE", "1")
    assert cli("init", "--json").codes == ["operator-only"]
    assert contents(clone) == before
    monkeypatch.delenv("CLAUDECODE")
    assert "new, with no history" in cli("init").out
    assert notes(clone) == []
    assert git(clone, "status", "--porcelain") == ""


def test_init_can_be_repeated_and_never_replaces_a_damaged_journal(repo, cli):
    assert cli("init", "--json").json["journalCreated"]
    write_note(repo, "a")
    before = contents(repo / ".statemachines")
    assert cli("init").out.startswith("Already set up")
    assert (notes(repo), contents(repo / ".statemachines")) == (["a"], before)
    put(repo, {".git/statemachines/journal.db": ""})
    assert cli("init", "--json").codes == ["journal-damaged"]


@pytest.mark.parametrize("lose", [lambda folder: (folder / "execution.json").unlink(), shutil.rmtree])
def test_a_project_without_its_policy_runs_compatibility_and_init_leaves_it_so(repo, cli, lose):
    write_note(repo, "a")
    lose(repo / ".statemachines")
    assert workspace(repo).policy().acceptance_required
    write_note(repo, "b")
    assert "migrate-execution --to standalone" in cli("init").out
    assert not (repo / ".statemachines/execution.json").exists()


def test_the_manuals_examples(repo):
    execution, project = blocks("docs/project.md", "json")
    output = run_shell("\n".join(blocks("docs/project.md", "sh")), repo)
    assert "Would change execution.json" in output
    assert json.loads(execution) == json.loads((repo / ".statemachines/execution.json").read_text())
    assert workspace(put(repo, {SETTINGS: project})).settings().required_checks == ("lint",)
