"""The task lifecycle as tools. No verb of an operator's is among them."""

from collections.abc import Iterator
from typing import Any

from attrs import field, frozen

from statemachines.evidence.checks import TimeoutMs
from statemachines.kernel import documents
from statemachines.kernel.documents import Name, Text
from statemachines.mcp.tool import Tool, described
from statemachines.operations.project import Project
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks.documents.intake import Intake
from statemachines.tasks.model import TaskState
from statemachines.tasks.vocabulary import Kind, Outcome, Purpose

_PARENT = described("A task whose budget this one draws on, and which stays open until this one ends")
_CHECKOUT = described("The worktree to work in, if it is not the one in which the session started")


@frozen
class Start:
    objective: Text = field(metadata=described("What must become true"))
    write: tuple[Text, ...] = field(metadata=described("The files or folders that may change, from the project's root"))
    checks: tuple[Name, ...] = field(default=(), metadata=described("Checks that must pass, besides the project's"))
    fast: bool = field(default=False, metadata=described("It is a small, local fix"))
    id: Name | None = None
    parent: Name | None = field(default=None, metadata=_PARENT)
    checkout: Text | None = field(default=None, metadata=_CHECKOUT)


@frozen
class Init:
    id: Name
    intake: Intake
    parent: Name | None = field(default=None, metadata=_PARENT)
    checkout: Text | None = field(default=None, metadata=_CHECKOUT)


@frozen
class OneTask:
    id: Name


@frozen
class Diff:
    id: Name
    files: tuple[Text, ...] = field(default=(), metadata=described("Only these files or folders"))
    page: int = 1


@frozen
class Listing:
    state: TaskState | None = None


@frozen
class Reserve:
    id: Name
    kind: Kind | None = field(default=None, metadata=described("Default: the task's own kind of work"))
    purpose: Purpose = Purpose.DELIVERY
    write: tuple[Text, ...] = field(default=(), metadata=described("Default: the paths that the task has had"))
    cite: tuple[Text, ...] = field(default=(), metadata=described("Files of new evidence for the worker to read"))


@frozen
class Verify:
    id: Name
    name: Name = field(metadata=described("The check"))
    command: tuple[str, ...] = field(default=(), metadata=described("Run with no shell; default: the pinned command"))
    timeout_ms: TimeoutMs | None = None


@frozen
class Report:
    id: Name
    outcome: Outcome
    summary: Text


def _start(project: Project, new: Start) -> TaskView:
    return project.tasks.start(
        new.objective, new.write, checks=new.checks, fast=new.fast, id=new.id, parent=new.parent, checkout=new.checkout
    )


def _reserve(project: Project, asked: Reserve) -> dict[str, object]:
    request = project.tasks.usual_request(asked.id, asked.kind, asked.purpose, write=asked.write, cite=asked.cite)
    dispatch = project.tasks.reserve(asked.id, request)
    return {**documents.dump(dispatch), "prompt": project.tasks.dispatch_prompt(asked.id, dispatch.id)}


def tools() -> Iterator[Tool[Any]]:
    yield Tool(
        "task_start",
        "Begin a code change. Then launch the `agent` in the result's `launch`, with its `prompt` unchanged.",
        Start,
        _start,
    )
    yield Tool(
        "task_advance",
        "Call this after each worker. It runs the checks, records the work, and gives the next `launch` or closes "
        "the task. `waiting` lists what a person must do.",
        OneTask,
        lambda project, task: project.tasks.advance(task.id),
    )
    yield Tool(
        "task_inspect",
        "Show a task's state, budget, dispatches and gates.",
        OneTask,
        lambda project, task: project.tasks.inspect(task.id),
        read_only=True,
    )
    yield Tool(
        "task_diff",
        "Show a task's change, in `pages` if it is long.",
        Diff,
        lambda project, asked: project.tasks.diff(asked.id, asked.files, asked.page),
        read_only=True,
    )
    yield Tool(
        "task_list",
        "List the project's tasks.",
        Listing,
        lambda project, listing: {"tasks": project.tasks.list(listing.state)},
        read_only=True,
    )
    yield Tool(
        "task_resume",
        "Take up an earlier task in this session. Shows its last checkpoint and what is in flight.",
        OneTask,
        lambda project, task: project.tasks.resume(task.id),
    )
    yield Tool(
        "task_report",
        "Write a report. Use partial, blocked or failed to say why the task stops short of DONE.",
        Report,
        lambda project, report: project.tasks.report(report.id, report.outcome, report.summary),
    )
    yield Tool(
        "task_init",
        "Create a task from a full intake: an audit, a plan, or a change with measured criteria.",
        Init,
        lambda project, new: project.tasks.init(new.id, new.intake, parent=new.parent, checkout=new.checkout),
    )
    yield Tool(
        "task_reserve",
        "Spend a slot on a dispatch that task_advance would not choose, such as a second implementer. "
        "Gives the `agent` to launch and its `prompt`.",
        Reserve,
        _reserve,
    )
    yield Tool(
        "task_verify",
        "Run one check in the task's checkout, and record the result.",
        Verify,
        lambda project, run: project.tasks.verify(run.id, run.name, run.command, timeout_ms=run.timeout_ms),
    )
