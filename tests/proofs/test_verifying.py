"""What happens to a proven commit afterwards, and what `verify` then says."""

import pytest
from attrs import evolve

from statemachines import Project
from statemachines.adapter.fronts import caller_of
from statemachines.evidence.proof import Tree, message_with, proof_in
from tests.evidence.shop import FIXED, PYTEST, RED
from tests.proofs.conftest import LINES
from tests.tasks.team import GOOD, python

MIDDLE = LINES.replace("line 6", "middle")


def test_a_fresh_clone_needs_no_journal_and_is_left_alone(author, cli, tmp_path, monkeypatch):
    author.ship()
    author.git("clone", "-q", ".", clone := tmp_path / "clone")
    monkeypatch.chdir(clone / "src")
    before = sorted(clone.rglob("*"))
    assert [cli("verify", *more).exit_code for more in ([], ["HEAD~..HEAD"], ["--rerun"])] == [0, 0, 0]
    assert sorted(clone.rglob("*")) == before
    assert "by nccgs" in cli("verify").out
    for revision, exit_code, code in [
        ("HEAD~2..", 1, "proof-missing"),
        ("HEAD..HEAD", 1, "range-empty"),
        ("HEAD..HEAD~", 1, "range-empty"),
        ("nowhere", 2, "invalid-input"),
        ("nowhere..HEAD", 2, "invalid-input"),
        ("HEAD^{tree}", 2, "invalid-input"),
        ("--output=../x", 2, "invalid-input"),
    ]:
        ran = cli("verify", "--json", "--", revision)
        assert (ran.exit_code, ran.codes) == (exit_code, [code]), revision


def test_any_amendment_of_the_content_fails(author):
    proven = author.ship().commit
    for edit in (
        lambda: author.write("src/app.py", GOOD + "more = 1\n"),
        lambda: author.write("src/app.py", GOOD.replace(" = ", "  = ")),
        lambda: author.write("other.txt", ""),
        lambda: (author.root / "src/app.py").chmod(0o755),
    ):
        edit()
        author.git("add", "-A")
        author.git("commit", "-q", "--amend", "--no-edit")
        assert author.verdict() == author.verdict(rerun=True) == ["change-differs"]
        author.git("replace", "HEAD", proven)
        assert author.verdict() == ["change-differs"]
        author.git("reset", "-q", "--hard", proven)


def test_a_copied_proof_fails(author):
    proven = author.ship().commit
    author.git("commit", "-q", "--allow-empty", "-C", proven)
    assert author.verdict() == ["change-differs"]
    author.write("notes.txt", "other\n")
    author.git("commit", "-qa", "-C", proven)
    assert author.verdict(rerun=True) == ["change-differs"]


def test_an_edited_message_fails_but_a_sign_off_does_not(author):
    author.ship()
    author.git("commit", "-q", "--amend", "--no-edit", "--signoff")
    assert author.verdict() == []
    author.git("commit", "-q", "--amend", "-m", author.git("log", "-1", "--format=%B").replace("critic", "expert"))
    assert author.verdict() == ["proof-altered"]


def test_a_squash_fails_though_its_tree_was_checked(author):
    author.commit({"notes.txt": "unreviewed\n"})
    proven = author.ship().commit
    author.git("reset", "--soft", "HEAD~2")
    author.git("commit", "-q", "-C", proven)
    assert author.verdict() == ["change-differs"]


@pytest.mark.parametrize(
    "upstream",
    [{"notes.txt": "new\n"}, {"src/list.txt": "top\n" + LINES.replace("line 4", "near")}],
    ids=["far", "near"],
)
def test_after_a_clean_rebase_the_review_holds_and_the_checks_do_not(author, cli, upstream):
    author.ship({"src/list.txt": MIDDLE})
    author.upstream(upstream)
    author.git("rebase", "-q", "up")
    author.git("config", "diff.algorithm", "patience")
    ran = cli("verify", "--json")
    assert (ran.exit_code, ran.codes) == (1, ["checks-stale"])
    assert [(each["review"], each["checks"]) for each in ran.json["commits"]] == [("holds", "stale")]
    assert cli(*ran.json["reasons"][0]["commands"][0]["argv"][1:]).exit_code == 0
    assert author.tasks.commit("t").repeated


