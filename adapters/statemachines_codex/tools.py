"""The MCP tools through which an agent in Codex controls a cycle. They are served with `--tools codex`."""

import asyncio
from collections.abc import Iterator
from typing import Any

from attrs import field, frozen

from statemachines import Project, Reason, Refused
from statemachines.adapter.cer import Facts
from statemachines.adapter.documents import Text, described
from statemachines.adapter.fronts import CHOOSE, Tool
from statemachines_codex.controller import Controller
from statemachines_codex.deciding import Ruling
from statemachines_codex.plan import Plan

PAGE_CHARACTERS = 20_000  # Codex cuts a longer answer short
COMMANDS = {
    "/CER-auto TASK": "Choose ordinary execution, Goal or CER for a task, with its constraints and priorities.",
    "/CER-start TASK": "Start a cycle, or resume it: one executor writes, and fresh reviewers read.",
    "/CER-status": "Show where the cycle stands.",
    "/CER-stop": "Stop the writer and leave CER, without closing.",
    "/CER-close": "Close the cycle, once its writer is proven closed.",
    "/CER-help": "Show this list. Asking for the same in your own words works too.",
}


@frozen
class Nothing:
    pass


@frozen(kw_only=True)
class Answers(Ruling):
    waive: bool = field(default=False, metadata=described("The same as the choice waive."))
    allow_create: bool = field(default=False, metadata=described("The same as the choice allow-create."))


@frozen
class Part:
    batch: int | None = field(default=None, metadata=described("Its number in the plan. By default, all of them."))
    files: tuple[Text, ...] = ()
    page: int = 1


def tools() -> Iterator[Tool[Any]]:
    yield Tool("cer_auto", "/CER-auto: route a task by the facts that you declare.", Facts, _route, read_only=True)
    yield Tool(
        "cer_start",
        "/CER-start: run a plan's batches on threads of their own, and its checks in their sandbox. Returns when all "
        "are accepted or the cycle is blocked. Call it again to resume, or with batches added.",
        Plan,
        lambda project, plan: asyncio.run(Controller(project).run(plan, close=False)),
    )
    yield Tool(
        "cer_status",
        "/CER-status: where the cycle stands.",
        Nothing,
        lambda project, _: Controller(project).status(),
        read_only=True,
    )
    yield Tool(
        "cer_diff",
        "What the plan's batches have changed.",
        Part,
        lambda project, part: Controller(project).diff(part.batch, part.files, part.page, PAGE_CHARACTERS),
        read_only=True,
    )
    yield Tool(
        "cer_decide",
        "Record the option that the user chose, once they confirm it in Codex's own form. Then call cer_start again.",
        Answers,
        _decide,
    )
    yield Tool(
        "cer_stop",
        "/CER-stop: stop the writer and end the cycle where it is.",
        Nothing,
        lambda project, _: asyncio.run(Controller(project).stop()),
    )
    yield Tool(
        "cer_close",
        "/CER-close: finish the batch in hand and close the cycle.",
        Nothing,
        lambda project, _: asyncio.run(Controller(project).close()),
    )
    yield Tool("cer_help", "/CER-help: the commands.", Nothing, lambda *_: {"commands": COMMANDS}, read_only=True)


def _route(project: Project, facts: Facts) -> object:
    routing = project.cycles.route(facts)
    return {"route": routing.route, "line": str(routing), "checkpoint": routing.checkpoint}


def _decide(project: Project, given: Answers) -> object:
    return Controller(project).decide(
        *given.answers,
        question=given.question,
        choice=given.choice,
        tests=given.tests,
        waive=given.waive,
        allow_create=given.allow_create,
        confirm=_by_the_user,
    )


def _by_the_user(question: Reason, ruling: Ruling) -> None:
    """The user makes each decision, and an agent only passes the question on."""
    more = [f"Only for: {', '.join(ruling.tests)}"] * bool(ruling.tests) + [f"Your words: {w}" for w in ruling.answers]
    lines = [question.message, f"The agent says that you chose --{ruling.choice}.", *more]
    if CHOOSE.get()("\n".join(" ".join(line.split()) for line in lines), ["no", str(ruling.choice)]) != ruling.choice:
        message = f"the user has not confirmed --{ruling.choice}, so nothing is decided"
        fix = f"ask them again; if Codex shows them no form, they run one of these in a terminal: {question.fix}"
        raise Refused(Reason("operator-only", message, fix, commands=question.commands))
