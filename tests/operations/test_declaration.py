import asyncio
import inspect
import re
import subprocess
import sys

import pytest

from statemachines import AsyncProject, InvalidInput, Project
from statemachines.adapter.fronts import caller_of
from statemachines.kernel import documents
from statemachines.mcp.deriving import task_tools
from statemachines.mcp.schema import schema_of
from statemachines.operations.declaration import Caller
from statemachines.operations.tasks.verbs import Tasks
from tests.claude.hooks import PASSES, Agent, by_command
from tests.docs.blocks import blocks
from tests.tasks.team import Team


@pytest.fixture
def team(repo):
    made = Team(repo)
    yield made
    made.project.close()


def test_the_manuals_verb_reaches_every_front_from_its_one_declaration(team, cli, monkeypatch):
    team.init()
    coordinator = Agent(by_command(cli, monkeypatch), team.root, team.root.parent / "home")
    line = "statemachines task count --state INIT"
    assert coordinator.runs(line).codes == ["operator-only"]
    example = {}
    exec(blocks("docs/architecture.md", "python")[0], example)
    monkeypatch.setattr(Tasks, "count", example["count"], raising=False)

    async def awaited():
        async with AsyncProject.open() as project:
            return await project.tasks.count("DONE")

    assert (team.tasks.count(), asyncio.run(awaited())) == (1, 0)
    with pytest.raises(InvalidInput, match="state: must be one of"):
        team.tasks.count("FINISHED")
    assert cli(*line.split()[1:], "--json").json == {"count": 1}
    assert "Count the project's tasks." in cli("task", "--help").out
    tool = next(tool for tool in task_tools() if tool.name == "task_count")
    assert (tool.read_only, schema_of(tool.takes)["properties"]["state"]["enum"][0]) == (True, "INIT")
    assert tool.run(team.project, documents.load(tool.takes, {"state": "INIT"}, tool.name)) == {"count": 1}
    assert coordinator.runs(line) == PASSES


@pytest.mark.parametrize("service", ["tasks", "dispatches", "checks", "batches", "cycles", "machines"])
def test_each_verb_is_a_documented_method_and_a_coroutine_alike(repo, service):
    blocking, awaited = getattr(Project.open(), service), getattr(AsyncProject(Project.open()), service)
    for name in (name for name in dir(blocking) if not name.startswith("_")):
        method, coroutine = getattr(blocking, name), getattr(awaited, name)
        assert (inspect.ismethod(method), inspect.iscoroutinefunction(coroutine)) == (True, True), name
        assert inspect.signature(method) == inspect.signature(coroutine)
        assert method.__doc__, name


@pytest.mark.parametrize(
    ("line", "caller"),
    [
        ("task inspect --id t", Caller.READER),
        ("--json task --json advance", Caller.AGENT),
        ("task record --stage review", Caller.AGENT),
        ("task record --stage acceptance", Caller.PERSON),
        ("task record --stage=Acceptance", Caller.PERSON),
        ("task tolerate", Caller.PERSON),
        ("batch start", Caller.HOST),
        ("journal log", Caller.READER),
        ("journal import", Caller.PERSON),
        ("task no-such-verb", Caller.PERSON),
        ("no-such-command", Caller.PERSON),
    ],
)
def test_a_command_says_who_may_call_it(line, caller):
    assert caller_of(line.split()) is caller


USES = """
from statemachines import AsyncProject, Project

spent: int = Project.open().tasks.start("Fix", ["src"], fast=True).budget.spent
Project.open().tasks.start("Fix", ["src"], fast="yes")  # rejected
Project.open().dispatches.claim("d")  # rejected


async def main(project: AsyncProject) -> int:
    project.tasks.inspect("t").id  # rejected
    await project.batches.start("thread", 1)  # rejected
    return (await project.tasks.advance("t")).budget.spent
"""


def test_a_type_checker_knows_each_verb_blocking_and_awaited(tmp_path):
    (tmp_path / "user.py").write_text(USES)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    marked = {number for number, line in enumerate(USES.splitlines(), 1) if line.endswith("# rejected")}
    assert set(map(int, re.findall(r"^user\.py:(\d+): error", report, re.MULTILINE))) == marked, report


@pytest.mark.parametrize("collect", [set, iter, dict.fromkeys])
def test_python_takes_any_collection_of_paths(team, collect):
    team.settings()
    paths = collect(["src"])
    view = team.tasks.start("Mend it", paths.keys() if isinstance(paths, dict) else paths, fast=None)
    assert view.dispatches[0].write_paths == ("src",)
