"""What reviewers have said of a task's work, and whether that still counts."""

from collections.abc import Iterator

from attrs import evolve, frozen

from statemachines.evidence.flags import unanswered
from statemachines.evidence.review import Assessment, Condition, Finding, Verdict
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.watching import recorded
from statemachines.operations.watching.recorded import Excerpt
from statemachines.tasks.documents.handoff import own_words
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.model import Attempt, Imported, Task
from statemachines.tasks.task import gates, recording
from statemachines.tasks.vocabulary import Kind

_WORDS_BYTES = 2**15
_OF_EARLIER_WORK = "it is of earlier work"


@frozen(kw_only=True)
class Judgement:
    id: str
    by: str
    external: bool = False
    verdict: Verdict | None
    findings: tuple[Finding, ...] = ()
    conditions: tuple[Condition, ...] = ()
    current: bool
    """It is about the work as it stands, so the lines that it names are the lines that are shown."""
    doubts: tuple[str, ...]
    """Why its verdict does not count."""
    handoff: Evidence | None = None
    words: Excerpt | None = None


def judgements(opened: OpenedTask, subject: str) -> list[Judgement]:
    """Those that are current come first, and then the latest."""
    task = opened.task
    own = (_review(opened, attempt, subject) for attempt in task.attempts if attempt.kind is Kind.REVIEW)
    every = [*filter(None, own), *(_receipt(task, imported, subject) for imported in task.receipts)]
    return sorted(every, key=lambda judgement: judgement.current)[::-1]


def words_in(opened: OpenedTask, handoff: Evidence) -> Excerpt | None:
    found = recorded.head(opened, handoff, _WORDS_BYTES)
    return found and found._replace(text=own_words(found.text))


def _review(opened: OpenedTask, attempt: Attempt, subject: str) -> Judgement | None:
    task, dispatch = opened.task, opened.reader.get(DISPATCH, attempt.id).data
    said = dispatch.review.assessment if dispatch.review else None
    if task.review and task.review.dispatch == attempt.id:  # a verdict in prose is written out only there
        said = task.review.assessment
    if dispatch.handoff is None:
        return None
    found = Judgement(
        id=attempt.id,
        by=dispatch.agent,
        verdict=None,
        current=attempt.subject == subject,
        doubts=tuple(_doubts(task, attempt, said, subject)),
        handoff=dispatch.handoff.file,
        words=words_in(opened, dispatch.handoff.file),
    )
    return evolve(found, verdict=said.verdict, findings=said.findings, conditions=said.conditions) if said else found


def _doubts(task: Task, attempt: Attempt, said: Assessment | None, subject: str) -> Iterator[str]:
    if attempt.subject != subject:
        yield _OF_EARLIER_WORK
    yield from (f"it {fault}" for fault in recording.unfitness(task, attempt, Kind.REVIEW))
    if said and said.verdict is Verdict.PASS:
        yield from said.objections
        yield from (reason.message for reason in gates.independent(task, attempt))
        if attempt.subject == subject:
            yield from () if gates.saw_the_change(task, attempt) else ["it was shown another change"]
            yield from (f"it does not answer {flag.id}" for flag in unanswered(task.flags, said.flags))


def _receipt(task: Task, imported: Imported, subject: str) -> Judgement:
    receipt, current = imported.receipt, imported.subject == subject
    doubts = {
        _OF_EARLIER_WORK: not current,
        "it is superseded, or of an earlier contract": current and receipt not in task.current_receipts(subject),
        "it has an unresolved finding": receipt.verdict is Verdict.PASS and not receipt.passes,
    }
    return Judgement(
        id=receipt.id,
        by=receipt.actor,
        external=True,
        verdict=receipt.verdict,
        findings=receipt.findings,
        current=current,
        doubts=tuple(doubt for doubt, holds in doubts.items() if holds),
    )
