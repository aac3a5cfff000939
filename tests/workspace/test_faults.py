"""Kills, races and disks that refuse, while evidence and settings are written."""

import errno
import itertools
import multiprocessing
import os
import random
import signal
import time

import pytest

from statemachines import Project, Unavailable
from statemachines.workspace import evidence
from statemachines.workspace.settings import SettingsFiles
from tests.workspace.helpers import failing_call, git, notes, put, write_note

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
OLD, NEW = ("compatibility", "mine"), ("standalone", "claude-standalone")


def killed_at(call, action):
    """Whether `action`, in a process of its own, got as far as its `call`th change to the disk."""

    def run():
        with failing_call(call, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            action()

    (process := FORK.Process(target=run)).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def old_project(root):
    put(root, {".statemachines/project.json": '{"modelProfile": {"name": "mine"}}'})
    with Project.open(root) as project:
        project.setup.init()
    return root


def migrate(root):
    with Project.open(root) as project:
        return project.setup.migrate(NEW[0], model_profile=NEW[1]).backup


def in_force(root):
    workspace = Project.open(root).workspace
    return workspace.policy().name, workspace.settings().model_profile.name


def test_evidence_is_whole_after_a_kill_at_a_random_time(tmp_path):
    path, versions, chance = tmp_path / "file", [b"a" * 300_000, b"b" * 200_000], random.Random(7)
    evidence.write(path, versions[0])

    def rewrite():
        for content in itertools.cycle(versions):
            evidence.write(path, content)

    for _ in range(20):
        (process := FORK.Process(target=rewrite)).start()
        time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.join()
        assert path.read_bytes() in versions


@pytest.mark.parametrize("with_git", [True, False])
def test_first_use_killed_at_any_step_is_finished_by_the_next(tmp_path, with_git):
    for call in itertools.count(1):
        root = put(tmp_path / str(call), {"go.mod": ""})
        if with_git:
            git(root, "init", "-q")
        killed = killed_at(call, lambda root=root: write_note(root, "a"))
        assert notes(root) == ([] if killed else ["a"])
        assert in_force(root) == NEW
        write_note(root, "b")
        assert in_force(root) == NEW
        assert "tests" in Project.open(root).workspace.settings().checks
        if not killed:
            break
    assert call > 10


def test_first_use_by_many_processes_at_once(repo):
    barrier = FORK.Barrier(16)

    def use(number):
        barrier.wait()
        assert in_force(repo) == NEW
        notes(repo)
        write_note(repo, str(number))
        assert in_force(repo) == NEW

    processes = [FORK.Process(target=use, args=[number]) for number in range(16)]
    for step in (FORK.Process.start, FORK.Process.join):
        for process in processes:
            step(process)
    assert [process.exitcode for process in processes] == [0] * 16
    assert len(notes(repo)) == 16


@pytest.mark.parametrize("rolling_back", [False, True])
def test_a_migration_killed_at_any_step_is_whole_or_not_made(tmp_path, rolling_back):
    seen = set()
    for call in itertools.count(1):
        root = old_project(tmp_path / str(call))
        setup, id = Project.open(root).setup, migrate(root) if rolling_back else None
        killed = killed_at(call, lambda s=setup, id=id, root=root: s.rollback(id) if id else migrate(root))
        seen.add(left := in_force(root))
        with Project.open(root) as project:
            project.setup.init()
            assert in_force(root) == left
            assert (root / ".statemachines/execution.json").exists() == (left == NEW)
            if left == NEW:
                project.setup.rollback(next((root / ".statemachines/backups/execution").iterdir()).name)
        assert in_force(root) == OLD
        if not killed:
            break
    assert seen == {OLD, NEW}


def test_a_migration_does_not_overwrite_an_edit_made_meanwhile(tmp_path):
    files = SettingsFiles(put(tmp_path, {"project.json": "1", "execution.json": "1"}))
    before = files.contents()
    put(tmp_path, {"project.json": "edited"})
    with pytest.raises(Unavailable, match="settings-busy"):
        files.replace(before, {"project.json": b"2", "execution.json": b"2"})
    assert files.contents() == {"project.json": b"edited", "execution.json": b"1"}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_refuses_any_step_is_exit_3_and_says_if_the_change_stands(tmp_path, cli, monkeypatch, code):
    def refuse():
        raise OSError(code, os.strerror(code))

    for call in itertools.count(1):
        monkeypatch.chdir(root := old_project(tmp_path / str(call)))
        with failing_call(call, refuse) as calls:
            ran = cli("migrate-execution", "--to", NEW[0], "--model-profile", NEW[1], "--json")
        if len(calls) < call:
            break
        if ran.exit_code:  # making a folder that is already there may fail unnoticed
            assert (ran.exit_code, os.strerror(code) in ran.out) == (3, True)
            assert in_force(root) == (NEW if ran.codes == ["settings-pending"] else OLD)
    assert call > 10


def test_init_where_the_folder_cannot_be_made_is_exit_3(repo, cli):
    put(repo, {".statemachines": "a file"})
    assert cli("init").exit_code == 3
