"""What can happen to a task."""

from attrs import Factory, frozen

from statemachines.evidence.authorship import Change
from statemachines.evidence.flags import Flag
from statemachines.evidence.review import Assessment, Verdict
from statemachines.evidence.tally import Tally
from statemachines.tasks.documents.contract import Contract
from statemachines.tasks.documents.decisions import Decision, Receipt
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import Dispatch, DispatchState
from statemachines.tasks.machines.job import Job
from statemachines.tasks.model import Comparison, Report, TaskState, Widening
from statemachines.tasks.runs import Baseline, Waiver
from statemachines.tasks.vocabulary import Kind, Needs


@frozen
class Observed:
    """An event that is judged against the checkout as it is now."""

    facts: Facts


@frozen
class Reserve(Observed):
    dispatch: Dispatch
    key: str | None = None
    request: str = ""
    """A digest of the caller's request, to tell a repeat from a reused key."""
    change: Change | None = None
    """What a review is shown."""


class ReserveWork(Reserve):
    pass


class ReserveSupport(Reserve):
    """A scout or QA, which delivers nothing and so leaves a review standing."""


class ReserveReview(Reserve):
    pass


@frozen(kw_only=True)
class Record(Observed):
    stage: Kind
    dispatch: Dispatch
    snapshot: str | None
    cited: tuple[Evidence, ...] = ()
    assessment: Assessment | None = None
    handoff_sha256: str | None = None
    """Of the file that a review's payload gives as its evidence."""
    flags: tuple[Flag, ...] = ()
    change: Change | None = None


class RecordWork(Record):
    pass


@frozen
class RecordEdits(Observed):
    """The source as it stands becomes the work, with no new worker to certify it."""

    flags: tuple[Flag, ...] = ()
    change: Change | None = None


class RecordReview(Record):
    """A PASS or BLOCKED review."""


class RequestChanges(Record):
    pass


@frozen
class Track:
    """One of its dispatches has moved."""

    dispatch: str
    state: DispatchState
    agent_id: str | None = None
    verdict: Verdict | None = None
    unearned: bool = False
    needs: Needs | None = None
    edited: bool = False


@frozen
class Widen(Observed):
    widening: Widening


@frozen
class ExpectWorker:
    """An operator has made room for one, which also answers whether to try again."""

    reason: str


@frozen
class StartCheck:
    job: Job


@frozen
class EndCheck:
    job: Job
    tally: Tally | None = None


@frozen
class TakeBaseline:
    """It has a result already, or a job that is about to start."""

    baseline: Baseline


@frozen
class SkipBaseline:
    checks: tuple[str, ...]
    reason: str


@frozen
class Tolerate:
    waivers: tuple[Waiver, ...]


@frozen
class Recount:
    """A new baseline or a tolerance has changed how these jobs count."""

    tallies: dict[str, Tally]


@frozen
class FollowSettings:
    """The project's checks have changed, in a way that applies to work in progress."""

    contract: Contract


@frozen
class Revise(Observed):
    contract: Contract
    reason: str


@frozen
class Repin(Observed):
    """The intake's file was saved anew with the same content."""

    intake_file: Evidence


@frozen
class Compare(Observed):
    comparison: Comparison


@frozen
class FileReport(Observed):
    report: Report


class ReportSuccess(FileReport):
    pass


class ReportProblem(FileReport):
    """A partial, blocked or failed report, which is never refused for the state of the work."""


@frozen
class ImportReceipt(Observed):
    receipt: Receipt


@frozen
class Accept(Observed):
    decision: Decision
    cited: tuple[Evidence, ...] = ()


@frozen
class TrackChild:
    child: str
    state: TaskState
    to_merge: dict[str, str | None] = Factory(dict)


@frozen
class WaiveMerge:
    child: str
    reason: str


@frozen
class Checkpoint:
    note: str


class Close(Observed):
    pass


@frozen
class Cancel:
    reason: str
    change: Change | None = None


CheckEvent = StartCheck | EndCheck | TakeBaseline | SkipBaseline | Tolerate | Recount
TaskEvent = (
    Observed | Track | ExpectWorker | CheckEvent | FollowSettings | TrackChild | WaiveMerge | Checkpoint | Cancel
)
