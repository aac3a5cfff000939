import json
import re
import tarfile
from pathlib import Path

import pytest
from attrs import frozen

from statemachines import Lifecycle, Project, on
from statemachines.board.server import serving
from statemachines.operations import catalogue
from tests.board.running import Client, commands_of, eventually
from tests.charts.samples import FOLDER
from tests.evidence.test_released_tasks import STORED
from tests.tasks.team import GOOD, HIGH, Team, python

MARKUP = '<img src=x onerror="alert(1)">'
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


@frozen
class Notes:
    text: str


@frozen
class Stage:
    pass


@frozen
class Ship:
    pass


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
            assert f"{reason.message} {reason.code}" in page.part("gates").text
    assert page.commands == page.part("next").commands == list(view.next)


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


def test_a_chart_whose_leaf_was_renamed_has_a_current_one(team):
    text = (FOLDER / "player.toml").read_text()
    old = catalogue.lifecycle(str(FOLDER / "player.toml"))
    new = catalogue.lifecycle(str(team.write("new.toml", text.replace("muted", "silent"))))
    new.version, new.upgrades = 2, {1: lambda state, data: (state.replace("muted", "silent"), data)}
    team.project.machines.new(old, "p")
    for event in "power", "sneak", "power", "power":
        team.project.machines.send(old, "p", event)
    with serving(team.root, port=0, machines=[new]) as served:
        page = Client(served.url).get("/show", machine="player", id="p")
    assert sorted(states_drawn(page, "current")) == ["dark", "silent"]


def test_an_instance_is_shown_under_its_states_new_names(team):
    def release(names, **more):
        first, second, last = names
        rows = [on(Stage, first, second), on(Ship, second, last)]
        return Lifecycle("release", Notes, initial=first, final=[last], transitions=rows, **more)

    renames = {"draft": "writing", "staged": "candidate"}
    old = release(["draft", "staged", "shipped"])
    new = release([*renames.values(), "shipped"], version=2, upgrades={1: lambda state, data: (renames[state], data)})
    team.project.journal.create(old, "v1", Notes(MARKUP))
    team.project.journal.send(old, "v1", Stage())
    with serving(team.root, port=0, machines=[new]) as served:
        board = Client(served.url)
        assert "release candidate 1 v1 candidate" in board.get().text
        page = board.get("/show", machine="release", id="v1")
    assert "v1 candidate release" in page.text
    assert (states_drawn(page, "visited"), states_drawn(page, "current")) == (["writing", "candidate"], ["candidate"])
    assert json.loads(page.part("data").text.removeprefix("Data")) == {"text": MARKUP}
    with serving(team.root, port=0, machines=[release([*renames.values(), "shipped"])]) as served:
        page = Client(served.url).get("/show", machine="release", id="v1")
    assert "definition-mismatch" in page.part("misfit").text
    assert states_drawn(page, "current") == ["staged"]


def test_the_path_is_whole_however_long_the_history(team, board):
    rows = [on(Stage, "draft", "staged"), on(Ship, "staged", "shipped"), on(Stage, ["staged", "shipped"], None)]
    machine, journal = Lifecycle("release", Notes, initial="draft", transitions=rows), team.project.journal
    journal.create(machine, "v1", Notes("first"))
    for events, visited in (([Stage()] * 1100, ["draft", "staged"]), ([Ship()] + [Stage()] * 40, ["shipped"])):
        with journal.transaction() as transaction:
            for event in events:
                transaction.send(machine, "v1", event)
        page = board.get("/show", machine="release", id="v1", events=5000)
        assert states_drawn(page, "visited") == list(dict.fromkeys(["draft", "staged", *visited]))
    assert re.findall('class="taken"[^>]*>([A-Z][a-z][^<]*)', page.body) == ["Stage", "Ship"]
    assert "The 142 earlier events" in page.part("history").text
    assert '"text": "first"' in page.part("data").text


def test_a_dispatch_leads_back_to_its_task(team, board):
    team.init()
    page = board.get("/show", machine="dispatch", id=team.reserve())
    assert "Answer correctly" in board.request(page.links("/show")[0]).text


@pytest.mark.parametrize("stage", ["claimed", "in-review", "done"])
def test_a_task_from_the_first_release_has_its_page(tmp_path, stage):
    with tarfile.open(STORED) as archive:
        archive.extractall(tmp_path, filter="data")
    with serving(tmp_path / stage, port=0) as served, Project.open(tmp_path / stage) as project:
        page, view = Client(served.url).task(), project.tasks.inspect("t")
    assert (page.standing, page.commands) == (view.standing, commands_of(view))
    assert stage == "claimed" or "PASS tests" in page.part("checks").text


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
