"""CER cycles on the controller's side. Each method records one fact or judgement, and gives the cycle as it is then."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, ParamSpec, TypeAlias

from attrs import evolve, field, frozen

from statemachines import __version__
from statemachines.cer.commands import ending, sending, staffing, starting
from statemachines.cer.commands.sending import Order, Push
from statemachines.cer.cycle.events import Ask, Closure, Decision, Hello, Read, Resume
from statemachines.cer.cycle.table import CLOSED, CYCLE
from statemachines.cer.documents import routing
from statemachines.cer.documents.disposition import Checkpoint, Disposition
from statemachines.cer.documents.listing import Listing
from statemachines.cer.documents.packet import ABSOLUTE, ROLE, unsealed
from statemachines.cer.documents.preflight import Charter
from statemachines.cer.documents.routing import Facts, Route, Routing
from statemachines.cer.documents.signs import Sign
from statemachines.cer.documents.spelling import root_key
from statemachines.cer.machines.batch import Readback
from statemachines.cer.machines.delivery import Resend
from statemachines.cer.machines.operation import Choice
from statemachines.cer.machines.root import ROOT
from statemachines.cer.status import CycleView, status
from statemachines.kernel.documents import NOT_EMPTY, Rule, Text, load
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.operations.ground import survey

if TYPE_CHECKING:
    from statemachines.operations.project import Project

P = ParamSpec("P")
Document: TypeAlias = Mapping[str, Any]
RoleName = Annotated[str, Rule(ROLE.fullmatch, "must be E1, E2, R1, R2 and so on")]


@frozen
class Tidying:
    """What the platform shows after a close."""

    titles: dict[str, str] = field(factory=dict, hash=False)
    archived: tuple[Text, ...] = ()


class Cycles:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self._survey = partial(survey, project.workspace)

    def route(self, facts: Facts | Document) -> Routing:
        """Choose a way of working. An open batch in the journal counts, whatever the facts say."""
        loaded = load(Facts, facts, "facts")
        if (view := self.current()) and view.open:
            loaded = evolve(loaded, current=Route.CER, open_batch=True)
        return routing.route(loaded)

    def start(self, charter: Charter | Document) -> CycleView:
        """Begin a cycle. If the preflight has gaps it is BLOCKED, with questions for `decide`."""
        loaded = load(Charter, charter, "charter")
        root = self._root(loaded.target_root)
        return self._project.ensure().atomically(lambda ledger: _view(ledger, starting.start(ledger, loaded, root)))

    def status(self, id: str) -> CycleView:
        with self._project.journal.reading() as reader:
            return _view(reader, id)

    def current(self, root: str | Path | None = None) -> CycleView | None:
        """The open cycle of a root (by default this project's), or else its last one."""
        with self._project.journal.reading() as reader:
            found = reader.find(ROOT, self._root(root))
            return _view(reader, found.data.last_cycle_id) if found and found.data.last_cycle_id else None

    def ids(self) -> tuple[str, ...]:
        return tuple(self._project.journal.ids(CYCLE))

    def create_role(self, id: str, role: str, listing: Listing | Document) -> CycleView:
        """Record the intent to create a role's thread. The view gives its title, tag and opening prompt."""
        return self._run(staffing.create_role, id, load(RoleName, role, "role"), load(Listing, listing, "listing"))

    def created(self, id: str, thread: str) -> CycleView:
        """The platform's receipt names the new thread."""
        return self._run(staffing.created, id, load(Text, thread, "thread"))

    def create_failed(self, id: str, reason: str) -> CycleView:
        """The create gave an error or timed out, so its outcome is unknown."""
        return self._run(staffing.create_failed, id, load(Text, reason, "reason"))

    def reconcile(self, id: str, listing: Listing | Document) -> CycleView:
        """Look in a new listing for what the create made."""
        return self._run(staffing.reconcile, id, load(Listing, listing, "listing"))

    def choose(self, id: str, choice: Choice | Document) -> CycleView:
        """Keep one of several duplicate threads."""
        return self._run(staffing.choose, id, load(Choice, choice, "choice"))

    def ready(self, id: str, message: Hello | Document) -> CycleView:
        """Qualify the new role by its pushed `ready`."""
        return self._run(staffing.ready, id, load(Hello, message, "message"))

    def retire(self, id: str, role: str, readback: Readback | Document) -> CycleView:
        """End a role that is proven stopped, so that another can take over."""
        return self._run(staffing.retire, id, role, load(Readback, readback, "readback"))

    def send(self, id: str, packet: Order | Document) -> CycleView:
        """Seal and record a batch. Then deliver `open[-1].packet`."""
        return self._run(sending.send, id, load(Order, unsealed(packet), "packet"))

    def delivery(self, id: str, sign: Sign | Document) -> CycleView:
        """Report what was seen of a message."""
        return self._run(sending.note_delivery, id, load(Sign, sign, "sign"))

    def resend(self, id: str, recipient: Resend | Document) -> CycleView:
        """Take leave for the one identical resend of the last message."""
        return self._run(sending.resend, id, load(Resend, recipient, "resend"))

    def push(self, id: str, message: Push | Document) -> CycleView:
        """Take a role's message about a batch. A repeat changes nothing."""
        return self._run(sending.push, id, load(Push, message, "message"), self._survey)

    def read(self, id: str, *, asked_by_user: bool = False) -> CycleView:
        """Take leave to read a role's thread once."""
        return self._run(starting.tell, id, Read(asked_by_user))

    def lose(self, id: str, reason: str) -> CycleView:
        """Nobody can prove how far the open batch got."""
        return self._run(sending.lose, id, load(Text, reason, "reason"), self._survey)

    def supersede(self, id: str, reason: str) -> CycleView:
        """Withdraw the open batch. Then deliver a BATCH_SUPERSEDE as `open[-1].message_id`."""
        return self._run(sending.supersede, id, load(Text, reason, "reason"))

    def recover(self, id: str, readback: Readback | Document) -> CycleView:
        """Settle a lost or superseded batch."""
        return self._run(sending.recover, id, load(Readback, readback, "readback"))

    def judge(self, id: str, disposition: Disposition | Document) -> CycleView:
        """Dispose of the last result. A review is judged before the batch that it looked at."""
        return self._run(sending.judge, id, load(Disposition, disposition, "disposition"))

    def checkpoint(self, id: str, checkpoint: Checkpoint | Document) -> CycleView:
        return self._run(starting.tell, id, load(Checkpoint, checkpoint, "checkpoint"))

    def resume(self, id: str) -> CycleView:
        """The controller is back after a break, so a drift checkpoint is due."""
        return self._run(starting.tell, id, Resume())

    def ask(self, id: str, *questions: str) -> CycleView:
        """Block the cycle until the user answers."""
        return self._run(starting.tell, id, Ask(load(Annotated[tuple[Text, ...], NOT_EMPTY], questions, "questions")))

    def decide(self, id: str, decision: Decision | Document) -> CycleView:
        return self._run(starting.decide, id, load(Decision, decision, "decision"))

    def close(self, id: str, sources: Sequence[str] = ()) -> CycleView:
        """Send the closeout, which may update the existing `sources` of truth. Its result goes to `push`."""
        return self._run(ending.close, id, load(tuple[Text, ...], sources, "sources"))

    def finish(self, id: str, closure: Closure | Document) -> CycleView:
        """End the close, with `writer closed` and the writer's stop read back."""
        return self._run(ending.finish, id, load(Closure, closure, "closure"))

    def tidy(self, id: str, tidying: Tidying | Document) -> CycleView:
        """The cycle is closed before its titles are ticked and its reviewers archived.

        This compares what the platform shows afterwards. Its failures are warnings, and leave the cycle closed.
        """
        seen, view = load(Tidying, tidying, "tidying"), self.status(id)
        if view.state is not CLOSED:
            raise Refused(Reason("writer-not-closed", f"cycle {id} is {view.state.value}", "close it first"))
        titles = {view.controller: view.title} | {role.thread_id: role.title for role in view.roles if role.thread_id}
        warnings = [
            *(f"title sync warning: {t} is not {title}" for t, title in titles.items() if seen.titles.get(t) != title),
            *(f"{thread} is not archived" for thread in view.archive if thread not in seen.archived),
            *(f"{thread} should not be archived" for thread in seen.archived if thread not in view.archive),
        ]
        return evolve(view, warnings=tuple(warnings))

    def stop(self, id: str, readback: Readback | Document | None = None) -> CycleView:
        """Leave CER. Once the executor has had a batch, this needs its stop read back."""
        return self._run(ending.stop, id, None if readback is None else load(Readback, readback, "readback"))

    def _run(
        self, change: Callable[Concatenate[Ledger, str, P], None], id: str, *args: P.args, **kwargs: P.kwargs
    ) -> CycleView:
        def run(ledger: Ledger) -> CycleView:
            change(ledger, id, *args, **kwargs)
            return _view(ledger, id)

        return self._project.journal.atomically(run)

    def _root(self, root: str | Path | None) -> str:
        """An absolute root may be on another host, so only a relative one is looked up here."""
        given = str(root or "")
        return root_key(given if ABSOLUTE.match(given) else str((self._project.workspace.root / given).resolve()))


def _view(reader: Reader, id: str) -> CycleView:
    return status(reader, id, __version__)