def test_a_rerun_finds_what_a_clean_rebase_broke(author):
    author.settings(checks={"tests": {"command": python("assert open('notes.txt').read() == 'notes\\n'")}})
    author.ship()
    author.upstream({"notes.txt": "new\n"})
    author.git("checkout", "-q", "up")
    author.git("cherry-pick", "-x", "main")
    author.write("notes.txt", "notes\n")  # the checkout is not what is checked
    assert (author.verdict(), author.verdict(rerun=True)) == (["checks-stale"], ["check-failed"])


def test_a_new_parent_with_the_same_tree_keeps_the_whole_proof(author):
    author.ship()
    author.git("checkout", "-qb", "up", "HEAD~")
    author.git("commit", "-q", "--allow-empty", "-m", "Nothing")
    author.git("cherry-pick", "main")
    assert author.verdict() == []


def test_a_resolved_conflict_is_not_what_was_reviewed(author):
    author.ship({"src/list.txt": MIDDLE})
    author.upstream({"src/list.txt": LINES.replace("line 6", "theirs")})
    author.git("rebase", "-q", "-Xtheirs", "up")
    assert author.verdict(rerun=True) == ["change-differs"]


def test_the_same_lines_in_another_place_are_another_change(open_author):
    author = open_author({"src/list.txt": "a\nb\n\n\na\nb\n"})
    author.ship({"src/list.txt": "a\nnew\nb\n\n\na\nb\n"})
    author.upstream({"notes.txt": "new\n"})
    author.git("rebase", "-q", "up")
    author.write("src/list.txt", "a\nb\n\n\na\nnew\nb\n")
    author.git("commit", "-qa", "--amend", "--no-edit")
    assert author.verdict(rerun=True) == ["change-differs"]


def test_a_merge_stands_for_all_that_it_brings_and_may_add_nothing(author):
    proven = author.ship().commit
    author.upstream({"notes.txt": "unproven\n"})
    author.git("checkout", "-q", "up")
    author.git("merge", "-q", "--no-edit", "main")
    assert (author.verdict(), author.verdict(rerun=True)) == (["checks-stale"], [])
    author.git("commit", "-q", "--amend", "-C", proven)
    assert author.verdict(rerun=True) == ["change-differs"]
    author.write("src/list.txt", "smuggled\n")
    author.git("commit", "-qa", "--amend", "-m", "Merge")
    assert author.verdict(rerun=True) == ["proof-missing"]
    author.git("checkout", "-q", "main")
    author.git("merge", "-q", "--no-edit", "up~")
    assert author.verdict(rerun=True) == ["proof-missing"]


def test_a_shallow_clone_passes_only_what_it_can_see(author, tmp_path):
    author.commit({"notes.txt": "unproven\n"})
    author.git("branch", "base", "HEAD~")
    author.ship()
    author.git("checkout", "-qb", "picked", "base")
    author.git("cherry-pick", "main")
    author.git("branch", "-f", "base", "base~")
    author.git("clone", "-q", "--depth=1", "--no-single-branch", author.root.as_uri(), tmp_path / "clone")
    with Project.open(tmp_path / "clone") as clone:
        author.project, original = clone, author.project
        assert author.verdict("origin/main", rerun=True) == []
        assert author.verdict("origin/base..origin/main") == author.verdict("origin/picked") == ["history-missing"]
    author.project = original


def test_a_command_in_a_proof_runs_only_if_it_is_trusted(author, cli, tmp_path):
    trace = tmp_path / "trace"
    author.settings(checks={"tests": {"command": ["touch", str(trace)], "env": {"TOKEN": "hunter2"}}})
    author.ship()
    assert "hunter2" not in author.git("log", "-1")
    trace.unlink()
    author.settings(checks={"tests": {"command": ["true"]}})
    assert author.verdict(rerun=True) == []
    author.settings()
    assert (author.verdict(rerun=True), trace.exists()) == (["check-unknown"], False)
    assert cli("verify", "--trust-commands").exit_code == 2
    assert [caller_of(["verify", "--rerun", *more]).name for more in ([], ["--trust-commands"])] == ["AGENT", "PERSON"]
    assert (author.verdict(rerun=True, trust_commands=True), trace.exists()) == ([], True)


