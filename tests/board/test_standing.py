"""On a real disk, the page gives the standing and the commands of `inspect`, and those foretell `advance`."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from statemachines import Failure, Refused
from statemachines.cli.main import run as run_command
from statemachines.operations.watching import glance
from statemachines.tasks.task.table import TASK
from statemachines.workspace import jobs
from tests.board.running import STATEMACHINES, commands_of, eventually
from tests.running.shop import FIX, Shop
from tests.tasks import test_next_step as stops
from tests.tasks.team import BAD, GOOD, HIGH, TESTS, Team, python

STEPS = 25
UNTIL_TOLD = """
import os, time
print("so", "far", os.getppid(), flush=True)
while not os.path.exists(".statemachines/evidence/told"):
    time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def no_old_snapshots(monkeypatch):
    monkeypatch.setattr(glance, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(glance, "_REST", 0)


def agreed(team, board, id="t"):
    """The board looks first, since `inspect` may record things."""
    head, page = team.project.journal.head(), board.task(id)
    listed = board.get("/list", standing=page.standing).links("/show")
    assert team.project.journal.head() == head
    view = team.tasks.inspect(id)
    assert (page.standing, page.commands) == (view.standing, commands_of(view))
    assert any(f"id={id}&" in link for link in listed)
    assert all(" ".join(reason.message.split()) in page.text for reason in view.waiting)
    return view


def check_cannot_start(team):
    team.settings(checks={"tests": {"command": ["./missing"]}})
    with suppress(Refused):
        team.tasks.start("Answer correctly", ["src"], id="t")


def behind_a_worker(team):
    stops.writer_on_its_paths(team)
    team.claim(team.tasks.inspect("u").dispatches[0].id)


def edited_handoff(team):
    team.init()
    team.write(team.run(team.reserve(), {"src/app.py": GOOD}).handoff, "Status: COMPLETE, and more")
    team.tasks.verify("t", "tests")


def unobserved_effort(team):
    team.policy(requireObservedEffort=True)
    team.init()
    team.to_review(usage={"effort": "high"})
    team.review()


@pytest.mark.parametrize(
    ("arrange", "standing", "code"),
    [
        (stops.passed_deadline, "waiting", "check-timed-out"),
        (check_cannot_start, "waiting", "check-unusable"),
        (stops.writer_on_its_paths, "waiting", "path-overlap"),
        (behind_a_worker, "held", "path-overlap"),
        (stops.batch_before_its_review, "held", "reader-writer-overlap"),
        (edited_handoff, "waiting", "evidence-altered"),
        (unobserved_effort, "waiting", "effort-unobserved"),
    ],
)
def test_what_advance_refuses_is_never_idle(team, board, arrange, standing, code):
    arrange(team)
    view = agreed(team, board)
    assert view.standing == standing
    assert view.waiting[0].message in board.get().part(view.state).text
    with pytest.raises(Refused, match=code):
        team.tasks.advance("t")


@pytest.mark.no_remedy("only its worker can end the child")
@pytest.mark.parametrize("has_own_work", [False, True])
def test_a_parent_needs_nobody_while_a_descendant_works(team, board, has_own_work):
    team.init()
    if has_own_work:
        team.to_closable()
    team.init("child", parent="t")
    team.init("grandchild", parent="child")
    dispatch = team.reserve("grandchild", paths=["docs"])
    assert agreed(team, board).standing == ("held" if has_own_work else "waiting")
    team.claim(dispatch)
    view = agreed(team, board)
    assert (view.standing, [reason.code for reason in view.waiting]) == ("running", ["child-open"])
    assert "child child" in board.get().part(view.state).text
    assert 'id="waiting"' not in board.get().body


@pytest.mark.parametrize(("supervisor_too", "status"), [(False, "PASS"), (True, "FAIL")])
def test_a_check_whose_caller_was_killed_is_seen_to_end(team, board, supervisor_too, status):
    team.init()
    team.implement()
    verify = ["task", "verify", "--id", "t", "--name", "slow", "--", *python(UNTIL_TOLD)]
    with subprocess.Popen([*STATEMACHINES, *verify]) as caller:
        eventually(lambda: "so far" in board.task().text)
        caller.kill()
    assert agreed(team, board).standing == "running"
    folder = team.root / team.project.journal.get(TASK, "t").data.running[0].folder
    if supervisor_too:
        os.kill(int(jobs.log_tail(folder, 1).split()[-1]), signal.SIGKILL)
    team.write(".statemachines/evidence/told", "")
    eventually(lambda: jobs.poll(folder, clear_up=False))
    files = set(folder.iterdir())
    assert f"{status} slow" in board.task().part("checks").text
    assert set(folder.iterdir()) == files
    assert agreed(team, board).standing == "idle"


def test_a_run_whose_process_was_killed_needs_resuming(repo, board):
    shop = Shop(repo)
    shop.script(worker=["hang()", FIX])
    with shop.project, shop.launch() as process:
        shop.tasks = shop.project.tasks
        shop.hanging()
        at_work = agreed(shop, board, "fix")
        process.kill()
        process.wait()
        left = agreed(shop, board, "fix")
        done = shop.run(None)
    assert (at_work.standing, at_work.next) == ("running", ())
    assert (left.standing, left.next) == ("waiting", ("statemachines task run --id fix",))
    page = board.task("fix")
    assert f"Branch {done.branch} Commit {done.commit[:12]}" in page.part("run").text
    assert "total.py" in page.part("change").text


def test_new_settings_count_before_any_command_has_taken_them_up(team, board):
    team.init(manualGates=["tried"])
    team.to_closable()
    assert agreed(team, board).standing == "waiting"
    team.settings(checks={"tests": {"command": TESTS}, "lint": {"command": ["true"]}}, requiredChecks=["lint"])
    assert agreed(team, board).standing == "idle"


def test_reasons_that_the_overview_leaves_out_are_a_link_away(team, board):
    team.init(manualGates=["tried"])
    team.to_closable()
    for child in ("a", "b", "c"):
        team.init(child, parent="t")
    assert '#waiting">and 2 more</a>' in board.get("/list", standing="waiting").body


@pytest.mark.parametrize("seed", range(2))
def test_wherever_a_task_wanders(repo, board, seed):
    team, chance = Team(repo), random.Random(seed)

    def play(id):
        for dispatch in team.tasks.inspect(id).dispatches[-1:]:
            if dispatch.kind == "review":
                verdict = chance.choice(["PASS", "PASS", "CHANGES_REQUIRED", "BLOCKED"])
                team.review(id, verdict, dispatch.id, findings=chance.choice([[], [], [HIGH]]))
            else:
                edit = {"src/app.py": chance.choice([GOOD, GOOD, BAD]) + f"# {time.time_ns()}\n"}
                team.run(dispatch.id, edit, chance.choice(["Status: COMPLETE"] * 4 + ["Status: BLOCKED", None]))

    def advance(id):
        view, head = team.tasks.inspect(id), team.project.journal.head()
        try:
            team.tasks.advance(id)
        except Refused:
            assert view.waiting or team.project.journal.head() > head, "it read idle, and cannot move"

    def obey(id):
        for command in team.tasks.inspect(id).commands[:1]:
            if not command.fill:
                run_command([*command.argv[1:], "--json"])

    moves = [
        *[play, advance] * 5,
        obey,
        obey,
        lambda id: team.write("docs/design.md", str(chance.randrange(2))),
        lambda id: team.tasks.recover(id, "Gone"),
    ]
    with team.project:
        team.init("t", manualGates=["tried"])
        team.reserve()
        team.init("u", parent=chance.choice([None, "t"]), fast=True)
        team.spend(1, "u", paths=["docs"])
        for _ in range(STEPS):
            with suppress(Failure):
                chance.choice(moves)(chance.choice("ttu"))
            agreed(team, board, "t")
            agreed(team, board, "u")
