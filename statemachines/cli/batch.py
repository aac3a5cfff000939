"""`statemachines batch`: the recipient's side of CER."""

from typing import Any

import click

from statemachines.cer.documents.packet import MISSING_EVIDENCE_REPLY
from statemachines.cli.output import DOCUMENT, Group, show, show_unmet
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Refused
from statemachines.operations.batches import Batches, BatchView
from statemachines.operations.project import Project

thread_option = click.option("--thread", required=True, metavar="THREAD", help="The recipient's thread id.")
batch_option = click.option("--batch", "batch_id", required=True, metavar="ID", help="The packet's batchId.")


@click.group(cls=Group)
def batch() -> None:
    """Receive CER batches so that none runs twice.

    The sender seals a packet. Its recipient receives it, starts it before the first write, and fixes a
    result with `ready`. A packet that arrives again is answered from the batch's state.
    """


@batch.command()
@click.option("--packet", required=True, type=DOCUMENT, help="The draft, or - for standard input.")
def seal(packet: Any) -> None:
    """Check a draft, and print it with its digest and message id.

    \b
    {"cycle": 1, "role": "E1", "threadId": "t-1", "returnTarget": "c-1",
     "targetRoot": "/project", "batchId": "b1", "batchSeq": 1, "simple": true,
     "payload": {"objective": "Rename the flag", "allowedScope": ["src/"],
                 "acceptance": ["pytest passes"],
                 "stopConditions": ["a test outside src/ fails"]}}

    Unless it is simple, the payload also has pre_dispatch_evidence: see `statemachines cycle send --help`.
    """
    sealed = _batches().seal(packet)
    show(sealed, lambda: codec.pretty(documents.dump(sealed)))


@batch.command()
@thread_option
@click.option("--packet", required=True, type=DOCUMENT, help="The sealed packet, or - for standard input.")
def receive(thread: str, packet: Any) -> None:
    """Take a packet, or answer one that came before."""
    try:
        _show(_batches().receive(thread, packet))
    except Refused as refusal:
        if "evidence-missing" not in refusal.codes:
            raise
        answer = {"batchId": packet["batchId"], "reply": MISSING_EVIDENCE_REPLY}
        show_unmet(answer, f"Reply {MISSING_EVIDENCE_REPLY}:", refusal.reasons)


@batch.command()
@thread_option
@batch_option
def start(thread: str, batch_id: str) -> None:
    """Begin the work. Run this before the first write; it succeeds once."""
    _show(_batches().start(thread, batch_id))


@batch.command()
@thread_option
@batch_option
@click.option("--result", required=True, type=DOCUMENT, help="Any JSON object.")
def ready(thread: str, batch_id: str, result: Any) -> None:
    """Fix the result. Before `start`, it counts as a blocker."""
    _show(_batches().ready(thread, batch_id, result))


@batch.command()
@thread_option
@batch_option
def accept(thread: str, batch_id: str) -> None:
    """Note that the controller has judged the result, favourably or not."""
    _show(_batches().accept(thread, batch_id))


@batch.command()
@thread_option
@batch_option
@click.option("--by", required=True, metavar="ID", help="The batch that replaces it.")
@click.option("--seq", required=True, type=int, metavar="N", help="The batchSeq of the batch that replaces it.")
def supersede(thread: str, batch_id: str, by: str, seq: int) -> None:
    """Withdraw a batch, even one that has not arrived yet."""
    _show(_batches().supersede(thread, batch_id, by, seq))


@batch.command()
@thread_option
@batch_option
@click.option("--reason", required=True, help="What happened.")
def lose(thread: str, batch_id: str, reason: str) -> None:
    """Say that nobody can prove how far the batch got."""
    _show(_batches().lose(thread, batch_id, reason))


@batch.command()
@thread_option
@batch_option
@click.option("--request", required=True, type=DOCUMENT, help="The readback.")
def recover(thread: str, batch_id: str, request: Any) -> None:
    """Settle a lost or superseded batch by a readback.

    \b
    {"writer": "stopped", "workspace": "unchanged",
     "evidence": "no turn or command is running; git status is clean"}

    The writer is stopped, running or unknown; the workspace is unchanged or changed. A lost batch whose writer
    has stopped is RESULT_READY if you add the "result" that you found, and RECEIVED_ZERO_WRITE if nothing
    changed. Otherwise it is IN_PROGRESS. An unknown writer proves nothing, and is refused.
    """
    _show(_batches().recover(thread, batch_id, request))


@batch.command("show")
@thread_option
@batch_option
def show_batch(thread: str, batch_id: str) -> None:
    """Show a batch's state and result."""
    _show(_batches().show(thread, batch_id))


def _batches() -> Batches:
    return click.get_current_context().with_resource(Project.open()).batches


def _show(view: BatchView) -> None:
    rows = {
        "reply": view.reply and view.reply.value,
        "blocker" if view.blocker else "result": view.result is not None and codec.dumps(view.result).decode(),
        "by": view.superseded_by,
        "next": "".join(view.next),
    }
    details = (f"  {label:8}{value}" for label, value in rows.items() if value)
    show(view, "\n".join([f"Batch {view.batch_id} is {view.state.value}", *details]))
