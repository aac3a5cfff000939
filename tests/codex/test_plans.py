"""What is settled before Codex is started."""

import json
import os
import sys

import pytest

from statemachines_codex.plan import load_plan
from tests.codex.rig import PARSER, plan


@pytest.fixture
def run(repo, cli, tmp_path):
    """Runs a plan with Python in Codex's place, which fails if it is ever started."""
    (repo / "docs").mkdir()
    (repo / "docs/cli.md").touch()

    def run(document, program=sys.executable, encoding="utf-8"):
        (tmp_path / "plan.json").write_text(json.dumps(document, ensure_ascii=False), encoding)
        return cli("codex", "run", tmp_path / "plan.json", "--codex", program, "--json")

    return run


def messages(ran):
    return "\n".join(reason["message"] for reason in ran.json["reasons"])


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ([], "must be an object"),
        ({"batches": [PARSER]}, "name is required"),
        (plan(name="two\nlines"), "name must be one line"),
        (plan(batches=[]), "batches must not be empty"),
        (plan(*[PARSER] * 201), "200 at most"),
        (plan(PARSER | {"objective": " "}), "batches[0].objective must not be blank"),
        (plan(PARSER | {"objective": "<what to do>"}), "batches[0].objective is still a placeholder"),
        (plan(PARSER | {"checks": ["pytest -q"]}), "batches[0].checks[0] must be a list"),
        (plan(PARSER | {"checks": [[]]}), "batches[0].checks[0] must not be empty"),
        (plan(PARSER | {"reveiw": True}), "did you mean review?"),
        (plan(PARSER, PARSER | {"allowedScope": ["../elsewhere"]}), "batches[1].allowedScope must name files"),
        (plan(PARSER | {"allowedScope": ["src/*.py"]}), "not 'src/*.py'"),
        (plan(repairBudget=-1), "repairBudget must be from 0"),
    ],
)
def test_a_malformed_plan_is_named_and_changes_nothing(run, repo, document, problem):
    ran = run(document)
    assert (ran.exit_code, problem in messages(ran)) == (2, True)
    assert not (repo / ".statemachines").exists()


@pytest.mark.parametrize("option", ["timeout", "silence"])
@pytest.mark.parametrize("seconds", ["nan", "inf", "0.09", "86401"])
def test_a_wait_must_be_a_number_in_range(repo, cli, option, seconds):
    ran = cli("codex", "stop", f"--{option}", seconds, "--json")
    assert (ran.exit_code, f"{option} must be from" in messages(ran)) == (2, True)


def test_a_missing_codex_is_named_and_changes_nothing(run, repo):
    ran = run(plan(), program="no-such-codex")
    assert (ran.exit_code, ran.codes) == (3, ["codex-missing"])
    assert not (repo / ".statemachines").exists()


def test_a_program_that_is_not_codex_is_given_up_with_its_own_words(run):
    ran = run(plan())
    assert (ran.exit_code, ran.codes) == (3, ["codex-failed"])
    assert "app-server" in messages(ran).splitlines()[-1]


def test_a_scope_means_the_same_however_it_is_typed(repo):
    typed = ["src/", ".\\docs\\my guide.md", f"{repo}{os.sep}app/[id]"]
    [step] = load_plan(plan(PARSER | {"allowedScope": typed}), repo).batches
    assert all(map(step.allows, ["src/a/b.py", "docs/my guide.md", "app/[id]/page.tsx"]))
    assert not any(map(step.allows, ["src2/a.py", "docs/my guide.md.bak", "app/i", "."]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_a_plan_lacks_becomes_three_questions_at_most(run, cli, encoding):
    bare = {"name": "Café", "batches": [{"objective": "Tidy up"}]}
    ran = run(bare, encoding=encoding)
    assert (ran.exit_code, ran.json["name"], ran.codes) == (1, "Café", ["preflight-incomplete"] * 3)

    assert cli("codex", "decide", "It is tidy", "README", "../out").exit_code == 2
    assert cli("codex", "status", "--json").json["questions"] == ran.json["questions"]
    left = cli("codex", "decide", "It is tidy", "README", "src/, 'my docs'", "--json").json["questions"]
    assert left == ["What would show that batch 1 is done?"] == run(bare).json["questions"]
    assert cli("codex", "decide", "--answer", "No dead code", "--json").json["state"] == "STARTING"
    assert run(bare).codes == ["codex-failed"]


def test_a_source_that_is_not_there_is_asked_about_until_the_plan_is_corrected(run):
    assert "There is no docs/gone.md" in messages(run(plan(sources=["docs/gone.md", "https://example.invalid/spec"])))
    assert run(plan(sources=["docs\\cli.md"])).codes == ["codex-failed"]


@pytest.mark.parametrize("verb", [["status"], ["stop"], ["close"], ["decide", "yes"]])
def test_the_other_commands_need_a_plan_to_have_been_run(repo, cli, verb):
    assert cli("codex", *verb, "--json").codes == ["not-found"]
    assert not (repo / ".statemachines").exists()


def test_a_plan_that_never_got_a_cycle_is_stopped_without_codex(run, cli):
    run(plan(sources=[]))
    assert cli("codex", "decide", "one", "too many").exit_code == 2
    assert cli("codex", "stop", "--codex", "no-such-codex", "--json").json["state"] == "STOPPED"
    assert cli("codex", "decide", "README", "--json").codes == ["wrong-state"]
