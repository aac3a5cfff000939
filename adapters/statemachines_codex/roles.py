"""A role's thread, from its create to its `ready`; and finding the roles again on a new server."""

import asyncio
from contextlib import suppress

from statemachines.cer.listing import Listed, Listing
from statemachines.cer.operation import Choice, OperationState
from statemachines.cer.packet import is_reviewer
from statemachines.cer.record import Hello
from statemachines.cer.status import CycleView, RoleView
from statemachines.evidence.wording import command
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.services.cycles import Tidying
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.rpc import Rejected, ServerLost
from statemachines_codex.server import Server
from statemachines_codex.session import Blocked, Session
from statemachines_codex.status import DECIDE
from statemachines_codex.turns import Turn

SETTLE_SECONDS = 1


async def listing(server: Server, *, tagged: bool = False) -> Listing:
    threads = await server.threads()
    if tagged:
        threads = [thread if thread.tag else await server.read(thread.id) for thread in threads]
    return Listing(True, tuple(Listed(t.id, str(server.root), t.title, t.tag or "") for t in threads))


async def reclaim(session: Session, view: CycleView) -> list[RoleView]:
    """Stop every thread that could be at work. Gives the roles whose threads no longer exist."""
    finished = {sent.role for sent in view.batches if is_reviewer(sent.role) and not sent.is_open}
    gone = []
    for role in (role for role in view.roles if not role.retired and role.name not in finished):
        for thread in [role.thread_id] if role.thread_id else role.candidates:
            if await session.server.own(thread):
                await session.server.halt(thread)
            elif role.thread_id:
                gone.append(role)
    if session.server.home != session.run.home:
        require(_kept_elsewhere(session, role) for role in gone)
        session.note(runs.Attach(session.id, session.server.home))
    return gone


def _kept_elsewhere(session: Session, role: RoleView) -> Reason:
    """A thread is taken to be gone only by the Codex that kept it."""
    word = '{"writer": "stopped", "workspace": "changed", "evidence": "that Codex is gone"}'
    retire = command("cycle", "retire", "--id", session.id, "--role", role.name, "--readback", "-")
    return Reason(
        "stop-unproven",
        f"{role.name} is kept by the Codex at {session.run.home}, and this one is at {session.server.home}",
        f"use that CODEX_HOME; or, if you know that it can no longer run: echo '{word}' | {retire}",
    )


async def create(session: Session, view: CycleView, letter: str) -> None:
    served = sum(role.ready and role.name.startswith(letter) for role in view.roles)
    view = session.cycles.create_role(session.id, f"{letter}{served + 1}", await listing(session.server))
    role = view.roles[-1]
    try:
        thread = await session.server.create(role.tag, reports.tools_of(role.name))
    except (Rejected, ServerLost) as error:  # reconcile on this server: a thread with no turn would not outlive it
        session.say(f"Creating {role.name} gave no receipt: {error}")
        session.cycles.create_failed(session.id, str(error))
    else:
        session.cycles.created(session.id, thread.id)


def newcomer(view: CycleView) -> RoleView | None:
    return next((role for role in view.roles if role.prompt), None)


async def make_ready(session: Session) -> None:
    while role := newcomer(view := session.view()):
        await _settle(session, view, role)


async def _settle(session: Session, view: CycleView, role: RoleView) -> None:
    if role.thread_id:
        await _qualify(session, view, role, role.thread_id)
    elif role.operation is OperationState.PENDING and role.candidates and await session.server.own(role.candidates[0]):
        await _qualify(session, view, role, role.candidates[0])
    elif role.operation is OperationState.BLOCKED and not view.blockers:  # the user has allowed a new create
        try:
            await create(session, view, role.name[0])
        except Refused:
            await _reconcile(session)
    else:
        await _reconcile(session)


async def tidy(session: Session, view: CycleView) -> None:
    """Tick a closed cycle's titles and archive its reviewers. What fails is a warning."""
    titles, archived = {view.controller: view.title}, []  # this controller has no thread to rename
    for role in view.roles:
        if role.thread_id:
            with suppress(Rejected):
                titles[role.thread_id] = await session.server.set_title(role.thread_id, role.title)
    for thread in view.archive:
        with suppress(Rejected):
            await session.server.archive(thread)
            archived.append(thread)
    for warning in session.cycles.tidy(session.id, Tidying(titles, tuple(archived))).warnings:
        session.say(warning)
    if archived:
        session.say(f"Reviewers' threads archived, not deleted: {len(archived)}")


async def _reconcile(session: Session) -> None:
    for pause in (0, SETTLE_SECONDS):  # the user may allow a new create only after two empty listings
        await asyncio.sleep(pause)
        role = session.cycles.reconcile(session.id, await listing(session.server, tagged=True)).roles[-1]
        if role.candidates:
            break
    else:
        raise Blocked
    if role.operation is OperationState.DUPLICATE:
        await reclaim(session, session.view())
        session.confirm_zero_write(f"while {role.name} had {len(role.candidates)} threads")
        kept, *spare = role.candidates
        session.cycles.choose(session.id, Choice(kept, dict.fromkeys(role.candidates, session.stopped())))
        for thread in spare:
            with suppress(Rejected):
                await session.server.archive(thread)


async def _qualify(session: Session, view: CycleView, role: RoleView, thread: str) -> None:
    """A new thread pushes a `ready` that matches it."""
    title = await session.server.set_title(thread, role.title)

    def on_push(tool: str, arguments: object) -> str:
        said = reports.read(tool, arguments, [reports.Ready])
        zero_write = not session.changes(session.run.snapshot)
        session.cycles.ready(
            session.id, Hello(thread, said.role, said.target_root, said.return_target, title, zero_write)
        )
        return "Accepted. End your turn, and wait for a batch."

    for _ in range(2):  # it holds no work, so a repeat is harmless
        ending = await session.take(
            role.name, Turn(thread, f"ready-{role.tag}", reports.handshake(role, view), on_push)
        )
        session.confirm_zero_write(f"during the handshake of {role.name}")
        if ending.pushed:
            session.say(f"{title} is ready")
            if not view.batches:
                session.say(session.view().card)
            return
        ending.require_model()
    message = f"{role.name} was asked twice for its ready, and gave none that fits ({ending.how}). Ask it again?"
    session.ask(Reason("role-not-ready", message, f"read the thread {title} in Codex; then: {DECIDE}"))
