"""The events that a cycle takes."""

from collections.abc import Iterator
from typing import Annotated, TypeAlias

from attrs import frozen

from statemachines.cer.cycle.model import Role, Sent
from statemachines.cer.documents.disposition import Checkpoint, Disposition
from statemachines.cer.documents.packet import Input
from statemachines.cer.documents.preflight import Anchor
from statemachines.cer.machines.batch import Readback
from statemachines.kernel.documents import Text, between
from statemachines.kernel.errors import Reason


@frozen
class Enlist:
    role: Role


@frozen
class Place:
    """The newcomer's thread is known."""

    thread_id: str


@frozen
class Hello:
    """A role's pushed `ready`, with its thread's title as the platform reads it back."""

    thread_id: Text
    role: Text
    target_root: Text
    return_target: Text
    title: str
    zero_write: bool


@frozen
class Discharge:
    role: str
    readback: Readback


@frozen
class Dispatch:
    sent: Sent
    input: Input | None = None
    condition: str | None = None
    unblocks: bool = False
    takeover: bool = False


@frozen
class Close(Dispatch):
    pass


@frozen
class Report:
    batch_id: str
    blocker: str | None


@frozen
class Judge:
    batch_id: str
    disposition: Disposition
    delivered: bool


@frozen
class Weigh(Judge):
    """A review is judged while the batch that it looked at still waits."""


@frozen
class Withdraw:
    batch_id: str
    reason: str


@frozen
class Withdrawn:
    batch_id: str
    acknowledged: bool


@frozen
class Read:
    asked_by_user: bool


@frozen
class Resume:
    pass


@frozen
class Ask:
    questions: tuple[Text, ...]
    reason: Reason | None = None


@frozen
class Decision:
    """What the user decided. Answers go with the open questions, in order, unless `question` names one."""

    answers: tuple[Text, ...] = ()
    extra_repairs: Annotated[int, between(0, 100)] = 0
    waive: bool = False
    """Move the open defects, unmet conditions and contradictions to the backlog."""
    allow_create: bool = False
    anchor: Anchor | None = None
    question: Text | None = None
    only: tuple[Text, ...] = ()
    """The faults that the waiver is for, if not all that are open."""

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.only and not self.waive:
            yield "only", "needs waive"


@frozen
class Block:
    reasons: tuple[str, ...]


@frozen
class Unblock:
    pass


@frozen
class Closure:
    readback: Readback
    writer_closed: bool
    """Whether the closeout's result, as read back, says `writer closed`."""


@frozen
class Finish:
    closure: Closure
    delivered: bool


@frozen
class Stop:
    readback: Readback | None
    duplicates: bool = False


CycleEvent: TypeAlias = (
    Enlist | Place | Hello | Discharge | Dispatch | Close | Report | Judge | Weigh | Withdraw | Withdrawn | Read
    | Resume | Checkpoint | Ask | Decision | Block | Unblock | Finish | Stop
)  # fmt: skip
