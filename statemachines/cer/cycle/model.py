"""What a cycle remembers."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from itertools import islice

from attrs import evolve, frozen

from statemachines.cer.documents.disposition import Checkpoint, Disposition
from statemachines.cer.documents.listing import label, title
from statemachines.cer.documents.packet import Lane, Purpose, is_reviewer
from statemachines.cer.documents.preflight import MAX_QUESTIONS, Anchor, Preflight, Question
from statemachines.kernel.errors import Blank, Command

FILE, TEXT = Blank("FILE"), Blank("TEXT")


@frozen
class Role:
    name: str
    tag: str
    """Marks its thread's create, and is the id of that operation."""
    thread_id: str | None = None
    ready: bool = False
    retired: bool = False


class Stage(StrEnum):
    OUT = auto()
    REPORTED = auto()
    JUDGED = auto()
    WITHDRAWING = auto()
    WITHDRAWN = auto()


_SETTLED = (Stage.JUDGED, Stage.WITHDRAWN)


@frozen(kw_only=True)
class Sent:
    """A batch, as the controller knows it. Its packet is kept with its delivery."""

    batch_id: str
    batch_seq: int
    role: str
    thread_id: str
    message_id: str
    payload_digest: str
    objective: str
    scope: tuple[str, ...]
    purpose: Purpose
    lane: Lane
    simple: bool
    round: int
    """How many batches of new work the cycle has sent, up to and with this one."""
    candidate: str | None = None
    """For a review: the batch that it looks at."""
    failure_class: str = ""
    method: str = ""
    stage: Stage = Stage.OUT
    answered: bool = False
    blocker: str | None = None
    disposition: Disposition | None = None
    condition: str = ""
    anchor_revision: int = 0
    targets: tuple[str, ...] = ()
    """For a repair: the defects that it was sent to mend."""

    @property
    def is_open(self) -> bool:
        return self.stage not in _SETTLED

    @property
    def notice_id(self) -> str:
        """The id of the BATCH_SUPERSEDE that withdraws it."""
        return f"supersede-{self.payload_digest[:24]}"

    @property
    def last_message_id(self) -> str:
        return self.notice_id if self.stage is Stage.WITHDRAWING else self.message_id


@frozen(kw_only=True)
class Cycle:
    number: int
    name: str
    controller: str
    target_root: str
    anchor: Anchor
    preflight: Preflight
    multi_batch: bool
    high_risk: bool
    repair_budget: int
    roles: tuple[Role, ...] = ()
    batches: tuple[Sent, ...] = ()
    asked: tuple[Question, ...] = ()
    completed: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()
    unmet: tuple[str, ...] = ()
    backlog: tuple[str, ...] = ()
    persistence_owed_by: str | None = None
    batches_without_progress: int = 0
    drift_due: str | None = None
    checked_since_last_batch: bool = False
    may_read: bool = False
    anchor_revision: int = 0
    """How often the anchor has been replaced."""
    contradictions: tuple[str, ...] = ()
    feedback: tuple[str, ...] = ()
    """Each question that the user has answered, with the answer."""
    checkpoint: Checkpoint | None = None

    @property
    def id(self) -> str:
        return label(self.number)

    @property
    def executor(self) -> Role | None:
        return next((role for role in self.roles if not role.retired and not is_reviewer(role.name)), None)

    @property
    def newcomer(self) -> Role | None:
        """The role that is being created. There is one at a time."""
        return next((role for role in self.roles if not role.retired and not role.ready), None)

    @property
    def open(self) -> tuple[Sent, ...]:
        """At most an executor's batch and a review of it."""
        return tuple([sent for sent in self.batches if sent.stage not in _SETTLED])

    @property
    def questions(self) -> tuple[Question, ...]:
        return (*islice(self.preflight.gaps(), MAX_QUESTIONS), *self.asked)[:MAX_QUESTIONS]

    @property
    def last_result(self) -> Sent | None:
        """The last batch of work that an executor was sent, and that was not withdrawn."""
        live = (sent for sent in reversed(self.batches) if sent.stage is not Stage.WITHDRAWN)
        return next((sent for sent in live if sent.purpose not in (Purpose.REVIEW, Purpose.CLOSEOUT)), None)

    @property
    def faults(self) -> tuple[str, ...]:
        """All that holds up the close, and that the user may waive."""
        return (*self.defects, *self.unmet, *self.contradictions)

    @property
    def unfinished(self) -> tuple[str, ...]:
        """An outcome that lists no conditions is also finished by a terminal deliverable."""
        terminal = (sent for sent in self.batches if sent.disposition and sent.disposition.is_terminal)
        delivered = not self.anchor.conditions and any(s.anchor_revision == self.anchor_revision for s in terminal)
        return () if delivered else tuple(goal for goal in self.anchor.goals if goal not in self.completed)

    @property
    def repairs_spent(self) -> int:
        """A repair that was withdrawn before it gave a result, and the one that replaces it, are one attempt."""
        repairs = (sent for sent in self.batches if sent.purpose is Purpose.REPAIR)
        return sum(sent.answered or sent.stage is not Stage.WITHDRAWN for sent in repairs)

    @property
    def one_step(self) -> bool:
        return not (self.multi_batch or self.high_risk) and all(sent.simple for sent in self.batches)

    @property
    def steps_to_close(self) -> tuple[Command, ...]:
        if self.one_step or (self.checked_since_last_batch and not self.drift_due):
            return (self.command("close"),)
        return self.command("checkpoint", "--checkpoint", FILE), self.command("close")

    def role(self, name: str) -> Role | None:
        return next((role for role in reversed(self.roles) if role.name == name), None)

    def batch(self, batch_id: str | None) -> Sent | None:
        return next((sent for sent in reversed(self.batches) if sent.batch_id == batch_id), None)

    def reviews_of(self, sent: Sent) -> dict[str, Disposition]:
        return {r.batch_id: r.disposition for r in self.batches if r.candidate == sent.batch_id and r.disposition}

    def title(self, role: str, *, ticked: bool = False) -> str:
        return title(role, self.number, self.name, ticked=ticked)

    def command(self, verb: str, *options: str) -> Command:
        return Command.of("cycle", verb, "--id", self.id, *options)

    def with_batch(self, changed: Sent) -> "Cycle":
        return evolve(self, batches=tuple(changed if s.batch_id == changed.batch_id else s for s in self.batches))

    def with_role(self, changed: Role) -> "Cycle":
        return evolve(self, roles=tuple(changed if role.tag == changed.tag else role for role in self.roles))


def out_of_repairs(defects: tuple[str, ...]) -> Question:
    """What the user is asked when these defects are open and no repair is left. They stay so until it is answered."""
    ways = "Allow more repairs, waive what is open, or stop?"
    return Question(f"The repair budget is spent. {ways} Open: {'; '.join(defects)}")


def failed_attempts(batches: Sequence[Sent], defects: Iterable[str], failure_class: str = "") -> list[Sent]:
    """The last round's repairs in the class that has had the most.

    Repairs are of one class if they were sent for a defect that is still open, whatever their class was called.
    """
    round = max((sent.round for sent in batches if sent.stage is Stage.JUDGED), default=0)
    tried = [
        sent
        for sent in batches
        if (sent.purpose, sent.stage, sent.round) == (Purpose.REPAIR, Stage.JUDGED, round) and not sent.blocker
    ]
    classes = [[sent for sent in tried if _words(defect) in map(_words, sent.targets)] for defect in defects]
    return max([*classes, [sent for sent in tried if failure_class and sent.failure_class == failure_class]], key=len)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
