"""Commands on small and large inputs, through each interface that offers them: Python, the CLI and MCP."""

import itertools
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from statemachines import Project
from statemachines.drawing.diagram import draw
from statemachines.kernel import analysis
from statemachines.operations import catalogue
from tests.benchmarks.bench_snapshot import make_repository
from tests.benchmarks.harness import Row, interleave, timed
from tests.cer.controller import ON_COURSE, Controller
from tests.mcp_server.client import Server
from tests.proofs.conftest import Author
from tests.tasks.team import GOOD, Team


def command(root, *words):
    program = Path(sys.executable).with_name("statemachines")
    return partial(subprocess.run, [program, *words], cwd=root, stdout=subprocess.DEVNULL, check=True)


def task_commands(team, stack):
    """On the task `t`, once `advance` has run its check and waits for a reviewer."""
    server, tasks = stack.enter_context(closing(Server(team.root))), team.tasks
    stack.enter_context(team.project)
    tasks.advance("t")

    def tool(verb, arguments):
        assert server.call(f"task_{verb}", **arguments).keys() != {"reasons"}

    def everywhere(verb, **arguments):
        options = [word for name, value in arguments.items() for word in (f"--{name}", value)]
        return {
            "Python": partial(getattr(tasks, verb), **arguments),
            "CLI": command(team.root, "task", verb, *options),
            "MCP": partial(tool, verb, arguments),
        }

    return {
        **{f"task {verb}": everywhere(verb, id="t") for verb in ("inspect", "advance", "diff")},
        "task report": everywhere("report", id="t", outcome="partial", summary="So far"),
        "task list": everywhere("list"),
    }


def begun(root):
    team = Team(root)
    team.init(limits={"maxDispatches": 10_000})
    team.implement()
    return team


def dispatches(root, count, stack):
    team = begun(root)
    for _ in range(count - 1):
        team.implement()
    return task_commands(team, stack)


def children(root, count, stack):
    team = begun(root)
    for number in range(count):
        team.init(f"child-{number}", parent="t")
        team.implement(f"child-{number}")
    return task_commands(team, stack)


def files(root, count, stack):
    make_repository(root, count)
    return task_commands(begun(root), stack)


def edits(root, count, stack):
    edited = make_repository(root, 2000)[:count]
    team = Team(root)
    team.init()
    dispatch = team.reserve(paths=["."])
    team.run(dispatch, {"src/app.py": GOOD} | {file: f"{file.read_text()}more = 1\n" for file in edited})
    return task_commands(team, stack)


def commits(root, count, stack):
    author = Author(root)
    stack.enter_context(author.project)
    for number in range(count):
        author.ship({"src/list.txt": f"{number}\n"}, id=f"t{number}")
    span = f"HEAD~{count}..HEAD"
    return {"verify": {"Python": partial(author.project.proofs.verify, span), "CLI": command(root, "verify", span)}}


def line_of(root, count):
    """The file of a machine with that many states in a row."""
    names = [f"step-{number}" for number in range(count)]
    rows = [{"trigger": "next", "source": one, "dest": two} for one, two in itertools.pairwise(names)]
    rows.append({"trigger": "note", "source": "*", "dest": "="})
    file = str(root / "line.json")
    table = {"name": "line", "initial": names[0], "final": names[-1:], "states": names, "transitions": rows}
    Path(file).write_text(json.dumps(table))
    return file


def instances(root, count, stack):
    file = line_of(root, 50)
    project, machine = stack.enter_context(Project.open(root)), catalogue.lifecycle(file)
    with project.ensure().transaction():
        for number in range(count):
            project.machines.new(machine, f"one-{number}")
    return {
        "machine list --limit 50": {
            "Python": partial(project.machines.list, machine, limit=50),
            "CLI": command(root, "machine", "list", file, "--limit", "50"),
        },
        "machine diff": {
            "Python": partial(project.machines.diff, machine, machine),
            "CLI": command(root, "machine", "diff", file, file),
        },
        "worker --drain": {"CLI": command(root, "worker", file, "--drain")},
    }


def states(root, count, stack):
    file = line_of(root, count)
    project, machine = stack.enter_context(Project.open(root)), catalogue.lifecycle(file)
    project.machines.new(machine, "one")
    return {
        "machine send": {
            "Python": partial(project.machines.send, machine, "one", "note"),
            "CLI": command(root, "machine", "send", file, "--id", "one", "note"),
        },
        "machine check": {"Python": partial(analysis.check, machine), "CLI": command(root, "machine", "check", file)},
        **{
            f"diagram --format {format}": {
                "Python": partial(draw, machine, format),
                "CLI": command(root, "diagram", file, "--format", format),
            }
            for format in ("mermaid", "svg")
        },
    }


def batches(root, count, stack):
    controller = Controller(stack.enter_context(Project.open(root)))
    controller.start()
    controller.staff("E1")
    for _ in range(count):
        controller.batch()
        controller.checkpoint(ON_COURSE)
    return {
        f"cycle {verb}": {
            "Python": getattr(controller, verb),
            "CLI": command(root, "cycle", verb, "--id", controller.id),
        }
        for verb in ("status", "resume")
    }


def compare(build, small, large, rounds):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        contenders = {}
        for size in (small, large):
            (root := Path(folder, str(size))).mkdir()
            commands = build(root, size, stack)
            contenders |= {(name, way, size): timed(run) for name in commands for way, run in commands[name].items()}
        took = interleave(contenders, rounds)
    for name, ways in commands.items():
        times = (f"{way} {1e3 * took[name, way, large]:,.1f} ms ({1e3 * took[name, way, small]:,.1f})" for way in ways)
        work = f"`{name}` with {large:,} {build.__name__}, against {small:,}"
        yield Row(work, took[name, "CLI", large] / took[name, "CLI", small], "; ".join(times))


def measure(quick):
    sizes = {dispatches: (1, 200), children: (1, 500), files: (50, 200_000), edits: (1, 2000), commits: (1, 100)}
    sizes |= {states: (5, 1000), instances: (1, 50_000), batches: (1, 200)}
    for build, (small, large) in sizes.items():
        yield from compare(build, small, large // 20 if quick else large, 1 if quick else 7)
