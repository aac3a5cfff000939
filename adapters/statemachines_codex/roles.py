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
    OperationState,
    RoleView,
    Tidying,
    is_reviewer,
)
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.advice import DECIDE
from statemachines_codex.context import Blocked, CycleContext
from statemachines_codex.rpc import Rejected, ServerLost
from statemachines_codex.server import Server
from statemachines_codex.turns import Turn

SETTLE_SECONDS = 1


async def listing(server: Server, *, tagged: bool = False) -> Listing:
    threads = await server.threads()
    if tagged:
        threads = [thread if thread.tag else await server.read(thread.id) for thread in threads]
    return Listing(True, tuple(Listed(t.id, str(server.root), t.title, t.tag or "") for t in threads))


async def reclaim(context: CycleContext, view: CycleView) -> list[RoleView]:
    """Stop every thread that could be at work. Gives the roles whose threads no longer exist."""
    finished = {sent.role for sent in view.batches if is_reviewer(sent.role) and not sent.is_open}
    gone = []
    for role in (role for role in view.roles if not role.retired and role.name not in finished):
        for thread in [role.thread_id] if role.thread_id else role.candidates:
            if await context.server.own(thread):
                await context.server.halt(thread)
            elif role.thread_id:
                gone.append(role)
    if context.server.home != context.run.home:
        require(_kept_elsewhere(context, role) for role in gone)
        context.note(runs.Attach(context.id, context.server.home))
    return gone


def _kept_elsewhere(context: CycleContext, role: RoleView) -> Reason:
    """The refusal to take a thread for gone on the word of another Codex than the one that kept it."""
    message = f"{role.name} is kept by the Codex at {context.run.home}, and this one is at {context.server.home}"
    readback = '{"writer": "stopped", "workspace": "changed", "evidence": "that Codex is gone"}'
    first = f"use that CODEX_HOME; or, if you know that it can no longer run, put {readback} in a file, and then:"
    retire = Command.of("cycle", "retire", "--id", context.id, "--role", role.name, "--readback", Blank("FILE"))
    return Reason.mended_by("stop-unproven", message, first, retire)


async def create(context: CycleContext, view: CycleView, letter: str) -> None:
    served = sum(role.ready and role.name.startswith(letter) for role in view.roles)
    view = context.cycles.create_role(context.id, f"{letter}{served + 1}", await listing(context.server))
    role = view.roles[-1]
    try:
        thread = await context.server.create(role.tag, reports.tools_of(role.name))
    except (Rejected, ServerLost) as error:  # reconcile on this server: a thread with no turn would not outlive it
        context.say(f"Creating {role.name} gave no receipt: {error}")
        context.cycles.create_failed(context.id, str(error))
    else:
        context.cycles.created(context.id, thread.id)


def newcomer(view: CycleView) -> RoleView | None:
    return next((role for role in view.roles if role.prompt), None)


async def make_ready(context: CycleContext) -> None:
    while role := newcomer(view := context.view()):
        await _settle(context, view, role)


async def _settle(context: CycleContext, view: CycleView, role: RoleView) -> None:
    if role.thread_id:
        await _qualify(context, view, role, role.thread_id)
    elif role.operation is OperationState.PENDING and role.candidates and await context.server.own(role.candidates[0]):
        await _qualify(context, view, role, role.candidates[0])
    elif role.operation is OperationState.BLOCKED and not view.blockers:  # the user has allowed a new create
        try:
            await create(context, view, role.name[0])
        except Refused:
            await _reconcile(context)
    else:
        await _reconcile(context)


async def tidy(context: CycleContext, view: CycleView) -> None:
    """Tick a closed cycle's titles and archive its reviewers. What fails is a warning."""
    titles, archived = {view.controller: view.title}, []  # this controller has no thread to rename
    for role in view.roles:
        if role.thread_id:
            with suppress(Rejected):
                titles[role.thread_id] = await context.server.set_title(role.thread_id, role.title)
    for thread in view.archive:
        with suppress(Rejected):
            await context.server.archive(thread)
            archived.append(thread)
    for warning in context.cycles.tidy(context.id, Tidying(titles, tuple(archived))).warnings:
        context.say(warning)
    if archived:
        context.say(f"Reviewers' threads archived, not deleted: {len(archived)}")


async def _reconcile(context: CycleContext) -> None:
    for pause in (0, SETTLE_SECONDS):  # the user may allow a new create only after two empty listings
        await asyncio.sleep(pause)
        role = context.cycles.reconcile(context.id, await listing(context.server, tagged=True)).roles[-1]
        if role.candidates:
            break
    else:
        raise Blocked
    if role.operation is OperationState.DUPLICATE:
        await reclaim(context, context.view())
        context.confirm_zero_write(f"while {role.name} had {len(role.candidates)} threads")
        kept, *spare = role.candidates
        context.cycles.choose(context.id, Choice(kept, dict.fromkeys(role.candidates, context.stopped())))
        for thread in spare:
            with suppress(Rejected):
                await context.server.archive(thread)


async def _qualify(context: CycleContext, view: CycleView, role: RoleView, thread: str) -> None:
    """Have a new thread push a `ready` that matches it, and ask the user if it twice does not."""
    title = await context.server.set_title(thread, role.title)

    def on_push(tool: str, arguments: object) -> str:
        said = reports.read(tool, arguments, [reports.Ready])
        zero_write = not context.changes(context.run.snapshot)
        context.cycles.ready(
            context.id, Hello(thread, said.role, said.target_root, said.return_target, title, zero_write)
        )
        return "Accepted. End your turn, and wait for a batch."

    for _ in range(2):  # it holds no work, so a repeat is harmless
        ending = await context.take(
            role.name, Turn(thread, f"ready-{role.tag}", reports.handshake(role, view), on_push)
        )
        context.confirm_zero_write(f"during the handshake of {role.name}")
        if ending.pushed:
            context.say(f"{title} is ready")
            if not view.batches:
                context.say(context.view().card)
            return
        ending.require_model()
    message = f"{role.name} was asked twice for its ready, and gave none that fits ({ending.how}). Ask it again?"
    context.ask(Reason.mended_by("role-not-ready", message, f"read the thread {title} in Codex; then", DECIDE))
