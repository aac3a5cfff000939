"""Nothing is retried unchanged, and the first command of a stop is all that it takes to move on."""

import itertools
import time

import pytest

from statemachines import Refused
from statemachines.kernel.world import World
from statemachines.tasks.commands import dispatching, limits, stepping
from statemachines.tasks.documents.intake import Limits
from statemachines.tasks.exploration.freedoms import FILE, contract_with
from statemachines.tasks.machines.budget import BUDGET, Charge
from statemachines.tasks.model import Place, Task
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Purpose
from tests.tasks.team import GOOD, HIGH

WRONG = "answer = 43\n"


def stop(team):
    try:
        view = team.tasks.advance("t")
    except Refused as refusal:
        return refusal.reasons
    assert view.launch is None
    return view.waiting


def launch(team):
    return team.tasks.advance("t").launch.dispatch


def start(team, edits=None, fast=True, **ending):
    team.run(team.tasks.start("Answer correctly", ["src"], id="t", fast=fast).launch.dispatch, edits, **ending)


def break_the_tests(team):
    team.write("src/app.py", GOOD)
    team.git("commit", "-qam", "Mend")
    start(team, {"src/app.py": WRONG})


def idle_repair(team):
    break_the_tests(team)
    team.run(launch(team))


def idle_repair_with_no_slot_left(team):
    idle_repair(team)
    team.run(team.tasks.reserve("t", purpose="repair").id)


def idle_repair_of_a_finding(team):
    start(team, {"src/app.py": GOOD})
    team.review(verdict="CHANGES_REQUIRED", findings=[HIGH], dispatch=launch(team))
    team.run(launch(team))


def failing_repairs(team):
    break_the_tests(team)
    for answer in (44, 45):
        team.run(launch(team), {"src/app.py": f"answer = {answer}\n"})


def idle_workers(team):
    start(team)
    team.run(team.tasks.reserve("t").id)


def worker_gave_up(team):
    start(team, handoff="Status: BLOCKED\nThe database is down.")


def workers_stop_short(team):
    start(team, fast=False, handoff="Status: PARTIAL")
    team.run(launch(team), handoff="Status: PARTIAL")


def needs_with_no_slot_left(team):
    start(team, handoff="Status: PARTIAL")
    team.run(launch(team), handoff="Status: PARTIAL\nNeeds: docs/design.md")


def note_saved_thrice(team):
    start(team, {"src/app.py": GOOD})
    for note in ("milk", "eggs", "flour"):
        team.review(dispatch=launch(team))
        team.write("TODO.txt", note)


def rejected_in_the_last_round(team):
    start(team, {"src/app.py": GOOD})
    for round in range(2):
        team.review(verdict="CHANGES_REQUIRED", dispatch=launch(team))
        team.run(launch(team), {"src/app.py": f"{GOOD}# {round}\n"})


def blocked_review(team):
    start(team, {"src/app.py": GOOD})
    team.review(verdict="BLOCKED", dispatch=launch(team))


def every_limit_at_once(team):
    team.init("parent", fast=True, limits={"maxCostUsd": 1})
    team.init(parent="parent", fast=True, limits={"maxDurationMs": 60_000})
    team.to_review(usage={"costUsd": 0, "durationMs": 1})
    handoff = f"Status: COMPLETE\n{team.block(verdict='CHANGES_REQUIRED')}"
    team.run(launch(team), handoff=handoff, usage={"costUsd": 2})


def deadline_and_time_ceiling(team):
    team.init()
    team.tasks.skip_baseline("t", "not needed")
    team.run(team.reserve(limits={"maxDurationMs": 1}), {"src/app.py": GOOD}, usage={"durationMs": 5})
    time.sleep(0.002)


def lost_handoff(team):
    start(team, {"src/app.py": GOOD})
    team.review(dispatch=launch(team))
    (team.root / team.tasks.inspect("t").dispatches[0].handoff).unlink()


def missing_artifact(team):
    team.init(requiredArtifacts=["out/build.txt"])
    team.to_closable()


def never_launched(team):
    start(team, {"src/app.py": GOOD})
    team.tasks.start("Write the docs", ["docs"], id="u")


