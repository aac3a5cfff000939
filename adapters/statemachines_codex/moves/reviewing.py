"""A review by a fresh Codex thread, or by another agent. That is a program of its own, which runs once."""

import asyncio
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from statemachines import Failure
from statemachines.adapter import agents, documents
from statemachines.adapter.agents import Agent, Answer, Assignment, Roster
from statemachines.adapter.cer import CycleView, Hello, Listing, Order, Packet
from statemachines_codex import reports
from statemachines_codex.moves import briefing, delivery, roles
from statemachines_codex.moves.context import CycleContext
from statemachines_codex.reports import Review
from statemachines_codex.rules.situation import Situation
from statemachines_codex.turns import TurnEnding
from statemachines_codex.workflow import fresh_reviewer

_ANSWER = "review.json"


async def send(context: CycleContext, now: Situation) -> None:
    payload = briefing.review(context, now)
    if now.run.step.reviews_in_a_thread:
        order = Order(payload, role=fresh_reviewer(now))
        await delivery.deliver(context, lambda: context.cycles.send(context.id, order))
        return
    name = str(now.run.step.reviewer)

    def enlist_and_send() -> CycleView:
        return context.cycles.send(context.id, Order(payload, role=_enlist(context, now.cycle, name)))

    roster, packet = Roster(context.project.workspace), delivery.start(context, enlist_and_send)
    agent, folder = roster.agent(name), context.examiner.folder / f"review-{packet.payload_digest[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    assignment = Assignment(
        prompt=_prompt(packet, folder / _ANSWER if agent.writes_handoff else None),
        checkout=context.root,
        folder=folder,
        schema=documents.schema_of(Review),
        model=roster.settings(name).model,
        show=lambda doing: context.say(f"{packet.role} {doing}"),
    )
    delivery.finish(context, packet, _heard(context, packet, await _ask(agent, assignment), folder / _ANSWER))


def stop_left_overs(context: CycleContext) -> None:
    for folder in context.examiner.folder.glob("review-*"):
        agents.stop(folder)


def _enlist(context: CycleContext, view: CycleView, agent: str) -> str:
    """It has no handshake to give: until its batch starts there is no process, so nothing can have written."""
    name, thread = roles.next_name(view, "R"), f"{roles.ONCE}{agent}-{secrets.token_hex(6)}"
    title = context.cycles.create_role(context.id, name, Listing(complete=True)).roles[-1].title
    context.cycles.created(context.id, thread)
    context.cycles.ready(context.id, Hello(thread, name, view.target_root, view.controller, title, zero_write=True))
    return name


def _prompt(packet: Packet, file: Path | None) -> str:
    schema = documents.dumps(documents.schema_of(Review)).decode()
    how = f"Write your review as JSON to the file {file}, by this schema: {schema}" if file else "Answer by the schema."
    return reports.message(f"{reports.REVIEW} Give its batchId and payloadDigest. {how}", packet)


async def _ask(agent: Agent, assignment: Assignment) -> Answer:
    is_unwanted = threading.Event()

    def on_tick(seconds: float) -> None:
        if is_unwanted.is_set():
            raise InterruptedError

    turn = asyncio.ensure_future(asyncio.to_thread(agents.ask, agent, assignment, on_tick))
    try:
        return await asyncio.shield(turn)
    except asyncio.CancelledError:
        is_unwanted.set()
        with suppress(InterruptedError):
            await turn
        raise


def _heard(context: CycleContext, packet: Packet, answer: Answer, file: Path) -> TurnEnding:
    ending = TurnEnding(how=answer.cut_off or "it ended", fault=answer.fault, said=answer.text)
    try:
        data = documents.parse(file.read_bytes(), file.name) if answer.data is None and file.is_file() else answer.data
        if data is not None:
            delivery.take(context, packet, reports.read(reports.tool_of(Review), data, Review))
            ending.pushed = True
    except Failure as failure:
        ending.how = f"its review was refused: {failure}"
    return ending
