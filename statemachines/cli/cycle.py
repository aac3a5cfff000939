"""`statemachines cycle`: a CER controller's facts and judgements, from any platform."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from statemachines.cer.machines.delivery import Resend
from statemachines.cer.status import CycleView
from statemachines.cli import cycle_samples as samples
from statemachines.cli.output import DOCUMENT, Group, format_reasons, show, show_unmet
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import not_found
from statemachines.operations.cycles import Cycles
from statemachines.operations.project import Project

role_option = click.option("--role", required=True, help="E1, E2, R1, R2 and so on.")
reason_option = click.option("--reason", required=True, help="What happened.")


@click.group(cls=Group)
def cycle() -> None:
    """Control a CER cycle on any platform.

    You talk to the threads, and report here what you saw and what you judge. Each command prints the cycle and
    what can be done next. One that leaves it BLOCKED exits 1, with the way forward.

    \b
    The usual order: start; create, created, ready (the executor);
    then send, push, judge for each batch; close, push, close --readback.
    """


def verb(option: str = "", sample: str = "", *, required: bool = True) -> Callable[..., click.Command]:
    """A command on one cycle, which takes the document that `sample` shows. It is given the service and the id."""

    def declare(act: Callable[..., CycleView]) -> click.Command:
        @click.option("--id", metavar="CYCLE", help="By default, this project's open or last cycle.")
        @wraps(act)
        def run(id: str | None, **options: Any) -> None:
            cycles = _cycles()
            view = act(cycles, id or _default_id(cycles), **options)
            _show(
                view, fails_if_blocked=act.__name__ != "status", with_packet=act.__name__ in ("send", "resend", "close")
            )

        declared = cycle.command(epilog=sample and samples.epilog(option, sample))(run)
        if option:
            document = click.Option([option], required=required, type=DOCUMENT, help="JSON; - is standard input.")
            declared.params.insert(0, document)
        return declared

    return declare


@cycle.command(epilog=samples.epilog("--facts", samples.FACTS))
@click.option("--facts", required=True, type=DOCUMENT, help="JSON; - is standard input.")
def route(facts: Any) -> None:
    """Choose ordinary execution, Goal, CER Workflow or blocked.

    To change route, add "current", "writerStopped" and "resultsPersisted".
    """
    routing = _cycles().route(facts)
    show(routing, str(routing))


@cycle.command(epilog=samples.epilog("--charter", samples.CHARTER))
@click.option("--charter", required=True, type=DOCUMENT, help="JSON; - is standard input.")
def start(charter: Any) -> None:
    """Begin a cycle. Gaps in the preflight become questions.

    The root is this project's unless "targetRoot" names another.
    """
    _show(_cycles().start(charter))


@verb("--listing", samples.LISTING)
@role_option
def create(cycles: Cycles, id: str, role: str, listing: Any) -> CycleView:
    """Record a role's create, and get its title, tag and prompt."""
    return cycles.create_role(id, role, listing)


@verb()
@click.option("--thread", help="The thread id in the platform's receipt.")
@click.option("--error", help="What the platform said instead.")
def created(cycles: Cycles, id: str, thread: str | None, error: str | None) -> CycleView:
    """Report how the create went. After an error, never retry: reconcile."""
    if (thread is None) == (error is None):
        raise InvalidInput.of("--thread, --error: give one of them")
    return cycles.create_failed(id, str(error)) if thread is None else cycles.created(id, thread)


@verb("--listing", samples.LISTING)
def reconcile(cycles: Cycles, id: str, listing: Any) -> CycleView:
    """Look in a new listing for what an unknown create made."""
    return cycles.reconcile(id, listing)


@verb("--choice", samples.CHOICE)
def choose(cycles: Cycles, id: str, choice: Any) -> CycleView:
    """Keep one of several duplicate threads."""
    return cycles.choose(id, choice)


@verb("--message", samples.HELLO)
def ready(cycles: Cycles, id: str, message: Any) -> CycleView:
    """Report a role's pushed `ready`, with its title as read back."""
    return cycles.ready(id, message)


