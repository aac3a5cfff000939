import re
import subprocess
from pathlib import Path

import pytest

from statemachines.board.server import serving
from statemachines.operations import catalogue
from statemachines.tasks.task.table import TASK
from statemachines.workspace import jobs
from tests.board.running import STATEMACHINES, Client, eventually
from tests.charts.samples import FOLDER
from tests.tasks.team import GOOD, HIGH, Team, python

MARKUP = '<img src=x onerror="alert(1)">'
UNTIL_TOLD = """
import os, time
print("so", "far", flush=True)
while not os.path.exists(".statemachines/evidence/told"):
    time.sleep(0.02)
"""
RELEASE = """
name = "release"
initial = "draft"
final = ["shipped"]
states = ["draft", "staged", "shipped"]
transitions = [
  { trigger = "stage", source = "draft", dest = "staged" },
  { trigger = "ship", source = "staged", dest = "shipped" },
]
"""


def states_drawn(page, marked="state"):
    return re.findall(rf'class="node[^"]*\b{marked}\b[^"]*">\s*<g[^>]*><a xlink:title="([^"]*)"', page.body)


def test_a_task_is_followed_on_either_store(repo, store, monkeypatch):
    monkeypatch.setenv("STATEMACHINES_STORE", store)
    team = Team(repo)
    with team.project, serving(repo, port=0) as served:
        board = Client(served.url)
        assert "Nothing here yet" in board.get().text
        view = team.tasks.start("Answer correctly", ["src"], id="t")
        assert re.search("Answer correctly t 1/11 .* not launched .* Idle", board.get().part("WORK").text)
        team.claim(view.launch.dispatch)
        assert re.search(f"{view.launch.agent} dispatches .* is CLAIMED Running", board.get().part("WORK").text)
        team.run(view.launch.dispatch, {"src/app.py": GOOD})
        review = team.tasks.advance("t").launch.dispatch
        assert "Answer correctly" in board.get().part("REVIEW").text
        team.review(dispatch=review)
        team.tasks.advance("t")
        assert "Answer correctly" in board.get().part("DONE").text
        assert "Answer correctly" not in board.get().part("REVIEW").text
        assert states_drawn(board.task(), "current") == ["DONE"]


def test_the_board_finds_a_project_that_is_set_up_after_it_started(tmp_path):
    with serving(tmp_path, port=0) as served:
        board = Client(served.url)
        assert "statemachines task start" in board.get().text
        team = Team(tmp_path)
        with team.project:
            team.init()
        eventually(lambda: "Answer correctly" in board.get().text)


def test_gates_and_commands_are_those_that_inspect_gives(team, board):
    team.init(manualGates=["tried"])
    team.to_review()
    view, page = team.tasks.inspect("t"), board.task()
    for gate in view.gates:
        assert f" {'met' if gate.met else 'unmet'}: {gate.name}" in page.part("gates").text
        for reason in gate.reasons:
            assert f"{reason.message} {reason.code} {reason.fix} Copy" in page.part("gates").text
    assert view.next[0] in page.part("next").text


def test_what_waits_on_a_person_comes_first_until_they_act(team, board):
    team.init(manualGates=["tried"])
    team.to_closable()
    page = board.get()
    assert team.tasks.inspect("t").next[0] in page.part("waiting").text
    assert page.body.index('id="waiting"') < page.body.index('id="tasks"')
    assert "<title>(1) " in page.body
    team.tasks.accept("t", "I tried it")
    assert 'id="waiting"' not in board.get().body


def test_an_edit_shows_with_no_commit_and_so_does_its_undoing(team, board):
    team.init()
    team.to_closable()
    version = board.get().headers["etag"]
    team.write("src/app.py", "answer = 0\n")
    eventually(lambda: "tests has not run on the current" in board.request(board.target(), If_None_Match=version).text)
    team.write("src/app.py", GOOD)
    eventually(lambda: "has not run" not in board.get().text)


def test_an_unchanged_page_is_not_sent_again(team, board):
    team.init()
    eventually(lambda: board.request(board.target(), If_None_Match=board.get().headers["etag"]).status == 304)
    version = board.get().headers["etag"]
    team.tasks.checkpoint("t", "Moved")
    assert board.request(board.target(), If_None_Match=version).status == 200


def test_a_tasks_page_tells_its_story(team, board):
    team.init(acceptance=[{"id": "clear", "description": "It reads well"}])
    team.tasks.verify("t", "tests")
    worker = team.to_review()
    team.judge(verdict="CHANGES_REQUIRED", findings=[HIGH | {"file": "src/app.py", "line": 1}])
    team.init("child", parent="t")
    team.tasks.report("t", "partial", "Half way")
    page = board.task()
    assert states_drawn(page, "visited") == ["INIT", "WORK", "REVIEW"]
    assert states_drawn(page, "current") == ["WORK"]
    assert re.findall('class="taken"[^>]*>([A-Z][a-z][^<]*)', page.body) == [
        "ReserveWork",
        "RecordWork",
        "RequestChanges",
    ]
    lanes = f"check tests FAIL .* implementation COMPLETED .* {worker} .* check tests PASS .* review COMPLETED"
    assert re.search(lanes, page.part("timeline").text)
    assert f"HIGH open {HIGH['description']} src/app.py:1" in page.part("findings").text
    assert "AssertionError" in page.part("checks").text
    assert "FAIL It reads well" in page.part("criteria").text
    assert "partial Half way" in page.part("report").text
    assert {board.request(link).status for link in page.links("/show")} == {200}


