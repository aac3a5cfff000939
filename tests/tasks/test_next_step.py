"""`inspect`, `advance` and the board give one answer."""

import time

import pytest

from statemachines import Refused
from statemachines.operations.watching.overview import Overview
from tests.evidence.test_holds import receive
from tests.tasks.team import GOOD


def spent_budget(team):
    team.init(fast=True)
    team.spend(2)


def writer_on_its_paths(team):
    team.init()
    team.spend(1)
    team.tasks.start("Other", ["src/app.py"], id="u")


def writer_before_its_checks(team):
    team.init()
    team.implement()
    team.tasks.start("Other", ["docs"], id="u")


def batch_before_its_review(team):
    team.init()
    team.to_review()
    receive(team, "docs").start("e", "b1")


def passed_deadline(team):
    team.settings()
    team.init()
    team.settings(checks={"tests": {"command": ["true"]}})
    team.tasks.skip_baseline("t", "not needed")
    team.run(team.reserve(limits={"maxDurationMs": 1}), {"src/app.py": GOOD})
    time.sleep(0.002)


@pytest.mark.parametrize(
    ("arrange", "code"),
    [
        (spent_budget, "slot-protected"),
        (writer_on_its_paths, "path-overlap"),
        (writer_before_its_checks, "reader-writer-overlap"),
        (batch_before_its_review, "reader-writer-overlap"),
        (passed_deadline, "check-timed-out"),
    ],
)
def test_what_stops_advance_is_shown_beforehand(team, arrange, code):
    arrange(team)
    view = team.tasks.inspect("t")
    cards = {card.id: card for card in Overview(team.project).summary().waiting.cards}
    with pytest.raises(Refused) as refusal:
        team.tasks.advance("t")
    assert refusal.value.codes == (code,)
    assert view.waiting == cards["t"].waiting == refusal.value.reasons
    assert view.next == tuple(map(str, view.waiting[0].commands))


def test_a_writer_elsewhere_in_its_paths_does_not_hold_up_a_repair(team):
    team.init()
    team.implement(source="answer = 43\n")
    team.tasks.verify("t", "tests")
    team.tasks.start("Other", ["src/other.py"], id="u")
    assert team.tasks.inspect("t").waiting == ()
    assert team.tasks.advance("t").dispatches[-1].write_paths == ("src/app.py",)