def test_a_proof_with_no_checks_says_so_and_escapes_none_on_a_rerun(author, cli):
    author.settings()
    assert "No check ran." in author.ship().pull_request.body
    assert [(each.review, each.checks) for each in author.project.proofs.verify().commits] == [("holds", "none")]
    author.settings(checks={"tests": {"command": ["false"], "paths": ["docs"]}})
    assert author.verdict(rerun=True) == []
    author.settings(checks={"tests": {"command": ["false"]}})
    assert author.verdict(rerun=True) == ["check-failed"]


@pytest.mark.parametrize(
    ("folder", "code"), [("docs", "check-failed"), ("..", "project-missing"), ("/", "project-missing")]
)
def test_a_forged_proof_cannot_lead_a_rerun_away_from_the_projects_checks(author, folder, code):
    author.ship()
    proof = proof_in(author.git("log", "-1", "--format=%B"))
    forged = evolve(proof, tree=Tree(proof.tree.id, folder), checks=())
    author.git("commit", "-q", "--amend", "-m", message_with("Trust me", forged))
    author.settings(checks={"tests": {"command": ["false"]}})
    assert (author.verdict(), author.verdict(rerun=True)) == ([], [code])


def test_a_project_with_no_tests_yet_passes_a_rerun(author):
    author.settings(checks={"tests": {"command": PYTEST, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}})
    author.ship()
    assert author.verdict(rerun=True) == []


def test_a_rerun_tolerates_what_the_proof_names_and_no_more(open_shop, cli):
    many = "import pytest\n@pytest.mark.parametrize('n', range(60))\ndef test_many(n):\n    assert False\n"
    shop = open_shop({"test_old.py": RED + many})
    view = shop.start("shop.py", fast=True)
    shop.tasks.tolerate("t", "Broken on main\nProof-Review: {}", ["test_old.py"])
    assert shop.drive(view, {"shop.py": FIXED}) == "DONE"
    assert "Broken on main" in shop.tasks.commit("t").pull_request.body
    shop.git("branch", "proven")
    ran = cli("verify", "--rerun", "--json")
    (proof,) = (each["proof"] for each in ran.json["commits"])
    assert (ran.exit_code, len(proof["tolerated"]), len(proof["reviews"]), proof["checks"][0]["passed"]) == (
        0,
        61,
        1,
        2,
    )
    shop.git("checkout", "-q", "--detach", "proven~")
    shop.commit({"README": ""})
    shop.git("merge", "-q", "--no-edit", "proven")
    assert cli("verify", "--rerun").exit_code == 0
    skip = "import pytest\ndef pytest_runtest_setup():\n    pytest.skip()\n"
    for upstream, saying in [
        ({"test_new.py": RED}, "test_new.py::test_old failed"),
        ({"conftest.py": skip}, "no test"),
    ]:
        shop.git("checkout", "-q", "--detach", "proven~")
        shop.commit(upstream)
        shop.git("cherry-pick", "proven")
        ran = cli("verify", "--rerun")
        assert (ran.exit_code, saying in ran.out) == (1, True)


def test_the_same_lines_in_another_place_are_another_change_after_a_rebase_too(open_author):
    twins = "top\n\n\n\n" + "".join(f"def {name}():\n    x()\n    return 1\n    y()\n\n\n" for name in "ab")
    author = open_author({"src/twins.txt": twins})
    author.ship({"src/twins.txt": twins.replace("return 1", "return 2", 1)})
    author.upstream({"src/twins.txt": twins.upper()[:3] + twins[3:]})
    author.git("rebase", "up")
    assert author.verdict() == ["checks-stale"]
    author.write("src/twins.txt", "return 2".join(author.git("show", "up:src/twins.txt").rsplit("return 1", 1)))
    author.git("commit", "-qa", "--amend", "--no-edit")
    assert author.verdict() == ["change-differs"]


def test_an_objective_in_markdown_survives_gits_editor_and_a_mailed_patch(author):
    author.ship(objective="Answer\n\n# Why\nBecause.\n\n---\nMore")
    author.git("-c", "core.editor=true", "commit", "-q", "--amend")
    patch = author.write(".git/patch", author.git("format-patch", "-1", "--stdout"))
    author.git("reset", "-q", "--hard", "HEAD~")
    author.git("am", patch)
    assert author.verdict() == []
