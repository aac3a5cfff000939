"""The records that `project.cycles` and `project.batches` take and give, for an adapter that controls a cycle."""

from statemachines.cer.commands.receiving import Reply
from statemachines.cer.commands.sending import Order, Push
from statemachines.cer.cycle.events import Closure, Decision, Hello
from statemachines.cer.cycle.model import Stage, failed_attempts, out_of_repairs
from statemachines.cer.cycle.table import CycleState
from statemachines.cer.documents.disposition import (
    AcceptedAs,
    AuthorityEffect,
    Checkpoint,
    CloseBundle,
    Disposition,
    ProgressEffect,
    Verdict,
    Verdicts,
)
from statemachines.cer.documents.listing import Listed, Listing
from statemachines.cer.documents.packet import (
    Brief,
    Evidence,
    Input,
    Lane,
    Packet,
    Purpose,
    Source,
    TruthSource,
    is_reviewer,
    placeholders,
)
from statemachines.cer.documents.preflight import MAX_QUESTIONS, Anchor, Charter, Item, Mark, Preflight, Question
from statemachines.cer.documents.routing import Facts
from statemachines.cer.documents.signs import DeliveryState, Sign, SignKind
from statemachines.cer.machines.batch import BatchState, Readback, Workspace, Writer
from statemachines.cer.machines.delivery import Resend
from statemachines.cer.machines.operation import Choice, OperationState
from statemachines.cer.status import CycleView, OpenBatch, RoleView, card
from statemachines.evidence.standing import Standing
from statemachines.kernel.decisions import OTHERWISE, Decisions
from statemachines.operations.accounts import Account, Made, Step
from statemachines.operations.attendance import attending, was_killed
from statemachines.operations.cycles import Tidying

# fmt: off
__all__ = [
    "MAX_QUESTIONS", "OTHERWISE", "AcceptedAs", "Account", "Anchor", "AuthorityEffect", "BatchState", "Brief",
    "Charter", "Checkpoint", "Choice", "CloseBundle", "Closure", "CycleState", "CycleView", "Decision", "Decisions",
    "DeliveryState", "Disposition", "Evidence", "Facts", "Hello", "Input", "Item", "Lane", "Listed", "Listing", "Made",
    "Mark", "OpenBatch", "OperationState", "Order", "Packet", "Preflight", "ProgressEffect", "Purpose", "Push",
    "Question", "Readback", "Reply", "Resend", "RoleView", "Sign", "SignKind", "Source", "Stage", "Standing", "Step",
    "Tidying", "TruthSource", "Verdict", "Verdicts", "Workspace", "Writer", "attending", "card", "failed_attempts",
    "is_reviewer", "out_of_repairs", "placeholders", "was_killed",
]