@verb("--packet", samples.ORDER)
def send(cycles: Cycles, id: str, packet: Any) -> CycleView:
    """Seal a batch, a review or a repair, for you to deliver.

    The purpose is work, repair (add "failureClass" and "method") or persistence. A reviewer's payload adds
    "candidateIdentity", "candidateManifest" and "deliveryEvidence"; a new executor's first adds "takeover".
    A cycle of one low-risk batch may say "simple": true beside the payload, and leave out the evidence.
    """
    return cycles.send(id, packet)


@verb("--message", samples.PUSH)
def push(cycles: Cycles, id: str, message: Any) -> CycleView:
    """Report a role's message about a batch.

    Its type is BATCH_RECEIVED, BATCH_IN_PROGRESS, RESULT_READY (with a "result" or a "blocker") or
    BATCH_SUPERSEDED. A repeat changes nothing, and a "messageId" is held to its first content.
    """
    return cycles.push(id, message)


@verb("--disposition", samples.DISPOSITION)
def judge(cycles: Cycles, id: str, disposition: Any) -> CycleView:
    """Dispose of the last result.

    A review is judged before its batch, and adds "verdicts": content_verdict, implementation_verdict,
    outcome_verdict and authority_promotion_verdict, each pass, fail, not_reviewed or out_of_scope.
    A simple batch needs no bundle.
    """
    return cycles.judge(id, disposition)


@verb("--checkpoint", samples.CHECKPOINT)
def checkpoint(cycles: Cycles, id: str, checkpoint: Any) -> CycleView:
    """Answer the three drift questions."""
    return cycles.checkpoint(id, checkpoint)


@verb("--readback", samples.CLOSURE, required=False)
@click.option("--write", multiple=True, metavar="PATH", help="An existing source that the closeout may update.")
def close(cycles: Cycles, id: str, write: tuple[str, ...], readback: Any) -> CycleView:
    """Seal the closeout batch; after its push, end with --readback."""
    if write and readback is not None:
        raise InvalidInput.of("--write: is for sending the closeout, and --readback for after its result")
    return cycles.close(id, write) if readback is None else cycles.finish(id, readback)


@verb("--seen", samples.TIDYING)
def tidy(cycles: Cycles, id: str, seen: Any) -> CycleView:
    """Check a closed cycle's ticked titles and archived reviewers."""
    return cycles.tidy(id, seen)


@verb("--readback", samples.READBACK, required=False)
def stop(cycles: Cycles, id: str, readback: Any) -> CycleView:
    """Leave CER. Once the executor has had a batch, this needs --readback."""
    return cycles.stop(id, readback)


@verb()
def status(cycles: Cycles, id: str) -> CycleView:
    """Show the cycle, from the journal alone."""
    return cycles.status(id)


@verb()
@click.argument("questions", nargs=-1, required=True)
def ask(cycles: Cycles, id: str, questions: tuple[str, ...]) -> CycleView:
    """Block the cycle until the user answers."""
    return cycles.ask(id, *questions)


@verb("--anchor", samples.ANCHOR, required=False)
@click.option("--answer", "answers", multiple=True, help="One for each open question, in order.")
@click.option("--extra-repairs", "extraRepairs", default=0, metavar="N", help="Add to the repair budget.")
@click.option("--waive", is_flag=True, help="Move open defects and unmet conditions to the backlog.")
@click.option("--allow-create", "allowCreate", is_flag=True, help="Allow a create that left no trace to be repeated.")
def decide(cycles: Cycles, id: str, **decision: Any) -> CycleView:
    """Record what the user decided."""
    if not any(decision.values()):
        raise InvalidInput.of("--answer, --extra-repairs, --waive, --allow-create, --anchor: give at least one")
    return cycles.decide(id, decision)


@verb("--sign", samples.SIGN)
def delivery(cycles: Cycles, id: str, sign: Any) -> CycleView:
    """Report what you saw of a message that has had no answer.

    An acknowledgement or a receipt confirms it. A platform_failure, misrouted or mismatch shows that it was not
    delivered. A readback that did not find it is absent.
    """
    return cycles.delivery(id, sign)


