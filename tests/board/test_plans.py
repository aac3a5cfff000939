"""A cycle that `codex run` drives, recorded here as its controller would, with no Codex."""

import re
import shlex

import pytest

from statemachines.adapter.checks import Change
from statemachines_codex import run as runs
from statemachines_codex.controller import Controller as CodexController
from statemachines_codex.plan import load_plan
from statemachines_codex.rules.model import PlanRun, Verdict, Work
from statemachines_codex.rules.question import Asked, Option
from tests.board.test_pages import MARKUP
from tests.cer.controller import Controller

BATCHES = [
    {"objective": f"{verb} {MARKUP}", "allowedScope": ["src/"], "review": True} for verb in ("Rename", "Tidy", "Ship")
]
PLAN = {"name": "Rename", "anchor": {"outcome": "It is renamed"}, "sources": ["src/app.py"], "batches": BATCHES}


class Driven(Controller):
    def __init__(self, team, root=None):
        super().__init__(team.project)
        self.team, self.root = team, root or team.project.workspace.root.as_posix()
        self.start(targetRoot=self.root, repairBudget=0)
        self.project.journal.create(runs.RUN, self.root, PlanRun(plan=self.loaded(PLAN), cycle=self.id))
        self.staff("E1")

    def loaded(self, plan):
        return load_plan(plan, self.project.workspace.root)

    def note(self, event):
        self.project.journal.send(runs.RUN, self.root, event)

    def snapshot(self):
        return self.project.workspace.snapshots.take(self.project.workspace.root, ())

    def write(self, files, summary):
        before = self.snapshot()
        self.note(runs.Begin(Work(change=Change(before, before, before)), (), ()))
        self.note(runs.Write(0))
        for name, text in files.items():
            self.team.write(name, text)
        change = Change(before, before, after := self.snapshot())
        self.note(runs.Pin(snapshot=after, change=change, later=tuple(files), summaries=(summary,)))

    def two_batches(self):
        self.write({"src/<i>.py": f"# {MARKUP}\n"}, f"Renamed {MARKUP}")
        self.note(runs.Advance(Verdict(role="R1", agent="codex", summary="It is right.", passed=True)))
        self.write({"src/tidy.py": "TIDY = True\n"}, "Tidied")
        self.note(runs.Reject((f"It drops {MARKUP}",)))
        self.order()
        self.hear(result={"batchId": "b1", "summary": "Tidied", "status": "done", "needs": []})

    def question(self):
        options = (Option.GO_ON, "to go on"), (Option.WAIVE, "to let it by")
        self.note(runs.Ask(asked := Asked("decision-needed", f"May it {MARKUP}?", options, needs_words=True)))
        self.put(asked.reason)


def page_of(board, **query):
    return board.get("/show", machine="cycle", id="01", **query)


def test_each_batch_shows_its_summary_files_findings_and_diff(team, board):
    Driven(team).two_batches()
    page = page_of(board)
    assert page.part("result").text.endswith("Rename the flag summary Tidied status done")
    assert re.search("batch 2 1 file .* src/tidy.py .* TIDY = True", page.part("change").text)
    for row in (
        f"ACCEPTED Rename {MARKUP} said Renamed {MARKUP} files src/<i>.py review R1 (codex) passed it: It is right.",
        f"IN HAND Tidy {MARKUP} said Tidied files src/tidy.py found It drops {MARKUP}",
        "Batch 3 NOT BEGUN",
    ):
        assert row in page.part("plan").text
    first = board.request(page.part("plan").links("/show")[0])
    assert f"# {MARKUP}" in first.part("change").text
    assert not any(markup in first.body for markup in ("<img src=x", "<i>"))
    assert page.commands == ["statemachines codex run PLAN", "statemachines codex stop"]


def lacks_sources(cycle):
    cycle.note(runs.Adopt(cycle.loaded(PLAN | {"sources": []})))


@pytest.mark.parametrize(
    "stop",
    [
        Driven.question,
        lambda cycle: cycle.ask("Which name?"),
        lambda cycle: cycle.batch(acceptance_blockers=["It is wrong"]),
        lacks_sources,
    ],
)
def test_a_question_has_the_commands_of_codex_status_and_they_work(team, board, cli, stop):
    stop(Driven(team))
    [reason] = CodexController(team.project).status().reasons
    for page in board.get(), page_of(board):
        assert page.part("waiting").commands == [*map(str, reason.commands), "statemachines codex run PLAN"]
    assert page.standing == "waiting"
    assert cli(*shlex.split(page.commands[0].replace("TEXT", "src/app.py"))[1:]).exit_code == 0
    assert page_of(board).standing == "waiting"


def test_a_lost_batch_is_mended_by_running_the_plan_in_its_own_root(team, board):
    cycle = Driven(team, "/elsewhere")
    cycle.order()
    assert page_of(board).commands == []
    cycle.lose("It crashed")
    assert page_of(board).commands == ["statemachines codex run PLAN"]
    assert "in /elsewhere," in board.get().part("waiting").text


def test_the_command_that_goes_on_names_the_plans_file(team, board):
    cycle = Driven(team)
    cycle.note(runs.Adopt(cycle.loaded(PLAN), "plans/my plan.toml"))
    cycle.question()
    assert shlex.split(board.get().commands[-1])[2:] == ["run", f"{cycle.root}/plans/my plan.toml"]


def test_the_overview_shows_a_cycle_and_leaves_its_batches_to_its_page(team, board):
    Driven(team).two_batches()
    assert "0/0 repairs" in board.get().text
    assert "/b1" not in board.get().text
    assert "/b1" in board.get("/", q="b1").text
