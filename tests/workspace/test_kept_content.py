import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from statemachines import InvalidInput, Unavailable
from statemachines.workspace import evidence
from statemachines.workspace.snapshot import Snapshots
from statemachines.workspace.source.store import MAX_KEPT_BYTES
from tests.workspace.helpers import commit, contents, git, next_second, put

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n"
TAKE = "import sys; from statemachines.workspace.snapshot import *; print(Snapshots(Path(sys.argv[1])).take(Path()))"


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def project(tmp_path):
    return commit(tmp_path / "project", {"app.py": "one\n", "lib/util.py": "two\n"})


@pytest.fixture
def kept(snapshots, tmp_path):
    """The files of a snapshot whose content can still be read."""

    def read(snapshot):
        (tmp_path / "empty").mkdir(exist_ok=True)
        nothing = snapshots.take(tmp_path / "empty")
        edits = snapshots.edits(nothing, snapshot, snapshots.changed(nothing, snapshot))
        return {edit.path: edit.new for edit in edits if not edit.new.startswith(b"\0sha256:")}

    return read


def test_a_start_is_rebuilt_after_git_has_forgotten_it(project, snapshots, tmp_path):
    git(project, "submodule", "add", "-q", commit(tmp_path / "library", {"a": "1"}), "sub")
    git(project, "config", "filter.upper.clean", "tr a-z A-Z")
    git(project, "config", "core.autocrlf", "true")
    commit(project, {".gitattributes": "*.py filter=upper\n", "app.py": "lower\r\n"})
    put(project, {"sub/a": "2", "run": "go", os.fsdecode(b"\xff"): b"\0\1", "empty": ""})
    (project / "run").chmod(0o755)
    (project / "link").symlink_to("nowhere")
    start = snapshots.take(project)
    for command in ("reset -q --hard HEAD~", "clean -qffd", "reflog expire --expire=now --all", "gc -q --prune=now"):
        git(project, *command.split())
    snapshots.restore(start, tmp_path / "copy", project)
    assert (tmp_path / "copy/app.py").read_bytes() == b"lower\r\n"
    assert snapshots.take(tmp_path / "copy") == start


def test_content_is_private_and_leaves_by_no_push(project, tmp_path):
    state, before = project / ".git/statemachines", contents(project / ".git")
    Snapshots(state).take(put(project, {"draft": "mine"}))
    assert {path: old for path, old in contents(project / ".git").items() if state not in path.parents} == before
    assert [path.stat().st_mode & 0o077 for path in (state / "content", state / "content/content.db")] == [0, 0]


def test_a_later_git_init_does_not_stage_content(tmp_path):
    root = put(tmp_path / "plain", {"a": "1"})
    Snapshots(root / ".statemachines").take(root)
    assert "content" not in git(commit(root), "ls-files")


def test_a_file_past_the_limit_keeps_only_its_hash(project, snapshots, kept):
    before = snapshots.take(project)
    after = snapshots.take(put(project, {"fits": "a" * MAX_KEPT_BYTES, "over": "a" * (MAX_KEPT_BYTES + 1)}))
    assert set(kept(after)) == {"app.py", "lib/util.py", "fits"}
    [patch] = snapshots.patches(before, after, ["over"])
    assert patch.text == "over was added; its content is not kept, because it is larger than 8 MiB\n"


@pytest.mark.parametrize("where", ["", "sub/", "without git"])
def test_an_untracked_credential_is_kept_only_once_it_is_named(project, snapshots, kept, tmp_path, where):
    git(project, "submodule", "add", "-q", commit(tmp_path / "library", {"a": "1"}), "sub")
    root, where = (put(tmp_path / "plain", {"a": "1"}), "") if where == "without git" else (project, where)
    before = snapshots.take(root)
    names = [".env", "deep/.env.local", ".npmrc", ".netrc", "id_rsa", "tls.key", ".aws/config"]
    secrets = {where + name: f"hunter2 {name}" for name in names} | {where + "deploy": KEY}
    put(root, secrets | {"environment.py": "plain", "test_key.py": f"KEY = '''{KEY[:-8]}'''"})
    next_second()
    after = snapshots.take(root, named=[where or ".", "deep"])
    assert set(snapshots.changed(before, after)) - set(kept(after)) == set(secrets)
    text = "".join(patch.text for patch in snapshots.patches(before, after))
    assert "hunter2" not in text
    assert text.count("looks like a credential") == len(secrets)
    assert snapshots.take(root, named=[where + ".env", where + "deploy"]) == after
    assert set(secrets) & set(kept(after)) == {where + ".env", where + "deploy"}