@verb()
@click.option("--unique-recipient", is_flag=True, help="Exactly one thread has the role.")
@click.option("--deduplicates", is_flag=True, help="The recipient answers a repeat without acting again.")
def resend(cycles: Cycles, id: str, unique_recipient: bool, deduplicates: bool) -> CycleView:
    """Get leave for the one resend of a message found absent."""
    return cycles.resend(id, Resend(unique_recipient, deduplicates))


@verb()
@click.option("--user-asked", is_flag=True, help="The user asked for this look.")
def read(cycles: Cycles, id: str, user_asked: bool) -> CycleView:
    """Get leave to read a role's thread: once after each result."""
    return cycles.read(id, asked_by_user=user_asked)


@verb()
@reason_option
def lose(cycles: Cycles, id: str, reason: str) -> CycleView:
    """Say that nobody can prove how far the open batch got."""
    return cycles.lose(id, reason)


@verb()
@reason_option
def supersede(cycles: Cycles, id: str, reason: str) -> CycleView:
    """Withdraw the open batch. Then send its recipient BATCH_SUPERSEDE."""
    return cycles.supersede(id, reason)


@verb("--readback", samples.READBACK)
def recover(cycles: Cycles, id: str, readback: Any) -> CycleView:
    """Settle a lost or superseded batch by a readback."""
    return cycles.recover(id, readback)


@verb("--readback", samples.READBACK)
@role_option
def retire(cycles: Cycles, id: str, role: str, readback: Any) -> CycleView:
    """End a role that has stopped for good. Another can then take over."""
    return cycles.retire(id, role, readback)


@verb()
def resume(cycles: Cycles, id: str) -> CycleView:
    """Say that the controller is back after a break."""
    return cycles.resume(id)


def _cycles() -> Cycles:
    return click.get_current_context().with_resource(Project.open()).cycles


def _default_id(cycles: Cycles) -> str:
    if view := cycles.current():
        return view.id
    ids = cycles.ids()
    if len(ids) > 1:
        raise InvalidInput.of(f"--id: is required, since no cycle has this root; the last are {', '.join(ids[-5:])}")
    if not ids:
        raise not_found("cycle", "in this project")
    return ids[0]


def _show(view: CycleView, *, fails_if_blocked: bool = True, with_packet: bool = False) -> None:
    text = _describe(view)
    if view.blockers and fails_if_blocked:
        show_unmet(view, text, view.blockers)
    if with_packet and view.open:
        packet = view.open[-1].packet
        text += f"\n\nDeliver to {packet.thread_id}:\n{codec.pretty(documents.dump(packet))}"
    show(view, f"{text}\n{format_reasons(view.blockers)}" if view.blockers else text)


def _describe(view: CycleView) -> str:
    rows = [("outcome", view.anchor.outcome), ("root", view.target_root), ("C", f"{view.controller}  {view.title}")]
    for role in view.roles:
        standing = "retired" if role.retired else "ready" if role.ready else f"create {role.operation.value}"
        rows.append((role.name, f"{role.thread_id or role.tag}  {role.title}  ({standing})"))
        rows += [("", line) for line in (role.prompt or "").splitlines() if not role.candidates and not view.blockers]
    for sent in view.batches:
        outcome = sent.disposition.accepted_as if sent.disposition else sent.stage
        rows.append((sent.batch_id, f"{sent.role} {sent.purpose}, {outcome}: {sent.objective}"))
    rows += [("message", f"{batch.message_id} is {batch.delivery.value}") for batch in view.open]
    rows.append(("repairs", f"{view.repairs_spent} of {view.repair_budget} spent"))
    rows.append(("acceleration", f"{view.acceleration.mode}: {view.acceleration.reason}"))
    lists = {
        "defect": view.defects,
        "unmet": view.unmet,
        "backlog": view.backlog,
        "drift check": [view.drift_due] if view.drift_due else [],
        "archive": view.archive,
        "warning": view.warnings,
        "next": () if view.blockers else view.next,
    }
    rows += [(label, item) for label, items in lists.items() for item in items]
    return "\n".join([view.card, *(f"  {label:13} {text}" for label, text in rows)])