@pytest.mark.parametrize(
    ("arrange", "codes", "purpose"),
    [
        (idle_repair, "nothing-changed check-missing", "repair"),
        (idle_repair_with_no_slot_left, "nothing-changed check-missing slot-protected", "repair"),
        (idle_repair_of_a_finding, "nothing-changed", "repair"),
        (failing_repairs, "check-missing slot-protected", "repair"),
        (idle_workers, "nothing-changed slot-protected", "implementation"),
        (worker_gave_up, "worker-blocked", "implementation"),
        (workers_stop_short, "worker-blocked", "implementation"),
        (needs_with_no_slot_left, "needs-paths slot-protected", "implementation"),
        (note_saved_thrice, "slot-protected", "review"),
        (rejected_in_the_last_round, "slot-protected review-rounds-exhausted", "review"),
        (blocked_review, "review-missing", "repair"),
        (every_limit_at_once, "review-missing spend-unknown slot-protected budget-exhausted", "repair"),
        (deadline_and_time_ceiling, "check-timed-out", "review"),
        (lost_handoff, "evidence-altered", "implementation"),
        (missing_artifact, "artifact-missing", "implementation"),
        (never_launched, "reader-writer-overlap", "review"),
    ],
)
def test_the_first_command_is_complete_and_moves_the_work(team, cli, arrange, codes, purpose):
    arrange(team)
    reasons = stop(team)
    assert [reason.code for reason in reasons] == codes.split()
    assert stop(team) == reasons
    command = reasons[0].commands[0]
    assert (command.fill, cli(*command.argv[1:]).exit_code) == ((), 0)
    launched = team.dispatches.show(launch(team))
    assert purpose == (launched.kind if launched.purpose == "delivery" else launched.purpose)


def test_room_for_a_worker_also_gives_failures_from_before_another_repair(team):
    start(team, {"src/app.py": WRONG})
    team.run(launch(team))
    assert stop(team)[0].code == "failed-before"
    team.tasks.extend("t", "once more", workers=1)
    assert team.dispatches.show(launch(team)).purpose == "repair"


def test_a_worker_that_made_progress_is_followed_unasked(team):
    start(team, fast=False, handoff="Status: PARTIAL")
    team.run(launch(team), {"src/app.py": WRONG}, handoff="Status: PARTIAL")
    assert launch(team)


@pytest.mark.parametrize("limit", [None, 1, 3])
def test_the_extension_always_pays_for_a_worker_and_its_review_and_a_repeat_adds_nothing(limit):
    spending = ("delivery", None), ("review", "review"), ("repair", "repair")
    for spent in itertools.chain.from_iterable(itertools.product(spending, repeat=n) for n in range(5)):
        world = World(None)
        for id, parent in (("parent", None), ("t", "parent")):
            task = Task(id=id, contract=contract_with(), place=Place("", "", "", ""), baseline="")
            stepping.create(world, task, parent)
        task = world.get(TASK, "t").data

        def charge(slot, asked=None, world=world):
            world.send(BUDGET, "t", Charge("", slot, asked))
            world.send(BUDGET, "parent", Charge("", None))

        def make_room(world=world):
            limits.make_room(world, "t", limits.Room(1, 1), "approved", FILE, 0)

        if limit:
            charge("review", Limits(limit))
        for name, slot in spent:
            kind, purpose = (Kind.REVIEW, Purpose.DELIVERY) if name == "review" else (Kind.ANALYSIS, Purpose(name))
            left = limits.left(world, task)
            is_open = not dispatching.obstacles(world, task, "", kind, purpose, (), 0)
            assert name == "delivery" or is_open == bool(left.reviews if name == "review" else left.workers)
            if not is_open:
                make_room()
            charge(slot)
        make_room()
        budgets = world.all(BUDGET)
        make_room()
        assert world.all(BUDGET) == budgets
        charge(None)
        charge("review")


def test_the_budget_shows_what_advance_can_spend(team, cli):
    view = team.tasks.start("Answer correctly", ["src"], id="t", fast=True)
    assert (view.budget.limit, view.budget.left._asdict()) == (6, {"dispatches": 4, "workers": 2, "reviews": 2})
    assert "1 of 5 dispatches (left for workers: 2, for reviews: 2)" in cli("task", "inspect", "--id", "t").out
    with team.invalid("--workers"):
        team.tasks.extend("t", "for nothing")


