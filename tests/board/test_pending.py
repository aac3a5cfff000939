from statemachines import Project, Worker
from tests.runtime.shop import ORDER, Approve, Charge, Order, approved

MARKUP = "<b>o</b>"


def test_pending_work_shows_on_its_instance_and_stuck_work_on_the_overview(board):
    with Project.open() as project:
        (journal := project.ensure()).create(ORDER, "idle", Order())
        approved(journal, MARKUP)
        assert "after 24h in approval · due at" in board.get("/show", machine="order", id="idle").part("pending").text
        assert 'id="pending"' not in board.get().body
        Worker(journal, [ORDER], {Charge: lambda effect, key: Approve()}).drain()
    for page in board.get(), board.get("/show", machine="order", id=MARKUP):
        assert "Charge in charging · stuck" in (panel := page.part("pending")).text
        assert ("wrong-state" in panel.text, "journal retry --machine order" in panel.text) == (True, True)
        assert MARKUP not in page.body
