import re

import pytest

from tests.board.test_pages import MARKUP, states_drawn
from tests.cer.controller import Controller

SETTLED = {"mark": "confirmed", "statement": "As in the plan", "source": "the plan"}
PREFLIGHT = dict.fromkeys(("endpoint", "sources", "boundary", "permissions", "acceptance"), SETTLED)
NOBODY = {"complete": True}


def start(project, name="Rename the flag", **changes):
    charter = {"name": name, "controller": "c", "listing": NOBODY, "anchor": {"outcome": name}, "preflight": PREFLIGHT}
    return project.cycles.start(charter | changes)


def send_batch(project, id, objective):
    view = project.cycles.create_role(id, "E1", NOBODY)
    project.cycles.created(id, "e")
    where = {"threadId": "e", "role": "E1", "targetRoot": view.target_root, "returnTarget": view.controller}
    project.cycles.ready(id, where | {"title": view.roles[-1].title, "zeroWrite": True})
    payload = {"objective": objective, "allowedScope": ["src/"], "acceptance": ["tests pass"], "stopConditions": ["no"]}
    return project.cycles.send(id, {"payload": payload, "simple": True}).open[-1].packet


@pytest.fixture
def project(team):
    return team.project


def test_a_cycles_question_waits_on_a_person_until_it_is_answered(project, board):
    view = start(project, preflight=PREFLIGHT | {"boundary": {}})
    for page in (board.get(), board.get("/show", machine="cycle", id=view.id)):
        assert view.questions[0] in page.part("waiting").text
        assert view.next[0] in page.part("waiting").text
    project.cycles.decide(view.id, {"answers": ["One flag"]})
    assert 'id="waiting"' not in board.get().body
    assert re.search("CER cycles STARTING 1 Rename the flag .* Idle", board.get().text)


def test_the_result_that_waits_to_be_judged_is_shown(project, board):
    controller = Controller(project)
    controller.start()
    controller.staff("E1")
    controller.order()
    controller.hear(result={"summary": f"Renamed {MARKUP}", "files": ["a.py", "b.py"], "tests": {"failed": 0}})
    page = board.get("/show", machine="cycle", id=controller.id)
    assert page.part("result").text.endswith(f"summary Renamed {MARKUP} files a.py b.py tests failed 0")
    assert "<img src=x" not in page.body
    assert page.commands == list(project.cycles.status(controller.id).next)
    assert page.fields == ["FILE"]


def test_a_cycle_is_followed_from_its_first_batch_to_its_stop(project, board):
    id = start(project, f"Escape {MARKUP}").id
    packet = send_batch(project, id, f"Mend {MARKUP}")
    assert re.search("POST_DISPATCH_PARKED cycle 01 0/2 repairs E1: Mend .* Running", board.get().text)
    project.batches.receive(packet.thread_id, packet)
    page = board.get("/show", machine="cycle", id=id)
    assert states_drawn(page, "current") == ["POST_DISPATCH_PARKED"]
    assert f"work OUT Mend {MARKUP} {packet.batch_id} to E1" in page.part("batches").text
    assert "<img src=x" not in page.body + board.get().body
    assert "RECEIVED" in board.request(page.part("batches").links("/show")[0]).text

    project.cycles.lose(id, "The executor crashed")
    assert "recovery-required" in board.get().part("waiting").text
    project.cycles.stop(id, {"writer": "stopped", "workspace": "unchanged", "evidence": "read back"})
    assert "STOPPED" in board.get("/list", standing="ended", q="escape").text


def test_only_a_result_that_counts_reads_as_accepted(project, board):
    controller = Controller(project)
    controller.start()
    controller.staff("E1")
    controller.result()
    controller.review(blockers=["It still says --dry"], outcome_verdict="fail")
    controller.dispose(acceptance_blockers=["It still says --dry"], summary=MARKUP, files=["a.py"], checks=["1 failed"])
    text = board.get("/show", machine="cycle", id=controller.id).part("batches").text
    assert f"Has defects It still says --dry said {MARKUP} files a.py check 1 failed" in text
    assert ("outcome fail" in text, "accepted" in text) == (True, False)
