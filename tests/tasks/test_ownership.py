import pytest

from tests.tasks.team import BAD, GOOD, python


def test_two_writers_at_most_across_all_tasks(team):
    for id in "abc":
        team.init(id)
    first = team.reserve("a", paths=["a"])
    team.reserve("b", paths=["b"])
    with team.refused("too-many-workers"):
        team.reserve("c", paths=["c"])
    team.run(first)
    team.reserve("c", paths=["c"])


@pytest.mark.parametrize("path", ["src", "src/", "src/app.py", ".", "docs/../src/new.py", "link/app.py", "src\\app.py"])
def test_writers_share_no_path_however_it_is_spelt(team, path):
    (team.root / "link").symlink_to("src")
    team.init("a")
    team.init("b")
    team.reserve("a")
    with team.refused("path-overlap", saying="held by"):
        team.reserve("b", paths=[path])
    team.reserve("b", paths=["src2"])


@pytest.mark.parametrize("paths", [[], ["../other"], ["/etc"], ["out/x"], [".git/hooks"], [".statemachines"]])
def test_a_write_path_is_source_inside_the_checkout(team, paths):
    (team.root / "out").symlink_to(team.root.parent)
    team.init()
    with team.refused("bad-write-path"):
        team.reserve(paths=paths)
    team.reserve(paths=[".github", str(team.root / "src")])


def test_a_reader_has_no_write_path(team):
    team.init()
    with team.refused("bad-write-path"):
        team.reserve(kind="analysis", writePaths=["src"])


def test_readers_and_writers_never_overlap_whichever_came_first(team):
    team.init("a")
    team.init("b")
    writer = team.reserve("a")
    with team.refused("reader-writer-overlap", saying=writer):
        team.reserve("b", "analysis")
    team.run(writer)
    readers = [team.reserve("b", "analysis"), team.reserve("a", "analysis")]
    for reader in readers:
        with team.refused("reader-writer-overlap", saying=reader):
            team.reserve("a")
        team.run(reader)
    team.reserve("a")


def test_a_refusal_says_whether_waiting_can_clear_it(team):
    team.init()
    team.reserve()
    for paths, retryable in ((["src"], True), ([".git"], False)):
        with pytest.raises(Exception, match="path") as refusal:
            team.reserve(paths=paths)
        assert refusal.value.retryable is retryable


def test_a_repair_needs_feedback(team):
    team.init()
    team.implement(source=BAD)
    with team.refused("repair-needs-feedback"):
        team.reserve_repair()
    team.tasks.verify("t", "tests")
    team.reserve_repair()


def test_an_unrecorded_review_is_not_yet_feedback(team):
    team.init()
    team.to_review()
    review = team.review(verdict="CHANGES_REQUIRED")
    with team.refused("repair-needs-feedback"):
        team.reserve_repair()
    team.tasks.record("t", "review", dispatch=review)
    team.reserve_repair()


@pytest.mark.parametrize(
    "bounds",
    [
        {},
        {"workPacket": {"files": ["src"]}},
        {"workPacket": {"files": ["src/*.py"]}},
        {"workPacket": {"files": ["src/app.py"]}, "writePaths": ["src/app.py", "docs"]},
    ],
)
def test_a_repair_writes_exact_files_only(team, bounds):
    team.init()
    team.tasks.verify("t", "tests")
    with team.refused("repair-unbounded"):
        team.reserve(purpose="repair", **bounds)
    repair = team.reserve(purpose="repair", workPacket={"files": ["src/app.py"]})
    assert team.dispatches.show(repair).write_paths == ("src/app.py",)


def test_qa_follows_a_completed_repair_and_only_reads(team):
    team.init()
    team.tasks.verify("t", "tests")
    team.run(team.reserve_repair(), handoff=None)
    with team.refused("qa-needs-repair"):
        team.reserve(kind="analysis", purpose="qa")
    team.run(team.reserve_repair())
    with team.refused("qa-needs-repair"):
        team.reserve(purpose="qa")
    team.reserve(kind="analysis", purpose="qa")


def test_an_early_criterion_passes_before_a_child_implements(team):
    assertion = {"artifact": "m.json", "pointer": "/ok", "op": "eq", "value": True}
    criterion = {"id": "E", "description": "Boots", "check": "boot", "assertions": [assertion], "checkpoint": "early"}
    team.init("root", acceptance=[criterion])
    team.init(parent="root")
    team.spend(1, kind="analysis")
    with team.refused("early-checkpoint-unmet"):
        team.reserve()
    team.tasks.verify("root", "boot", python("open('m.json', 'w').write('{\"ok\": true}')"))
    team.reserve()


def test_strays_are_changes_that_no_overlapping_writer_owned(team):
    team.init("a")
    team.init("b")
    first = team.reserve("a")
    team.run(team.reserve("b", paths=["docs"]), {"docs/design.md": "theirs"})
    assert team.run(first, {"src/app.py": GOOD, "setup.py": "stray"}).stray_paths == ("setup.py",)
    assert [flag.subject for flag in team.tasks.advance("a").flags] == ["setup.py"]
    report = team.root / team.tasks.report("a", "partial", "So far").path
    assert "no worker owned them\n\n- setup.py" in report.read_text()


@pytest.mark.no_remedy("it changes the store afterwards")
def test_a_path_stays_held_when_the_project_moves_to_another_store(team, cli, tmp_path, monkeypatch):
    team.init()
    team.reserve()
    assert cli("journal", "export", "--out", tmp_path / "export").exit_code == 0
    monkeypatch.setenv("STATEMACHINES_STORE", str(tmp_path / "elsewhere.db"))
    assert cli("journal", "import", "--file", tmp_path / "export").exit_code == 0
    assert cli("task", "start", "Another fix", "--write", "src", "--json").codes == ["path-overlap"]


def test_a_path_stays_held_when_the_project_is_renamed(team, cli, tmp_path, monkeypatch):
    team.init()
    team.reserve()
    team.project.close()
    monkeypatch.chdir(team.root.rename(tmp_path / "renamed"))
    assert cli("task", "start", "Another fix", "--write", "src", "--json").codes == ["path-overlap"]
