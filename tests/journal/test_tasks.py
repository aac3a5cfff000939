"""The task protocol on each store: under races, under kills, and through the command line."""

import os
from collections import Counter
from itertools import count

import pytest

from statemachines import Project
from statemachines.evidence.holds import CHECKOUT
from statemachines.services.history import History
from statemachines.tasks.budget import BUDGET
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.task import TASK
from tests.journal.crowd import kills, race
from tests.journal.server import PASSWORD
from tests.tasks.team import GOOD, Team


@pytest.fixture
def team(repo, store, monkeypatch):
    monkeypatch.setenv("STATEMACHINES_STORE", store)
    made = Team(repo)
    with made.project:
        yield made
        assert History(made.project).verify().problems == ()


def opened(root, store):
    os.environ["STATEMACHINES_STORE"] = store
    return Project.open(root)


def reserve(number, start, root, store, tasks, request):
    with opened(root, store) as project:
        project.tasks.inspect(task := tasks[number % len(tasks)])
        start()
        project.tasks.reserve(task, request)


def claim(number, start, root, store, dispatch):
    with opened(root, store) as project:
        project.dispatches.show(dispatch)
        start()
        project.dispatches.claim(dispatch, f"session-{number}", f"call-{number}")


def losers(outcomes):
    assert outcomes.count("won") == 1, Counter(outcomes)
    return [outcome for outcome in outcomes if outcome != "won"]


def test_of_32_processes_in_a_tree_of_tasks_one_gets_the_last_slot(team, store):
    team.init("root", fast=True)  # which leaves two slots that are not kept for review or repair
    for child in ("left", "right"):
        team.init_audit(child, parent="root")
    team.spend(1, "left", "analysis")
    outcomes = race(reserve, team.root, store, ["left", "right"], {"kind": "analysis"})
    assert set(losers(outcomes)) == {("slot-protected",)}
    assert team.tasks.inspect("root").budget.spent == 2


def test_of_32_processes_one_gets_the_same_path(team, store):
    tasks = [team.init(f"t{number}").id for number in range(32)]
    outcomes = race(reserve, team.root, store, tasks, {"kind": "implementation", "writePaths": ["src/app.py"]})
    assert all("path-overlap" in codes for codes in losers(outcomes))
    assert len(team.project.journal.ids(DISPATCH)) == 1


def test_of_32_processes_one_gets_the_same_claim(team, store):
    team.init()
    dispatch = team.reserve()
    outcomes = race(claim, team.root, store, dispatch)
    assert set(losers(outcomes)) == {("already-claimed",)}
    assert team.project.journal.get(DISPATCH, dispatch).data.session == f"session-{outcomes.index('won')}"


def keep_working(round, acknowledge, root, store, intake):
    for number in count():
        with opened(root, store) as project:
            task = project.tasks.init(f"t{round}-{number}", intake).id
            acknowledge(("task", task, "Created"))
            dispatch = project.tasks.reserve(task, {"kind": "implementation", "writePaths": [task]}).id
            acknowledge(("dispatch", dispatch, "Created"))
            project.dispatches.claim(dispatch, "session", dispatch)
            acknowledge(("dispatch", dispatch, "Claim"))
            project.dispatches.fail(dispatch, "the worker gave up")
            acknowledge(("dispatch", dispatch, "Fail"))
            project.tasks.cancel(task, "not needed")
            acknowledge(("task", task, "Cancel"))


def test_a_killed_task_command_moved_all_its_machines_or_none(team, store):
    journal, seen = team.project.journal, 0
    for acknowledged in kills(keep_working, team.root, store, team.intake(), within=0.15):
        with journal.transaction() as tx:  # on PostgreSQL, waits for a commit that was sent before the kill
            for place in tx.ids(CHECKOUT):
                tx.get(CHECKOUT, place)
        entries = journal.entries(seen)
        assert set(acknowledged) <= {(entry.machine, entry.id, entry.event) for entry in entries}
        seen = entries[-1].seq
        with journal.reading() as reader:
            tasks = {entry.id: reader.get(TASK, entry.id).data for entry in entries if entry.machine == "task"}
            attempts = {attempt.id: attempt.state for task in tasks.values() for attempt in task.attempts}
            dispatches = {
                entry.id: reader.get(DISPATCH, entry.id).state for entry in entries if entry.machine == "dispatch"
            }
            held = {hold.dispatch for place in reader.list(CHECKOUT).values() for hold in place.data.holds}
            assert attempts == dispatches
            assert held == {id for id, state in dispatches.items() if state not in DISPATCH.final}
            assert all(reader.get(BUDGET, id).data.spent == len(task.attempts) for id, task in tasks.items())
        for dispatch in held:
            team.dispatches.fail(dispatch, "its orchestrator was killed")
        seen = journal.head()


def test_a_task_reaches_done_through_the_command_line(team, cli, repo):
    def ran(*words):
        done = cli(*words, "--json")
        assert done.exit_code == 0, done.out
        assert PASSWORD not in done.out
        return done.json

    def work(dispatch, handoff, edits=()):
        view = ran("dispatch", "claim", "--dispatch", dispatch, "--session", "s", "--tool-use", dispatch)
        for path, content in [*edits, (view["handoff"], handoff)]:
            team.write(path, content)
        ran("dispatch", "complete", "--dispatch", dispatch, "--agent-id", f"agent-{dispatch}")
        return ran("task", "advance", "--id", "t")

    started = ran("task", "start", "Answer correctly", "--id", "t", "--write", "src", "--check", "tests")
    reviewing = work(started["launch"]["dispatch"], "Status: COMPLETE\n", [("src/app.py", GOOD)])
    assert work(reviewing["launch"]["dispatch"], f"Status: COMPLETE\n{team.block()}")["state"] == "DONE"
    audit = ran("journal", "verify")
    assert audit["replayed"] == audit["instances"] > 0
    assert not any(PASSWORD.encode() in file.read_bytes() for file in repo.rglob("*") if file.is_file())
