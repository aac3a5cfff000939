"""A run that is stopped, or killed, at any moment."""

import asyncio
import json
import signal

import psutil
import pytest

from statemachines import AsyncProject, Refused
from tests.running.shop import (
    AGENTS,
    FIX,
    INTAKE,
    OBJECTIVE,
    PASS,
    POLISHED,
    THE_LONG_WAY,
    have_ended,
    killed_at_each_commit,
    until,
)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_worker_and_all_that_it_started(shop, how):
    shop.script(worker=["hang()", FIX])
    with shop.launch(OBJECTIVE, "--id", "fix", *AGENTS, "--json") as process:
        worker = shop.hanging()
        with pytest.raises(Refused, match="run-busy"):
            shop.run(None)
        assert not have_ended(worker)
        process.send_signal(how)
        assert json.loads(process.communicate()[0])["reasons"][0]["code"] == "interrupted"
    assert (process.returncode, have_ended(worker), shop.states()) == (130, True, ["FAILED"])
    assert shop.run(None).commit


def test_cancelling_the_coroutine_stops_the_worker(shop):
    shop.script(worker=["hang()"])

    async def main():
        async with AsyncProject.open(shop.root) as project:
            running = asyncio.create_task(project.tasks.run(OBJECTIVE, id="fix", worker="worker", reviewer="reviewer"))
            worker = await asyncio.to_thread(shop.hanging)
            running.cancel()
            await asyncio.to_thread(until, lambda: shop.states() == ["FAILED"])
            return worker

    assert have_ended(asyncio.run(main()))


@pytest.mark.parametrize(
    ("moves", "calls"),
    [
        ({"worker": ["hang()", FIX]}, (2, 1)),
        ({"worker": [f"{FIX}; hang()"]}, (1, 1)),
        ({"reviewer": ["hang()", PASS]}, (1, 2)),
    ],
)
def test_after_a_kill_the_old_agent_is_ended_first_and_finished_work_is_kept(shop, moves, calls):
    shop.script(**moves)
    with shop.launch() as process:
        agent = shop.hanging()
        process.kill()
    assert not have_ended(agent)
    at_each_step = []
    assert shop.run(None, on_step=lambda _: at_each_step.append(have_ended(agent))).commit
    assert all(at_each_step)
    assert (len(shop.calls("worker")), len(shop.calls("reviewer"))) == calls


def test_a_set_up_that_outlives_a_kill_is_ended(shop):
    agent = json.loads((shop.root / ".statemachines/project.json").read_text())["agents"]["worker"]["command"]
    shop.script(setup=["hang()"])
    shop.configure(setup=["sh", "-c", """echo 'handoff in Markdown to "x"' | "$@" """, "sh", *agent[:-1], "setup"])
    with shop.launch() as process:
        set_up = shop.hanging()
        process.kill()
    shop.configure(setup=[])
    assert shop.run(None).commit
    assert have_ended(set_up)


def test_a_deadline_stops_the_worker(shop, monkeypatch):
    shop.script(worker=["hang()"])
    intake = {**INTAKE, "limits": {"maxDurationMs": 600_000}}
    shop.project.tasks.init("fix", intake)
    monkeypatch.setattr(
        "statemachines.operations.tasks.running.turns.now_ms", lambda: 10**15 * (shop.folder / "hanging").exists()
    )
    assert "deadline" in shop.run(None).waiting[0].message
    assert not any(psutil.pid_exists(call["pid"]) for call in shop.calls("worker"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_each_journal_commit_repeats_nothing(shop, cli, when):
    shop.script(**THE_LONG_WAY)
    assert killed_at_each_commit(shop.project, when, OBJECTIVE, *AGENTS) > 25
    view = shop.run(None)
    assert (len(shop.calls("worker")), len(shop.calls("reviewer")), view.budget.spent) == (3, 2, 5)
    assert shop.git("show", f"{view.branch}:total.py") == POLISHED.strip()
    assert shop.git("rev-list", f"main..{view.branch}") == view.commit
    assert cli("verify", view.commit).exit_code == cli("journal", "verify").exit_code == 0


def test_a_person_who_settles_the_dispatch_from_elsewhere_stops_its_agent(shop):
    shop.script(worker=["hang()"])
    with shop.launch() as process:
        worker = shop.hanging()
        shop.project.tasks.recover("fix", "enough")
        process.communicate()
    assert (process.returncode, have_ended(worker)) == (1, True)
