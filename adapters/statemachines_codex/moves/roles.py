"""A role's thread, from its create to its `ready`; and finding the roles again on a new server."""

import asyncio
from contextlib import suppress

from statemachines import Reason, Refused
from statemachines.adapter import Blank, Command, require
from statemachines.adapter.cer import (
    Choice,
    CycleView,
    Hello,
    Listed,
    Listing,
    RoleView,
    Tidying,
    is_reviewer,
)
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.moves import watching
from statemachines_codex.moves.context import Blocked, CycleContext
from statemachines_codex.plan import THREAD
from statemachines_codex.rpc import Rejected, ServerLost
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.situation import Situation
from statemachines_codex.server import Server
from statemachines_codex.turns import Turn

SETTLE_SECONDS = 1
ONCE = "once:"
"""Begins the id of a reviewer that is another agent's program, and no thread of Codex."""


async def listing(server: Server, *, tagged: bool = False) -> Listing:
    threads = await server.threads()
    if tagged:
        threads = [thread if thread.tag else await server.read(thread.id) for thread in threads]
    return Listing(True, tuple(Listed(t.id, str(server.root), t.title, t.tag or "") for t in threads))


async def reclaim(context: CycleContext, view: CycleView) -> dict[str, str]:
    """Stop every thread that could be at work. Gives the roles whose threads can never run again, with why."""
    finished = {sent.role for sent in view.batches if is_reviewer(sent.role) and not sent.is_open}
    gone = {}
    for role in (role for role in view.roles if not role.retired and role.name not in finished):
        for thread in filter(_is_a_thread, [role.thread_id] if role.thread_id else role.candidates):
            if (why := await context.server.own(thread)) is None:
                await context.server.halt(thread)
            elif role.thread_id:
                gone[role.name] = why
    if context.server.home != context.run.home:
        require(_kept_elsewhere(context, role) for role in view.roles if role.name in gone)
        context.note(runs.Attach(context.id, context.server.home))
    return gone


def agent_of(thread: str) -> str:
    return THREAD if _is_a_thread(thread) else thread.removeprefix(ONCE).rpartition("-")[0]


def _is_a_thread(id: str) -> bool:
    return not id.startswith(ONCE)


def _kept_elsewhere(context: CycleContext, role: RoleView) -> Reason:
    """A missing thread counts as stopped only if the Codex installation that created it says so."""
    message = f"{role.name} is kept by the Codex at {context.run.home}, and this one is at {context.server.home}"
    readback = '{"writer": "stopped", "workspace": "changed", "evidence": "that Codex is gone"}'
    first = f"use that CODEX_HOME; or, if you know that it can no longer run, put {readback} in a file, and then:"
    retire = Command.of("cycle", "retire", "--id", context.id, "--role", role.name, "--readback", Blank("FILE"))
    return Reason.mended_by("stop-unproven", message, first, retire)


def next_name(view: CycleView, letter: str) -> str:
    return f"{letter}{sum(role.ready and role.name.startswith(letter) for role in view.roles) + 1}"


async def create(context: CycleContext, view: CycleView, letter: str) -> None:
    view = context.cycles.create_role(context.id, next_name(view, letter), await listing(context.server))
    role = view.roles[-1]
    try:
        thread = await context.server.create(role.tag, reports.tools_of(role.name))
    except (Rejected, ServerLost) as error:  # reconcile on this server: a thread with no turn would not outlive it
        context.say(f"Creating {role.name} gave no receipt: {error}")
        context.cycles.create_failed(context.id, str(error))
    else:
        context.cycles.created(context.id, thread.id)


async def create_again(context: CycleContext, now: Situation) -> None:
    try:
        await create(context, now.cycle, now.newcomer.name[0])
    except Refused:  # the first create's thread has turned up after all
        await reconcile(context, now)


async def tidy(context: CycleContext, view: CycleView) -> None:
    """Tick a closed cycle's titles and archive its reviewers. What fails is a warning."""
    titles, archived = {view.controller: view.title}, []  # this controller has no thread to rename
    for role in view.roles:
        if role.thread_id and not _is_a_thread(role.thread_id):
            titles[role.thread_id] = role.title
        elif role.thread_id:
            with suppress(Rejected):
                titles[role.thread_id] = await context.server.set_title(role.thread_id, role.title)
    for thread in filter(_is_a_thread, view.archive):
        with suppress(Rejected):
            await context.server.archive(thread)
            archived.append(thread)
    ended = [thread for thread in view.archive if not _is_a_thread(thread)]
    for warning in context.cycles.tidy(context.id, Tidying(titles, (*archived, *ended))).warnings:
        context.say(warning)
    if archived:
        context.say(f"Reviewers' threads archived, not deleted: {len(archived)}")


async def reconcile(context: CycleContext, now: Situation) -> None:
    for pause in (0, SETTLE_SECONDS):  # the user may allow a new create only after two empty listings
        await asyncio.sleep(pause)
        if context.cycles.reconcile(context.id, await listing(context.server, tagged=True)).roles[-1].candidates:
            return
    raise Blocked


async def choose(context: CycleContext, now: Situation) -> None:
    """Keep one of several threads, once all are proven stopped with nothing written."""
    role = now.newcomer
    await reclaim(context, now.cycle)
    watching.confirm_zero_write(context, f"while {role.name} had {len(role.candidates)} threads")
    kept, *spare = role.candidates
    context.cycles.choose(context.id, Choice(kept, dict.fromkeys(role.candidates, context.stopped())))
    for thread in spare:
        with suppress(Rejected):
            await context.server.archive(thread)


async def qualify(context: CycleContext, now: Situation) -> None:
    """Have a new thread push a `ready` that matches it, and ask the user if it twice does not."""
    role, view = now.newcomer, now.cycle
    thread = role.thread_id or role.candidates[0]
    if await context.server.own(thread):  # it had no turn, and went with its server
        await reconcile(context, now)
        return
    title = await context.server.set_title(thread, role.title)

    def on_push(tool: str, arguments: object) -> str:
        said, zero_write = reports.read(tool, arguments, reports.Ready), not watching.changes(context)
        hello = Hello(thread, said.role, said.target_root, said.return_target, title, zero_write)
        context.cycles.ready(context.id, hello)
        return "Accepted. End your turn, and wait for a batch."

    for _ in range(2):  # it holds no work, so a repeat is harmless
        turn = Turn(thread, f"ready-{role.tag}", reports.handshake(role, view), on_push)
        if (ending := await context.take(role.name, turn)).pushed:
            context.say(f"{title} is ready")
            if not view.batches:
                context.say("\n".join([context.view().card, *(f"  {step.condition}" for step in view.roadmap)]))
            return
        watching.confirm_zero_write(context, f"during the handshake of {role.name}")
        ending.require_model()
    context.put(_not_ready(role, title, ending.how))


def _not_ready(role: RoleView, title: str, how: str) -> Asked:
    """A new thread answers with a `ready` message that matches its role."""
    text = f"{role.name} was asked twice for its ready, and gave none that fits ({how})"
    return Asked("role-not-ready", text, ((Option.GO_ON, f"read the thread {title} in Codex; to ask it again"),))
