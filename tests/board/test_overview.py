"""The index behind the overview, with more tasks than a page shows."""

import sqlite3
from contextlib import closing

import pytest

from statemachines.evidence.standing import Standing
from statemachines.operations.watching import follower
from statemachines.operations.watching.index import UNREAD, Selection
from statemachines.operations.watching.overview import Overview
from statemachines.workspace.snapshot import Snapshots
from tests.board.crowd import crowded
from tests.board.running import eventually
from tests.journal.stores import run_sql

WAITING, RUNNING, HELD, IDLE, ENDED = Standing


@pytest.fixture
def crowd(repo):
    team = crowded(repo, 65)
    with team.project:
        yield team


def settled(overview):
    while overview.standings()[UNREAD]:
        overview.patrol(1)
    return overview


def ids(group):
    return [card.id for card in group.cards]


def test_every_task_that_waits_is_found_however_long_ago_it_moved(crowd, monkeypatch):
    monkeypatch.setattr(follower, "_PROMPT_SECONDS", 0)
    overview = Overview(crowd.project)
    assert overview.summary().standings[UNREAD] > 0
    assert settled(overview).standings() == {WAITING: 14, RUNNING: 7, HELD: 0, IDLE: 7, ENDED: 37, UNREAD: 0}
    waiting = {task.id for task in crowd.tasks.list() if crowd.tasks.inspect(task.id).waiting}
    assert set(ids(overview.group(Selection(standing=WAITING), size=100))) == waiting


def test_an_edit_reaches_a_task_that_no_page_shows(team, board):
    team.init()
    team.to_closable()
    assert "<title>(1)" not in board.get().body
    team.policy(maxParallelWorkers=7)
    eventually(lambda: "<title>(1)" in board.get("/list", state="DONE").body)


def test_a_page_reads_only_what_it_shows_and_scans_a_checkout_once(crowd, monkeypatch):
    overview = settled(Overview(crowd.project))
    crowd.tasks.checkpoint("original-idle", "Moved")
    read, scans, card, take = [], [], follower.cards.card, Snapshots.take
    monkeypatch.setattr("statemachines.operations.watching.glance.SNAPSHOT_SECONDS", 600)
    monkeypatch.setattr(follower.cards, "card", lambda *given: read.append(given[1].id) or card(*given))
    monkeypatch.setattr(Snapshots, "take", lambda *given: scans.append(given) or take(*given))
    summary = overview.summary()
    assert set(read) == {id for group in (summary.waiting, *summary.tasks) for id in ids(group)}
    assert ids(summary.tasks[1])[0] == "original-idle"
    assert len(scans) == 1


def test_search_takes_in_every_task_and_every_word(crowd):
    crowd.init("old", objective="Réparer la Caisse")
    crowd.tasks.cancel("old", "Not needed")
    overview = Overview(crowd.project)
    assert ids(overview.group(Selection(), "CAISSE réparer")) == ["old"]
    assert (
        ids(overview.group(Selection(), "reparer"))
        == ids(overview.group(Selection(), "re\u0301parer ended"))
        == ["old"]
    )
    assert settled(overview).group(Selection(), "Needs you").total == overview.standings()[WAITING] == 14
    assert overview.group(Selection(), "caisse DONE").total == 0
    assert overview.group(Selection(), "that is done").total == 37


def test_the_pages_of_a_list_cover_it_once(crowd, board):
    seen, page = [], board.get("/list", machine="task", state="DONE")
    while True:
        seen += page.links("/show")
        if "Older" not in page.text:
            break
        page = board.request(page.links("/list")[-1])
    assert len(seen) == len(set(seen)) == 37


def test_a_long_absence_is_caught_up_with(crowd, monkeypatch):
    overview = settled(Overview(crowd.project))
    monkeypatch.setattr(follower, "_MOST_EVENTS", 2)
    for id in ("original-new", "original-waiting"):
        crowd.tasks.cancel(id, "Not needed")
    crowd.init("later")
    assert settled(overview).summary() == settled(Overview(crowd.project)).summary()
    assert overview.standings()[ENDED] == 39


def test_an_extended_budget_ends_the_wait(team):
    team.init(limits={"maxDispatches": 5})
    team.spend(1)
    overview = Overview(team.project)
    assert overview.standings()[WAITING] == 1
    team.tasks.extend_dispatch("t", to=9, reason="Approved")
    assert settled(overview).standings()[IDLE] == 1


def test_a_task_that_cannot_be_read_is_shown_and_hides_no_other(team):
    team.init("sound")
    team.init("broken")
    run_sql(team.project.workspace.store, "UPDATE journal_instances SET data = '{}' WHERE id = 'broken'")
    for search in ("", "task"):
        cards = {card.id: card for card in Overview(team.project).summary(search).waiting.cards}
        assert cards["broken"].waiting[0].code == "definition-mismatch"
        assert cards["sound"].label.title == "Answer correctly"


def test_a_journal_put_back_to_an_earlier_copy_is_read_afresh(team):
    team.init("kept")
    overview = Overview(team.project)
    with closing(sqlite3.connect(team.project.workspace.store)) as live, closing(sqlite3.connect(":memory:")) as copy:
        live.backup(copy)
        team.init("undone")
        assert ids(overview.group(Selection())) == ["undone", "kept"]
        copy.backup(live)
    assert ids(overview.group(Selection())) == ["kept"]
