import pytest

from statemachines.operations.watching.recorded import MAX_BYTES
from tests.tasks.team import python

SECRET = "hunter2"


def test_handoffs_logs_and_reports_are_served_as_plain_text(team, board):
    team.init()
    team.to_review(handoff="<script>alert(1)</script>\nStatus: COMPLETE\n")
    team.judge()
    team.tasks.report("t", "success", "Fixed for good")
    replies = [board.request(link) for link in board.task().links("/evidence")]
    assert {(r.status, r.headers["content-type"], r.headers["x-content-type-options"]) for r in replies} == {
        (200, "text/plain; charset=utf-8", "nosniff")
    }
    served = "".join(reply.body for reply in replies)
    for expected in ("<script>alert(1)</script>", "nccgs-review", '"exitCode": 0', "Summary: Fixed for good"):
        assert expected in served


def test_no_other_file_is_served(team, board):
    secret = team.write(".env", SECRET)
    team.write(".statemachines/evidence/tasks/t/unrecorded.txt", SECRET)
    team.init("other")
    others = team.run(team.reserve("other"), handoff=f"Status: COMPLETE\n{SECRET}").handoff
    team.init(sources=[".env"])
    for path in (".env", secret, "../repo/.env", ".statemachines/evidence/tasks/t/unrecorded.txt", others, "", "\0"):
        reply = board.get("/evidence", task="t", path=path)
        assert reply.status == 404
        assert SECRET not in reply.body
    assert board.get("/evidence", task="other", path=others).status == 200
    assert board.get("/static/../pages.py").status == 404


@pytest.mark.parametrize("change", ["rewritten", "linked", "deleted"])
def test_evidence_that_has_changed_is_withheld(team, board, change):
    team.init()
    log = team.tasks.verify("t", "other", python("print('as ' + 'recorded')")).log.path
    assert "as recorded" in board.task().text
    (team.root / log).unlink()
    if change == "rewritten":
        team.write(log, SECRET)
    elif change == "linked":
        (team.root / log).symlink_to(team.write(".env", SECRET))
    reply = board.get("/evidence", task="t", path=log)
    assert reply.status == 409
    assert "evidence-altered" in reply.text
    assert SECRET not in reply.body + board.task().body
    assert "The log is missing or has changed" in board.task().text


def test_of_a_huge_log_only_the_end_is_sent(team, board):
    team.init()
    log = team.tasks.verify("t", "noisy", python(f"print('first', 'x' * {3 * MAX_BYTES}, 'the ' + 'end')")).log.path
    body = board.get("/evidence", task="t", path=log).body
    assert body.startswith("[The first 2,097,167 bytes are left out.]")
    assert body.endswith("x the end\n")
    page = board.task()
    assert "x the end" in page.text
    assert len(page.body) < 100_000
    with (team.root / log).open("a") as file:
        file.write("more")
    assert board.get("/evidence", task="t", path=log).status == 409