@pytest.mark.parametrize(
    ("usages", "shown"),
    [
        ([{"tokens": 0, "costUsd": 0}], "Tokens 0 Cost $0.00"),
        ([{}], "Tokens unknown Cost unknown"),
        ([{"tokens": 1200, "costUsd": 0.5}, {"costUsd": 1}], "Tokens at least 1,200 unknown Cost $1.50"),
    ],
)
def test_unknown_is_not_zero(team, board, usages, shown):
    team.init()
    for usage in usages:
        team.implement(usage=usage)
    assert shown in board.task().part("spend").text


def test_other_peoples_words_stay_text(team, board):
    team.init(objective=MARKUP + "\u202e")
    team.tasks.verify("t", "echo", python(f"print({MARKUP!r})"))
    team.to_review(agent=MARKUP)
    team.judge(verdict="CHANGES_REQUIRED", findings=[HIGH | {"description": MARKUP, "file": MARKUP}])
    team.dispatches.fail(team.reserve(), MARKUP)
    team.tasks.report("t", "blocked", MARKUP)
    definition = team.write("own.toml", RELEASE.replace('"draft"', f"'{MARKUP}'").replace('"release"', f"'{MARKUP}'"))
    team.project.machines.new(str(definition), MARKUP)
    pages = [board.get(), board.task(), board.get("/list"), board.get(q=MARKUP), board.task(MARKUP)]
    for page in [*pages, board.get("/list", state=MARKUP), board.get("/show", machine=MARKUP, id=MARKUP)]:
        assert MARKUP in page.text
        assert "<img src=x" not in page.body
        assert "\u202e" not in page.body


def test_a_machine_of_ones_own_is_drawn_as_far_as_it_is_known(team, board):
    definition = str(team.write("release.toml", RELEASE))
    team.project.machines.new(definition, "../v1 & co")
    team.project.machines.send(definition, "../v1 & co", "stage")
    assert "release staged 1 ../v1 & co" in board.get().text
    (link,) = board.get().links("/show")
    assert states_drawn(board.request(link)) == ["draft", "staged"]
    with serving(team.root, port=0, machines=[catalogue.lifecycle(definition)]) as served:
        told = Client(served.url)
        assert states_drawn(told.request(told.get().links("/show")[0])) == ["draft", "staged", "shipped"]


def test_a_chart_is_drawn_with_each_current_leaf(team):
    chart = catalogue.lifecycle(str(FOLDER / "player.toml"))
    team.project.machines.new(chart, "p")
    for event in "power", "sneak", "power", "power":
        team.project.machines.send(chart, "p", event)
    for machines, current in ([chart], ["dark", "muted"]), ([], ["muted, dark (resume: muted, dark)"]):
        with serving(team.root, port=0, machines=machines) as served:
            assert sorted(states_drawn(Client(served.url).get("/show", machine="player", id="p"), "current")) == current


def test_looking_records_nothing_even_of_a_check_that_has_ended(team, board):
    team.init()
    caller = subprocess.Popen(
        [*STATEMACHINES, "task", "verify", "--id", "t", "--name", "slow", "--", *python(UNTIL_TOLD)]
    )
    eventually(lambda: "so far" in board.task().text)
    caller.kill()
    caller.wait()
    team.write(".statemachines/evidence/told", "")
    jobs.wait(team.root / team.project.journal.get(TASK, "t").data.running[0].folder)
    head = team.project.journal.head()
    assert "check slow" in board.get().part("INIT").text
    assert "so far" in board.task().part("checks").text
    assert team.project.journal.head() == head


def test_a_lost_journal_is_an_error_and_the_board_recovers_with_it(team, board, cli):
    team.init()
    assert board.get().status == 200
    team.project.close()
    folder = Path(team.project.workspace.store).parent
    away = folder.rename(folder.with_name("away"))
    reply = board.get()
    assert reply.status == 503
    assert "journal-missing" in reply.text
    assert cli("board", "--json").codes == ["journal-missing"]
    away.rename(folder)
    assert "Answer correctly" in board.get().text


@pytest.mark.parametrize(
    ("page", "query", "status"),
    [
        ("/show", {"machine": "task", "id": "nobody"}, 404),
        ("/show", {"machine": "\0", "id": "t"}, 404),
        ("/show", {}, 400),
        ("/show", {"machine": "task", "id": "t", "events": "-1"}, 400),
        ("/list", {"standing": "asleep"}, 400),
        ("/list", {"skip": "9" * 30}, 400),
    ],
)
def test_a_wrong_address_says_what_is_wrong(team, board, page, query, status):
    team.init()
    reply = board.get(page, **query)
    assert reply.status == status
    assert {404: "not-found", 400: "invalid-input"}[status] in reply.text
