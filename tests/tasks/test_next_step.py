"""`inspect`, `advance` and the board give one answer."""

import time

import pytest

from statemachines import Refused
from statemachines.operations.watching.index import Selection
from statemachines.operations.watching.overview import Overview
from tests.evidence.shop import Shop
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
    cards = {card.id: card for card in Overview(team.project).group(Selection()).cards}
    with pytest.raises(Refused) as refusal:
        team.tasks.advance("t")
    assert refusal.value.codes == (code,)
    assert view.waiting == cards["t"].waiting == refusal.value.reasons
    remedies = tuple(map(str, view.waiting[0].commands))
    assert view.next == (("statemachines task advance --id t",) if view.waiting[0].retryable else remedies)


@pytest.mark.parametrize(
    ("script", "code"), [(None, "check-failed"), ("#!/bin/sh\necho x >> stray.txt\n", "check-changed-source")]
)
def test_a_check_that_cannot_judge_the_work_is_shown_until_it_is_tried_again(repo, script, code):
    shop = Shop(repo, {"check.sh": "#!/bin/sh\n"})
    (repo / "check.sh").chmod(0o755)
    shop.checks.add("tests", ["./check.sh"])
    shop.work(shop.start("check.sh"), {"check.sh": script})
    with pytest.raises(Refused, match=code) as refusal:
        shop.tasks.advance("t")
    view = shop.tasks.inspect("t")
    assert view.waiting == refusal.value.reasons
    assert "statemachines task advance --id t" in view.next


def test_a_writer_elsewhere_in_its_paths_does_not_hold_up_a_repair(team):
    team.init()
    team.implement(source="answer = 43\n")
    team.tasks.verify("t", "tests")
    team.tasks.start("Other", ["src/other.py"], id="u")
    assert team.tasks.inspect("t").waiting == ()
    assert team.tasks.advance("t").dispatches[-1].write_paths == ("src/app.py",)
