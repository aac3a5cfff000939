"""What may happen in a scenario, and the requests, verdicts and contracts that scenarios are made of."""

from typing import NamedTuple

from attrs import evolve, frozen

from statemachines.evidence import flags
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Comparison
from statemachines.evidence.policy import STANDALONE, ModelProfile, Risk
from statemachines.evidence.review import Assessment, Finding, Verdict
from statemachines.kernel.pointer import Op
from statemachines.tasks.documents.contract import Contract
from statemachines.tasks.documents.intake import Assertion, Criterion, Intake, Mode
from statemachines.tasks.exploration.surroundings import EARLIER, Outside
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.job import CriterionStatus, Measured
from statemachines.tasks.vocabulary import Handoff, Kind, Purpose


class Request(NamedTuple):
    kind: Kind
    paths: tuple[str, ...] = ()
    purpose: Purpose = Purpose.DELIVERY


class Answer(NamedTuple):
    reviewer: str
    assessment: Assessment


WORKER, REVIEWER = "the worker", "a reviewer"
DELIVER, SCOUT, JUDGE = Request(Kind.IMPLEMENTATION, ("src",)), Request(Kind.ANALYSIS), Request(Kind.REVIEW)
REPAIR, QA = Request(Kind.IMPLEMENTATION, ("src/a",), Purpose.REPAIR), Request(Kind.ANALYSIS, (), Purpose.QA)
WIDER = Request(Kind.IMPLEMENTATION, ("src", EARLIER))

_BLOCKER = Finding("BLOCKER", "OPEN", "it crashes")
PASS = Answer(REVIEWER, Assessment(Verdict.PASS, True, (), ()))
CHANGES = Answer(REVIEWER, Assessment(Verdict.CHANGES_REQUIRED, False, (_BLOCKER,), ()))
UNEARNED_PASS = Answer(REVIEWER, Assessment(Verdict.PASS, True, (_BLOCKER,), ()))
OWN_PASS = Answer(WORKER, PASS.assessment)
FLAGS = flags.flags_for({flags.Kind.STRAY_CHANGE: ["conftest.py"]})
CAREFUL_PASS = Answer(REVIEWER, evolve(PASS.assessment, flags={FLAGS[0].id: "It only adds a fixture"}))
DROPPED = Comparison(dropped=("test_total",))

FILE = Evidence("file", "0" * 64)
HANDOFF = Handoff(FILE, "COMPLETE")
CRITERION = Criterion("fast", "It is fast", "tests", (Assertion("result.json", "/ms", Op.LTE, 5),))
MET, UNMET = ({CRITERION.id: Measured(status, "")} for status in (CriterionStatus.PASS, CriterionStatus.FAIL))


def contract_with(*criteria: Criterion, **pinned: CheckSettings) -> Contract:
    intake = Intake(
        schema_version=1, objective="Fix it", mode=Mode.IMPLEMENT, acceptance=criteria, required_checks=("tests",)
    )
    return Contract(
        intake=intake,
        intake_file=FILE,
        sources=(),
        policy=STANDALONE,
        risk=Risk.FAST,
        risk_reason="",
        route=ModelProfile().fast,
        project_checks=(),
        check_settings=pinned,
        outputs=(),
    ).sealed()


@frozen(kw_only=True)
class Freedoms:
    """What may happen in one scenario."""

    parents: dict[str, str | None]
    """Its tasks, which share a checkout."""
    requests: dict[Request, int]
    """How often each task may make each."""
    dispatches: int
    contract: Contract = contract_with()
    jobs: int = 0
    answers: tuple[Answer, ...] = (PASS,)
    edits: bool = False
    records_edits: bool = False
    given: tuple[str, ...] = ()
    """The paths of the edits that its tasks begin with."""
    widening: bool = False
    needy_workers: bool = False
    failing_checks: bool = False
    failing_workers: bool = False
    withdrawals: bool = False
    dropped_tests: bool = False
    outside: Outside = Outside()
    extensions: int = 0
    makes_room: bool = False
    revisions: int = 0
    opening: tuple[str, ...] = ()
    """The labels of moves that are made before the search starts."""

    def __str__(self) -> str:
        freedoms = {
            "source edited and restored at any moment": self.edits,
            "edits that are recorded with no worker": self.records_edits,
            "a task that begins with its edits": self.given,
            "a wider scope that brings earlier edits": self.widening,
            "a worker who needs another path": self.needy_workers,
            "checks that fail or are lost": self.failing_checks,
            "a criterion that may be missed": self.contract.measured_criteria,
            "negative, unearned and forged verdicts": len(self.answers) > 1,
            "crashed workers and lost reports": self.failing_workers,
            "claims that are withdrawn": self.withdrawals,
            "a baseline that may fail to run": self.contract.check_settings,
            "a failing test that is dropped": self.dropped_tests,
            "flagged work": self.outside.flagged,
            "a worker who changes the settings": self.outside.settings,
            "extensions": self.extensions,
            "an operator who raises every limit at once": self.makes_room,
            "a change of contract": self.revisions,
            "repeated and reordered reports": True,
            f"starting after '{''.join(self.opening[-1:])}'": self.opening,
        }
        size = f"tasks {len(self.parents)}, dispatches {self.dispatches}, check jobs {self.jobs}"
        return f"{size}; {'; '.join(freedom for freedom, given in freedoms.items() if given)}"
