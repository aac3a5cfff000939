"""CER cycles on the controller's side. Each method records one fact or judgement, and gives the cycle as it is then."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Concatenate, ParamSpec

from attrs import evolve, field, frozen

from statemachines import __version__
from statemachines.cer.commands import ending, sending, staffing, starting
from statemachines.cer.commands.receiving import Reply
from statemachines.cer.commands.sending import Order, Push
from statemachines.cer.cycle.events import Ask, Closure, Decision, Hello, Read, Resume
from statemachines.cer.cycle.table import CLOSED, CYCLE
from statemachines.cer.documents.disposition import Checkpoint, Disposition
from statemachines.cer.documents.listing import Listing
from statemachines.cer.documents.packet import ABSOLUTE, ROLE, unsealed
from statemachines.cer.documents.preflight import Charter
from statemachines.cer.documents.routing import Facts, Routing
from statemachines.cer.documents.signs import Sign
from statemachines.cer.documents.spelling import root_key
from statemachines.cer.machines.batch import Readback
from statemachines.cer.machines.delivery import Resend
from statemachines.cer.machines.operation import Choice
from statemachines.cer.machines.root import ROOT
from statemachines.cer.status import CycleView, status
from statemachines.kernel.documents import NOT_EMPTY, Rule, Text, load
from statemachines.kernel.errors import InvalidInput, Reason, require
from statemachines.kernel.ledger import Ledger, Reader, not_found
from statemachines.operations import cycle_samples as samples
from statemachines.operations.context import Context
from statemachines.operations.declaration import (
    Arg,
    Blocking,
    Caller,
    Document,
    Form,
    M,
    Service,
    Why,
    document,
    method,
    verb,
)
from statemachines.operations.ground import survey, witness

P = ParamSpec("P")
RoleName = Annotated[str, Rule(ROLE.fullmatch, "must be E1, E2, R1, R2 and so on")]


@frozen
class Tidying:
    """What the platform shows after a close."""

    titles: dict[str, str] = field(factory=dict, hash=False)
    archived: tuple[Text, ...] = ()


def _the_cycle(context: Context) -> str:
    cycles = Cycles[Blocking](context)
    if view := cycles.current():
        return view.id
    if len(ids := cycles.ids()) > 1:
        raise InvalidInput.of(f"--id: is required, since no cycle has this root; the last are {', '.join(ids[-5:])}")
    if not ids:
        raise not_found("cycle", "in this project")
    return ids[0]


HOST = Caller.HOST
Id = Annotated[str, Arg("CYCLE", "The cycle. Default: this project's open or last one.", otherwise=_the_cycle)]
Role = Annotated[str, Arg("ROLE", "An executor (E1, E2 and so on) or a reviewer (R1, R2 and so on).")]
step = verb(HOST, unmet=lambda view: view.blockers)


class Cycles(Service[M]):
    """Hand out a long job to agents in batches, and judge each result.

    These commands are for the controller in the CER protocol. The controller sends batches of work to one executor, and
    has reviewers look at the results. Each of these roles is a thread: a conversation with an agent, on any platform. A
    cycle is one such job, from start to close. For a ready-made controller, see `statemachines codex`.

    You talk to the threads yourself, and report here what you saw and decided. A step that would break the protocol is
    refused. Each command prints the cycle and what can be done next. One that leaves the cycle BLOCKED exits 1, and
    says how to go on.

    \b
    The usual order: start; create, created, ready (the executor);
    then send, push, judge for each batch; close, push, close --readback.
    """

    @verb(HOST)
    def route(self, facts: Annotated[Facts | Document, document(sample=samples.FACTS)]) -> Routing:
        """Decide whether a job needs a cycle at all.

        From the facts that you declare, it answers with one of the protocol's routes: ordinary execution, Goal, CER
        Workflow or blocked. Whatever is still open in the journal counts too.

        To change route in the middle of a job, add "current", "writerStopped" and "resultsPersisted". When you leave a
        cycle that has results, the answer includes a checkpoint that carries them over.
        """
        with self._context.journal.reading() as reader:
            return starting.route(reader, self._root(None), load(Facts, facts, "facts"))

    @step
    def start(self, charter: Annotated[Charter | Document, document(sample=samples.CHARTER)]) -> CycleView:
        """Begin a cycle.

        The charter gives the outcome to reach (the anchor) and five things to settle before any work (the preflight).
        If the preflight has gaps, the cycle is BLOCKED until `decide` answers its questions. The cycle works on this
        project's folder, unless "targetRoot" names another.
        """
        loaded = load(Charter, charter, "charter")
        root = self._root(loaded.target_root)
        return self._context.ensure().atomically(lambda ledger: _view(ledger, starting.start(ledger, loaded, root)))

    @verb(Caller.READER)
    def status(self, id: Id) -> CycleView:
        """Show a cycle's recorded state, and what can be done next."""
        with self._context.journal.reading() as reader:
            return _view(reader, id)

    @method
    def current(self, root: str | Path | None = None) -> CycleView | None:
        """Return the open cycle of the folder `root` (by default this project's), or else its last one, or None."""
        with self._context.journal.reading() as reader:
            found = reader.find(ROOT, self._root(root))
            return _view(reader, found.data.last_cycle_id) if found and found.data.last_cycle_id else None

    @method
    def ids(self) -> tuple[str, ...]:
        """Return the id of every cycle in the journal."""
        return tuple(self._context.journal.ids(CYCLE))

    @evolve(step, name="create")
    def create_role(
        self, id: Id, role: Role, listing: Annotated[Listing | Document, document(sample=samples.LISTING)]
    ) -> CycleView:
        """Record that you are about to create a thread for a role.

        The listing is the platform's present list of threads. You get the title, tag and prompt to give the new one.
        """
        return self._change(staffing.create_role, id, load(RoleName, role, "role"), load(Listing, listing, "listing"))

    @step
    def created(
        self,
        id: Id,
        thread: Annotated[Text | None, Arg("ID", "The id that the platform gave the new thread.")] = None,
        *,
        error: Annotated[Text | None, Arg("TEXT", "The platform's error, if it gave no id.")] = None,
    ) -> CycleView:
        """Report whether the platform created the thread.

        After an error, do not try again, because the thread may exist all the same. Use `reconcile`.
        """
        if (thread is None) == (error is None):
            raise InvalidInput.of("--thread, --error: give one of them")
        return self._change(staffing.created if thread else staffing.create_failed, id, thread or error or "")

    @method
    def create_failed(self, id: Id, reason: Why) -> CycleView:
        """Report that creating a thread failed or timed out, so that nobody knows whether it exists."""
        return self._change(staffing.create_failed, id, reason)

    @step
    def reconcile(self, id: Id, listing: Annotated[Listing | Document, document(sample=samples.LISTING)]) -> CycleView:
        """Find out whether a failed attempt created a thread after all.

        Give it a fresh list of the platform's threads.
        """
        return self._change(staffing.reconcile, id, load(Listing, listing, "listing"))

    @step
    def choose(self, id: Id, choice: Annotated[Choice | Document, document(sample=samples.CHOICE)]) -> CycleView:
        """Keep one thread, when several were created for the same role.

        Stop the others first, and report what you saw of each.
        """
        return self._change(staffing.choose, id, load(Choice, choice, "choice"))

    @step
    def ready(self, id: Id, message: Annotated[Hello | Document, document(sample=samples.HELLO)]) -> CycleView:
        """Report that a new thread has said that it is ready.

        Give its message, with the title that the platform shows for the thread.
        """
        return self._change(staffing.ready, id, load(Hello, message, "message"))

    @step
    def retire(
        self, id: Id, role: Role, readback: Annotated[Readback | Document, document(sample=samples.READBACK)]
    ) -> CycleView:
        """End a role, so that another thread can take over.

        The readback is what you saw when you looked at the thread and the files. It must show that the thread has
        stopped.
        """
        return self._change(staffing.retire, id, role, load(Readback, readback, "readback"))

    @step
    def send(self, id: Id, packet: Annotated[Order | Document, document(sample=samples.ORDER)]) -> CycleView:
        """Prepare a batch of work, a review or a repair for you to deliver.

        The sealed packet is the last entry of `open` in the result.

        The payload's purpose is work, repair (add "failureClass" and "method") or persistence. A reviewer's payload
        adds "candidateIdentity", "candidateManifest" and "deliveryEvidence". A new executor's first payload adds
        "takeover". A cycle of one low-risk batch may say "simple": true beside the payload, and leave out the evidence.
        """
        return self._change(sending.send, id, load(Order, unsealed(packet), "packet"))

    @step
    def delivery(self, id: Id, sign: Annotated[Sign | Document, document(sample=samples.SIGN)]) -> CycleView:
        """Report whether an unanswered message reached its thread.

        The kinds acknowledgement and receipt confirm that it arrived. The kinds platform_failure, misrouted and
        mismatch show that it did not. Use absent if you read the thread and did not find the message.
        """
        return self._change(sending.note_delivery, id, load(Sign, sign, "sign"))

    @step
    def resend(
        self,
        id: Id,
        recipient: Resend | Document | None = None,
        *,
        unique_recipient: Annotated[bool, Arg(help="Exactly one thread has the role.")] = False,
        deduplicates: Annotated[bool, Arg(help="The recipient answers a repeat without acting again.")] = False,
    ) -> CycleView:
        """Get permission to send a lost message again, unchanged.

        This is allowed once, and only after `delivery` has reported the message absent.
        """
        return self._change(
            sending.resend, id, load(Resend, recipient or Resend(unique_recipient, deduplicates), "resend")
        )

    @step
    def push(self, id: Id, message: Annotated[Push | Document, document(sample=samples.PUSH)]) -> CycleView:
        """Report a message that a thread sent you about its batch.

        Its type is BATCH_RECEIVED, BATCH_IN_PROGRESS, RESULT_READY (with a "result" or a "blocker") or
        BATCH_SUPERSEDED. Reporting it twice changes nothing. A "messageId" must always come with the same content.
        """
        loaded = load(Push, message, "message")
        may_move = loaded.type in (Reply.BATCH_IN_PROGRESS, Reply.RESULT_READY)
        starts = loaded.type is Reply.BATCH_IN_PROGRESS
        source = witness(self._context, loaded.thread_id, loaded.batch_id, starts=starts) if may_move else None
        return self._change(sending.push, id, loaded, partial(survey, self._context.workspace, snapshot=source))

    @step
    def read(
        self,
        id: Id,
        *,
        asked_by_user: Annotated[bool, Arg(help="The user asked you to read it.", flag="--user-asked")] = False,
    ) -> CycleView:
        """Get permission to read a role's thread.

        The controller waits for messages, and does not poll. It may read once after each result, or when the user asks.
        """
        return self._change(starting.tell, id, Read(asked_by_user))

    @step
    def lose(self, id: Id, reason: Why) -> CycleView:
        """Record that nobody knows how far the open batch got.

        Use it when a thread falls silent. The cycle then waits for `recover`.
        """
        return self._change(sending.lose, id, reason, partial(survey, self._context.workspace))

    @step
    def supersede(self, id: Id, reason: Why) -> CycleView:
        """Withdraw the open batch.

        Then send its thread a BATCH_SUPERSEDE message, whose id is `open[-1].message_id` in the result.
        """
        return self._change(sending.supersede, id, reason)

    @step
    def recover(self, id: Id, readback: Annotated[Readback | Document, document(sample=samples.READBACK)]) -> CycleView:
        """Settle a lost or withdrawn batch, by reporting what you found.

        The readback says whether the thread has stopped, and whether the files have changed.
        """
        return self._change(sending.recover, id, load(Readback, readback, "readback"))

    @step
    def judge(
        self, id: Id, disposition: Annotated[Disposition | Document, document(sample=samples.DISPOSITION)]
    ) -> CycleView:
        """Record your judgement of the last result.

        The protocol calls this a disposition. Judge a review before the batch that it looked at. A review's disposition
        adds "verdicts": content_verdict, implementation_verdict, outcome_verdict and authority_promotion_verdict. Each
        is pass, fail, not_reviewed or out_of_scope. A simple batch needs no "bundle".
        """
        return self._change(sending.judge, id, load(Disposition, disposition, "disposition"))

    @step
    def checkpoint(
        self, id: Id, checkpoint: Annotated[Checkpoint | Document, document(sample=samples.CHECKPOINT)]
    ) -> CycleView:
        """Say whether the work is still heading for the agreed outcome.

        This drift checkpoint asks three things: whether the next step serves the outcome, what difference it will make,
        and whether side work has replaced the main job.
        """
        return self._change(starting.tell, id, load(Checkpoint, checkpoint, "checkpoint"))

    @step
    def resume(self, id: Id) -> CycleView:
        """Record that the controller is back after a break.

        A `checkpoint` is then due before more work is sent.
        """
        return self._change(starting.tell, id, Resume())

    @step
    def ask(self, id: Id, *questions: Annotated[Text, Arg("QUESTIONS...", form=Form.POSITIONAL)]) -> CycleView:
        """Put questions to the user, and block the cycle until they are answered."""
        return self._change(
            starting.tell, id, Ask(load(Annotated[tuple[Text, ...], NOT_EMPTY], questions, "questions"))
        )

    @method
    def put(self, id: Id, question: Reason) -> CycleView:
        """Ask the user a question, given as a `Reason` with its own code and its own commands for the answers."""
        return self._change(starting.tell, id, Ask((question.message,), question))

    @method
    def resolve(self, id: Id, decision: Decision) -> CycleView:
        """Record the option that the user chose, for a question that was asked with `put`."""
        return self._change(starting.resolve, id, decision)

    @step
    def decide(
        self,
        id: Id,
        decision: Decision | Document | None = None,
        *,
        answers: Annotated[
            Sequence[Text], Arg("TEXT", "An answer. Give one for each open question, in order.", flag="--answer")
        ] = (),
        question: Annotated[Text | None, Arg("ID", "The one question that this is for.")] = None,
        extra_repairs: Annotated[int, Arg("N", "Allow this many more repairs.")] = 0,
        waive: Annotated[bool, Arg(help="Move open defects and unmet conditions to the backlog.")] = False,
        only: Annotated[Sequence[Text], Arg("FAULT", "With --waive: only this fault.")] = (),
        allow_create: Annotated[bool, Arg(help="Allow another try at a thread that never appeared.")] = False,
        anchor: Annotated[Document | None, document(sample=samples.ANCHOR)] = None,
    ) -> CycleView:
        """Record the user's answers and decisions, to unblock the cycle."""
        parts = {
            "answers": answers,
            "extraRepairs": extra_repairs,
            "waive": waive,
            "allowCreate": allow_create,
            "anchor": anchor,
        }
        if (decision is None) != any(parts.values()):
            raise InvalidInput.of("--answer, --extra-repairs, --waive, --allow-create, --anchor: give at least one")
        parts |= {"question": question, "only": only}
        return self._change(starting.decide, id, load(Decision, parts if decision is None else decision, "decision"))

    @step
    def close(
        self,
        id: Id,
        sources: Annotated[
            Sequence[Text], Arg("PATH", "An existing file that the closing batch may update.", flag="--write")
        ] = (),
        *,
        readback: Annotated[Closure | Document | None, document(sample=samples.CLOSURE)] = None,
    ) -> CycleView:
        """Close a cycle, in two steps.

        The first call prepares a closing batch for you to deliver to the executor. Report its result with `push`. Then
        call this again with a readback, which shows that the executor has stopped.
        """
        if readback is None:
            return self._change(ending.close, id, tuple(sources))
        if sources:
            raise InvalidInput.of("--write: is for sending the closeout, and --readback for after its result")
        return self._change(ending.finish, id, load(Closure, readback, "closure"))

    @method
    def finish(self, id: Id, closure: Closure | Document) -> CycleView:
        """Take the second step of `close`: report that the executor said "writer closed", and was seen to stop."""
        return self._change(ending.finish, id, load(Closure, closure, "closure"))

    @step
    def tidy(
        self, id: Id, tidying: Annotated[Tidying | Document, document(sample=samples.TIDYING, flag="--seen")]
    ) -> CycleView:
        """Check that a closed cycle's threads were tidied up.

        Their titles should have a tick, and the reviewers should be archived. Anything amiss is only a warning.
        """
        seen, view = load(Tidying, tidying, "tidying"), Cycles[Blocking](self._context).status(id)
        require(_is_closed(view))
        titles = {view.controller: view.title} | {role.thread_id: role.title for role in view.roles if role.thread_id}
        warnings = [
            *(f"title sync warning: {t} is not {title}" for t, title in titles.items() if seen.titles.get(t) != title),
            *(f"{thread} is not archived" for thread in view.archive if thread not in seen.archived),
            *(f"{thread} should not be archived" for thread in seen.archived if thread not in view.archive),
        ]
        return evolve(view, warnings=tuple(warnings))

    @step
    def stop(
        self, id: Id, readback: Annotated[Readback | Document | None, document(sample=samples.READBACK)] = None
    ) -> CycleView:
        """End a cycle early, without a closing batch.

        Once the executor has had a batch, this needs a readback which shows that it has stopped.
        """
        return self._change(ending.stop, id, None if readback is None else load(Readback, readback, "readback"))

    def _change(
        self, change: Callable[Concatenate[Ledger, str, P], None], id: str, *args: P.args, **kwargs: P.kwargs
    ) -> CycleView:
        def run(ledger: Ledger) -> CycleView:
            change(ledger, id, *args, **kwargs)
            return _view(ledger, id)

        return self._context.journal.atomically(run)

    def _root(self, root: str | Path | None) -> str:
        """An absolute root may be on another host, so only a relative one is looked up here."""
        given = str(root or "")
        return root_key(given if ABSOLUTE.match(given) else str((self._context.workspace.root / given).resolve()))


def _is_closed(view: CycleView) -> Iterator[Reason]:
    """The cycle is closed before its threads are tidied up."""
    if view.state is not CLOSED:
        yield Reason("writer-not-closed", f"cycle {view.id} is {view.state.value}", "close it first")


def _view(reader: Reader, id: str) -> CycleView:
    return status(reader, id, __version__)