def test_a_tracked_credential_is_source_and_does_not_reveal_its_untracked_twin(project, snapshots, kept):
    commit(project, {".env.example": "A=1\n", "fixture.pem": KEY})
    assert set(kept(snapshots.take(put(project, {".env": "A=1\n"})))) >= {".env.example", "fixture.pem"}
    assert ".env" not in kept(snapshots.take(project))
    assert ".env" in kept(snapshots.take(commit(project)))


def test_edits_tell_a_missing_side_from_an_empty_one_and_from_one_that_is_not_kept(project, snapshots):
    before = snapshots.take(put(project, {".env": "1"}))
    (project / "app.py").unlink()
    after = snapshots.take(put(project, {".env": "2", "new": "", "unasked": ""}))
    secret, *others = snapshots.edits(before, after, [".env", "app.py", "new", "lib/util.py"])
    assert others == [("app.py", b"one\n", None), ("new", None, b"")]
    assert len({secret.old, secret.new, b"1", b"2", None}) == 5


@pytest.mark.parametrize("damage", ["row", "header", "truncated", "deleted"])
def test_damaged_content_is_never_given_out_and_is_kept_again(project, snapshots, kept, tmp_path, damage):
    next_second()
    snapshot, file = snapshots.take(project), tmp_path / "state/content/content.db"
    whole = kept(snapshot)
    if damage == "row":
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE files SET content = (SELECT content FROM files LIMIT 1)")
    elif damage == "deleted":
        shutil.rmtree(file.parent)
    else:
        file.write_bytes(b"!" * 200 + file.read_bytes()[200:] if damage == "header" else file.read_bytes()[:5000])
    assert kept(snapshot).items() < whole.items()
    assert snapshots.take(project) == snapshot
    assert kept(snapshot) == whole


def test_a_full_disk_loses_content_only_until_there_is_room(project, snapshots, kept, tmp_path):
    put(project, {"big": noise(300_000)})
    next_second()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); "
    command = [sys.executable, "-c", limit + TAKE, tmp_path / "state"]
    snapshot = subprocess.check_output(command, cwd=project, text=True).strip()
    assert "big" not in kept(snapshot)
    assert snapshots.take(project) == snapshot
    assert kept(snapshot)["big"] == noise(300_000)


def test_a_taker_that_is_killed_while_it_stores_leaves_the_store_usable(project, snapshots, kept, tmp_path):
    files = {f"file{n}": noise(2**20, n) for n in range(8)}
    limit = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
    limit += (
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (6 << 20,) * 2); "
    )
    assert (
        subprocess.run([sys.executable, "-c", limit + TAKE, tmp_path / "state"], cwd=put(project, files)).returncode < 0
    )
    assert kept(snapshots.take(project)).items() >= files.items()


def test_a_file_that_is_written_during_a_snapshot_is_read_again(project, snapshots, kept, monkeypatch):
    real, opened = evidence.open_regular, []

    def write_before_the_second_read(path):
        opened.append(path)
        if path.endswith(b"app.py") and opened.count(path) == 2:
            put(project, {"app.py": "later\n"})
        return real(path)

    monkeypatch.setattr(evidence, "open_regular", write_before_the_second_read)
    assert kept(snapshots.take(project))["app.py"] == b"later\n"


def test_prune_keeps_open_work_whole_and_of_ended_work_only_the_change(project, snapshots, kept, tmp_path):
    def size():
        return sum(map(len, contents(tmp_path / "state/content").values()))

    before = snapshots.take(put(project, {"untouched": noise(100_000)}))
    draft = snapshots.take(put(project, {"app.py": noise(100_000, 1)}))
    after = snapshots.take(put(project, {"app.py": "done\n"}))
    ongoing = snapshots.take(put(tmp_path / "other", {"open": "work"}))
    patches, full = list(snapshots.patches(before, after)), size()
    assert snapshots.prune([ongoing, "lost"], [(before, after)]) == full - size() > 190_000
    assert list(snapshots.patches(before, after)) == patches
    assert (kept(ongoing), kept(draft)) == ({"open": b"work"}, {})
    assert snapshots.changed(before, draft) == ("app.py",)
    assert snapshots.prune([ongoing], [(before, after)]) == 0


