import asyncio

import pytest

from statemachines import AsyncProject, Refused
from tests.tasks.team import GOOD, Team, python


@pytest.fixture
def team(repo):
    return Team(repo)


def test_of_100_coroutines_racing_for_a_claim_one_wins(team):
    team.init()
    dispatch = team.reserve()

    async def race():
        async with AsyncProject.open() as project:
            claims = (project.dispatches.claim(dispatch, "session", f"call-{number}") for number in range(100))
            return await asyncio.gather(*claims, return_exceptions=True)

    refusals = [outcome for outcome in asyncio.run(race()) if isinstance(outcome, Refused)]
    assert [refusal.codes for refusal in refusals] == [("already-claimed",)] * 99


def test_the_loop_runs_during_a_check_and_cancelling_ends_it(team):
    waits = "import time; exec(open('src/app.py').read()); assert answer == 42; open('../began', 'w'); time.sleep(600)"
    team.settings(checks={"tests": {"command": python(waits)}})
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})

    async def cancel_midway():
        project = await AsyncProject.open()
        advancing = asyncio.create_task(project.tasks.advance("t"))
        while not (team.root.parent / "began").exists():
            await asyncio.sleep(0.01)
        assert (await project.tasks.inspect("t")).checks[0].status == "RUNNING"
        advancing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await advancing
        await project.close()

    asyncio.run(cancel_midway())
    view = team.tasks.inspect("t")
    assert (view.checks[0].status, view.budget.spent) == ("FAIL", 1)
