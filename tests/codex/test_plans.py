"""What is settled before Codex is started."""

import gzip
import json
import os
import re
import sys
from pathlib import Path

import pytest

from statemachines import Journal
from statemachines.cer.catalogue import MACHINES
from statemachines.cer.commands.starting import decide
from statemachines.cer.cycle.events import Decision
from statemachines.cer.status import status
from statemachines_codex.plan import load_plan
from statemachines_codex.run import RUN, AskToStop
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


def test_the_template_is_refused_until_it_is_filled_in_and_a_dry_run_changes_nothing(run, cli, repo):
    (file := repo / "plan.toml").write_text(template := cli("codex", "template").out)
    assert "is still a placeholder" in messages(cli("codex", "run", file, "--dry-run", "--json"))
    filled = re.sub("<a file to.*>", "docs/cli.md", re.sub(r"(?m)^# (\w+ = (?!.claude))", r"\1", template))
    file.write_bytes(re.sub("<.*>", "scr", filled).replace("\n", "\r\n").encode("utf-8-sig"))
    ran = cli("codex", "run", file, "--dry-run")
    assert (ran.exit_code, "writes scr, which does not exist" in ran.out, "uses the network" in ran.out) == (
        0,
        True,
        True,
    )
    assert cli("codex", "run", file, "--dry-run", "--json").json["absent"] == ["scr"]
    assert not (repo / ".statemachines").exists()
    file.write_text("name = ")
    assert "is not TOML" in messages(cli("codex", "run", file, "--json"))


def test_an_ignored_scope_and_an_unknown_reviewer_are_refused_before_anything_starts(run, repo):
    (repo / ".gitignore").write_text("build/\n")
    assert run(plan(PARSER | {"allowedScope": ["build/out"]})).codes == ["write-path-ignored"]
    assert "nobody: is not an agent" in messages(run(plan(PARSER | {"reviewer": "nobody"})))
    assert not (repo / ".statemachines").exists()


def test_the_command_under_a_later_question_answers_that_one(run, cli):
    ran = run({"name": "Tidy", "batches": [{"objective": "Tidy up"}]})
    *command, blank = ran.json["reasons"][1]["commands"][0]["argv"][1:]
    assert cli(*command, blank).exit_code == 2
    first, second, third = ran.json["questions"]
    assert cli(*command, "README", "--json").json["questions"][:2] == [first, third] != [first, second]


def test_a_run_that_the_first_release_stored_opens_and_verifies(tmp_path):
    with gzip.open(Path(__file__).with_name("released.jsonl.gz")) as file:
        Journal.restore(str(tmp_path / "journal.db"), file)
    with Journal.open(tmp_path / "journal.db") as journal:
        [(id, (_, run))] = journal.list(RUN).items()
        assert (run.done, run.work.sent, run.plan.repair_budget) == (1, True, 0)
        assert [status(journal, cycle).state.value for cycle in ("01", "02")] == ["CLOSED", "BLOCKED"]
        journal.send(RUN, id, AskToStop())
        journal.atomically(lambda ledger: decide(ledger, "02", Decision(extra_repairs=1)))
        assert (status(journal, "02").state.value, journal.verify([RUN, *MACHINES]).problems) == ("READY", ())