def test_a_warm_cache_keeps_content_again_after_a_prune(project, snapshots, kept):
    assert snapshots.prune([], []) == 0
    next_second()
    whole = kept(snapshot := snapshots.take(project))
    snapshots.prune([], [])
    assert kept(snapshot) == {}
    assert kept(snapshots.take(project)) == whole


def test_prune_spares_what_a_running_program_took_but_not_what_an_ended_one_did(project, snapshots, kept, tmp_path):
    other = put(tmp_path / "other", {"a": "1"})
    ended = subprocess.check_output([sys.executable, "-c", TAKE, tmp_path / "state"], cwd=other, text=True).strip()
    command = [sys.executable, "-uc", TAKE + "; sys.stdin.read()", tmp_path / "state"]
    with subprocess.Popen(command, cwd=project, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
        starting = starter.stdout.readline().strip()
        snapshots.prune([], [])
    assert (len(kept(starting)), kept(ended)) == (2, {})


def test_takers_beside_a_prune_lose_nothing(snapshots, kept, tmp_path):
    def work(number):
        for turn in range(8):
            files = {"shared": b"%d" % (turn % 3), "own": b"%d %d" % (number, turn)}
            assert kept(snapshots.take(put(tmp_path / f"tree{number}", files))) == files

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work, number) for number in range(3)]
        while not all(worker.done() for worker in workers):
            snapshots.prune([], [])
            wait(workers, timeout=0.02)
        assert [worker.exception() for worker in workers] == [None] * 3


def test_a_scratch_copy_gets_what_tests_need_and_no_build_output(project, snapshots, tmp_path):
    rules = "node_modules/\ntarget/\n.venv/\n*.so\n_version.py\n*.bin\n.env\n*.log\n"
    snapshot = snapshots.take(
        put(commit(project, {".gitignore": rules, "packages/ui/index.js": "old"}), {"id_rsa": KEY})
    )
    copied = {"lib/_version.py": b"1", "lib/fast.so": noise(2**20 + 1)}
    linked = dict.fromkeys(["node_modules/a/index.js", "node_modules/@b/c/x", ".venv/pyvenv.cfg", ".env"], b"1")
    left = dict.fromkeys(["target/a", "lib/__pycache__/a", "node_modules/.cache/a", "a.log", "later.py"], b"1")
    put(project, copied | linked | left | {"big.bin": noise(2**20 + 1), ".venv/bin/python": ""})
    (project / "node_modules/@b/ui").symlink_to("../../packages/ui")
    snapshots.restore(snapshot, copy := tmp_path / "copy", put(project, {"packages/ui/index.js": "new"}))
    assert all((copy / name).resolve() == copy / name for name in copied)
    assert all((copy / name).resolve() == project / name for name in linked)
    assert not any((copy / name).exists() for name in [*left, "big.bin"])
    assert (copy / "node_modules/@b/ui/index.js").read_text() == "old"
    assert (copy / "id_rsa").read_text() == KEY


def test_a_scratch_copy_is_refused_when_content_is_gone_or_the_folder_is_in_use(project, snapshots, tmp_path):
    snapshot = snapshots.take(project)
    snapshots.prune([], [])
    snapshots.restore(snapshot, tmp_path / "copy", project)
    assert snapshots.prune([], []) == 0
    with pytest.raises(InvalidInput, match="empty folder"):
        snapshots.restore(snapshot, tmp_path / "copy", project)
    with pytest.raises(Unavailable, match=r"content-gone: app\.py has changed"):
        snapshots.restore(snapshot, tmp_path / "second", put(project, {"app.py": "other\n"}))
    with pytest.raises(Unavailable, match="snapshot-gone"):
        snapshots.restore("0" * 64, tmp_path / "third", project)