@pytest.mark.parametrize("is_edited", [False, True])
def test_acceptance_closes_the_task_only_if_nothing_else_is_open(team, is_edited):
    team.policy(acceptanceRequired=True)
    start(team, {"src/app.py": GOOD})
    team.review(dispatch=launch(team))
    assert stop(team)[0].commands[0].fill == ("TEXT",)
    if is_edited:
        team.write("src/app.py", GOOD + "# later\n")
    view = team.tasks.accept("t", "It works for me")
    assert (view.state, view.budget.spent) == ("REVIEW" if is_edited else "DONE", 2)


@pytest.mark.parametrize(
    "line",
    [
        "task cancel --id t --reason TEXT",
        "task accept --id t --statement <TEXT>",
        "task widen --id t --write docs PATH",
        "task reserve --id t --write PATH...",
        "task start OBJECTIVE --write docs",
        "task verify --id t --name unit -- COMMAND",
        "checks add unit -- COMMAND",
        "journal export --out FILE",
        "codex decide --answer TEXT",
        "batch lose --thread e --batch b --reason TEXT",
    ],
)
def test_an_unfilled_placeholder_is_invalid_input(team, cli, line):
    team.init()
    head = team.project.journal.head()
    ran = cli("--json", *line.split())
    assert (ran.exit_code, team.project.journal.head()) == (2, head)
    assert "is a placeholder" in ran.json["reasons"][0]["message"]


def test_words_that_only_resemble_a_placeholder_are_taken(team):
    team.tasks.start("Mend the OBJECTIVE", ["./PATH"], id="t")
    assert team.tasks.checkpoint("t", "TEXT fields are done").write_paths == ("PATH",)


def first_command_clears(cli, call, *codes):
    with pytest.raises(Refused) as stop:
        call()
    assert set(stop.value.codes) == set(codes)
    assert cli(*stop.value.reasons[0].commands[0].argv[1:]).exit_code == 0
    return stop.value.reasons


@pytest.mark.parametrize("most", [2, 4])
def test_one_command_cancels_just_the_unlaunched_reservations_in_the_way(team, cli, most):
    team.policy(maxParallelWorkers=most)
    for path in ["lib", "src", "docs"][:most]:
        team.tasks.start("Other", [path], id=path)
    codes = ["path-overlap", *["too-many-workers"] * (most == 2)]
    first_command_clears(cli, lambda: team.tasks.start("Mine", ["src", "docs"], id="t"), *codes)
    assert team.tasks.start("Mine", ["src", "docs"], id="t").launch
    assert team.tasks.inspect("lib").dispatches[0].state == "RESERVED"


@pytest.mark.parametrize("is_launched_meanwhile", [False, True])
def test_one_command_passes_a_limit_and_an_unlaunched_reservation(team, cli, is_launched_meanwhile):
    team.init(fast=True)
    team.spend(2)
    other = team.tasks.start("Other", ["src"], id="other").launch.dispatch
    waiting = team.tasks.inspect("t").waiting
    if is_launched_meanwhile:
        team.claim(other)
        assert cli(*waiting[0].commands[0].argv[1:]).exit_code == 0
        assert team.dispatches.show(other).state == "CLAIMED"
    else:
        assert first_command_clears(cli, lambda: team.tasks.advance("t"), "slot-protected", "path-overlap") == waiting
        assert team.tasks.advance("t").launch


def test_one_command_gives_more_time_to_every_check_that_ran_out_of_it(team, cli):
    slow = {"command": ["sleep", "0.4"], "timeoutMs": 100}
    team.settings(checks={"tests": slow, "lint": slow}, requiredChecks=["lint"])
    first_command_clears(cli, lambda: team.tasks.start("Answer", ["src"], id="t"), "check-unusable")
    assert team.tasks.advance("t").launch
    assert cli("checks", "add", "tests", "--also", "lint").exit_code == 2


def test_a_stop_prints_the_same_advice_once(team, cli):
    failing_repairs(team)
    cause, limit = stop(team)
    assert cause.commands[0] == limit.commands[0]
    shown = cli("task", "inspect", "--id", "t").out.partition("Waiting for a person")[2].partition("\n\n")[0]
    assert (cause.message in shown, shown.count(str(limit.commands[0]))) == (True, 1)
