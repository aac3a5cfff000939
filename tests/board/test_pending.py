import shlex
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

from statemachines import Project, Worker
from statemachines.board import wording
from tests.runtime.shop import ORDER, Approve, Charge, Order, approved

MARKUP = "<b>o</b>"


def test_pending_work_shows_on_its_instance_and_stuck_work_needs_a_person(board, cli):
    with Project.open() as project:
        (journal := project.ensure()).create(ORDER, "idle", Order())
        approved(journal, MARKUP)
        assert "after 24h in approval · due at" in board.get("/show", machine="order", id="idle").part("pending").text
        assert 'id="waiting"' not in board.get().body
        Worker(journal, [ORDER], {Charge: lambda effect, key: Approve()}).drain()
    overview, page = board.get(), board.get("/show", machine="order", id=MARKUP)
    assert "Charge in charging · stuck" in page.part("pending").text
    assert "work-stuck" in board.get("/list", standing="waiting", q="needs you").text
    for whole, panel in (overview, overview.part("waiting")), (page, page.part("pending")):
        assert ("wrong-state" in panel.text, "<title>(1) " in whole.body, MARKUP in whole.body) == (True, True, False)
    [retry] = overview.commands
    assert (page.standing, page.commands) == ("waiting", [retry])
    assert cli(*shlex.split(retry)[1:]).exit_code == 0
    assert "<title>(1) " not in board.get().body


def test_work_that_no_worker_takes_up_is_marked(board, monkeypatch):
    with Project.open() as project:
        approved(project.ensure(), "o")
    assert "overdue" not in board.get("/show", machine="order", id="o").text
    later = datetime.now(UTC) + timedelta(minutes=2)
    monkeypatch.setattr(wording, "datetime", Mock(wraps=datetime, now=lambda *_: later))
    assert "overdue" in board.get("/show", machine="order", id="o", events=2).part("pending").text
