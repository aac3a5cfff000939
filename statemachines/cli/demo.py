"""`statemachines demo`: scripted workers fix a real bug in a temporary repository, through the public API alone."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click

from statemachines.cli.board import serve_until_stopped
from statemachines.cli.output import Command, format_reasons, say, show, wants_json
from statemachines.kernel.errors import Refused
from statemachines.operations.project import Project
from statemachines.operations.tasks.views import TaskView

TASK = "split-bill"
LEAD_IN_SECONDS, PAUSE_SECONDS = 15, 2
BUGGY = "def split(cents, people):\n    return [cents // people] * people\n"
FIRST_TRY = """def split(cents, people):
    share, left = divmod(cents, people)
    return [share + left] + [share] * (people - 1)
"""
FAIR = """def split(cents, people):
    share, left = divmod(cents, people)
    return [share + (seat < left) for seat in range(people)]
"""
TEST = """import unittest

from bill import split


class Split(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1003, 4)), 1003)
"""
UNFAIR = {
    "severity": "HIGH",
    "status": "OPEN",
    "file": "bill.py",
    "description": "The first person pays every odd cent",
}


class Story:
    def __init__(self, root: Path, pause: float) -> None:
        self.root, self.pause = root, pause
        self.refusals: list[str] = []

    def run(self, project: Project) -> TaskView:
        tasks, bill = project.tasks, self.root / "bill.py"
        self.tell("bill.py loses cents when it splits a bill. A task starts, and reserves a worker.")
        view = tasks.start("Lose no cent when splitting a bill", ["bill.py"], fast=True, id=TASK)
        self.tell("The worker edits bill.py, and says that it is done.")
        self.work(project, view, "implementer", FIRST_TRY)
        self.tell("Saying so does not close the task:")
        self.refused(lambda: tasks.close(TASK))

        view = self.advance(project)
        self.tell(f"The reviewer asks for changes: {UNFAIR['description']}.")
        self.review(project, view, "first-reviewer", "CHANGES_REQUIRED", [UNFAIR])
        view = self.advance(project)
        self.tell("A repair, allowed to write only bill.py, shares the odd cents out.")
        self.work(project, view, "repairer", FAIR)
        view = self.advance(project)

        self.tell("A second reviewer approves.")
        tasks.record(TASK, "review", dispatch=self.review(project, view, "second-reviewer", "PASS", []))
        tasks.report(TASK, "success", "No cent is lost, and shares differ by one at most")
        self.tell("Then someone edits bill.py again. The approval was for other source:")
        bill.write_text(FAIR.replace("<", "<="))
        self.refused(lambda: tasks.close(TASK))
        self.tell("They undo the edit, and the approval holds again.")
        bill.write_text(FAIR)
        return self.advance(project)

    def advance(self, project: Project) -> TaskView:
        time.sleep(self.pause)
        view = project.tasks.advance(TASK)
        self.note(f"  advance {', '.join(view.steps)} -> {view.state}")
        return view

    def work(self, project: Project, view: TaskView, worker: str, source: str | None, block: str = "") -> str:
        dispatch = project.dispatches.claim(view.dispatches[-1].id, "demo", worker)
        time.sleep(self.pause)
        if source:
            (self.root / "bill.py").write_text(source)
        (self.root / dispatch.handoff).write_text(f"Status: COMPLETE\n{block}")
        return project.dispatches.complete(dispatch.id, worker).id

    def review(
        self, project: Project, view: TaskView, worker: str, verdict: str, findings: list[dict[str, str]]
    ) -> str:
        about = {"schemaVersion": 1, "taskId": TASK, "contractHash": view.contract_hash, "snapshot": view.snapshot}
        block = {**about, "verdict": verdict, "criteriaMet": not findings, "findings": findings, "conditions": []}
        return self.work(project, view, worker, None, f"```nccgs-review\n{json.dumps(block)}\n```\n")

    def refused(self, attempt: Callable[[], object]) -> None:
        try:
            attempt()
        except Refused as refusal:
            self.refusals += refusal.codes
            self.note(format_reasons(refusal.reasons))
            time.sleep(self.pause)
        else:
            raise RuntimeError("the task closed when it should have been refused")

    def tell(self, sentence: str) -> None:
        time.sleep(self.pause)
        self.note(f"\n{sentence}")

    def note(self, text: str) -> None:
        if not wants_json():
            say(text)


def lay_out(root: Path) -> None:
    (root / "bill.py").write_text(BUGGY)
    (root / "test_bill.py").write_text(TEST)
    identity = ["-c", "user.name=demo", "-c", "user.email=demo@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Split bills", "--no-verify"]):
        subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)
    with Project.open(root) as project:
        project.ensure()
    settings = {"checks": {"tests": {"command": [sys.executable, "-B", "-m", "unittest", "-q"]}}}
    (root / ".statemachines" / "project.json").write_text(json.dumps(settings))


@click.command(cls=Command)
@click.option("--board", is_flag=True, help="Slow it down, and follow it on a live web page.")
def demo(board: bool) -> None:
    """Watch a small example task go through its checks and review.

    It also shows some shortcuts being refused. It runs in a temporary git repository, with scripted agents and no
    network.
    """
    for name in ("STATEMACHINES_STORE", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        os.environ.pop(name, None)  # the demo must not reach the user's own journal or repository
    with tempfile.TemporaryDirectory(prefix="statemachines-demo-") as folder:
        root = Path(folder).resolve()
        lay_out(root)
        with Project.open(root) as project:
            (_on_the_board if board else _at_once)(root, project)


def _at_once(root: Path, project: Project) -> None:
    story = Story(root, pause=0)
    view = story.run(project)
    show({"id": view.id, "state": view.state, "refusals": story.refusals}, _ending(view))


def _on_the_board(root: Path, project: Project) -> None:
    story = Story(root, PAUSE_SECONDS)
    with serve_until_stopped(root) as board:
        start = f"Open that address. The story starts when you do, or in {LEAD_IN_SECONDS} seconds."
        show({"url": board.url}, f"{board.url}\n{start}")
        board.opened.wait(LEAD_IN_SECONDS)
        story.note(_ending(story.run(project)))
        story.note("Click the task to see how it got there. Ctrl-C stops the board.")


def _ending(view: TaskView) -> str:
    return f"\n{view.id} is {view.state}, with {view.budget.spent} of {view.budget.limit} dispatches spent."
