"""What was done, batch by batch, as a person or an agent is shown it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import frozen

from statemachines.adapter.checks import MEANINGS, Checked, listing
from statemachines_codex.rules.model import PlanRun, Work
from statemachines_codex.rules.situation import outcome_of, unreviewed_edits

_WIDEST = 600
_FILES_SHOWN = 30


@frozen(kw_only=True)
class CheckReport:
    command: tuple[str, ...]
    exit_code: int | None
    passed: int | None
    """With the next two, how many tests. None for a check that has only an exit code."""
    failed: int | None
    skipped: int | None
    outcome: str
    log: str


@frozen(kw_only=True)
class BatchReport:
    number: int
    objective: str
    state: Literal["accepted", "waived", "undone", "in hand", "not begun"]
    """One that is waived went by on the user's word, with its objective unproven."""
    summary: str = ""
    files: tuple[str, ...] = ()
    earlier: tuple[str, ...] = ()
    """Those that had the user's uncommitted edits before it began."""
    checks: tuple[CheckReport, ...] = ()
    review: str | None = None
    findings: tuple[str, ...] = ()
    """Each defect that earned a repair."""
    flags: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    commit: str | None = None
    since: tuple[str, ...] = ()
    """What has happened to its files since it was accepted."""


def reports_of(run: PlanRun) -> tuple[BatchReport, ...]:
    works = [*run.accepted, *([run.work] if run.work and run.work.sent else [])]
    return tuple(
        _report(run, number, works[number - 1])
        if number <= len(works)
        else BatchReport(number=number, objective=step.objective, state="not begun")
        for number, step in enumerate(run.plan.batches, 1)
    )


def check_report(checked: Checked) -> CheckReport:
    trial = checked.run.trial
    tests = trial if trial and trial.results else None
    return CheckReport(
        command=checked.check.settings.command or (),
        exit_code=trial.exit_code if trial else None,
        passed=tests.passes if tests else None,
        failed=tests.failures if tests else None,
        skipped=tests.skips if tests else None,
        outcome=outcome_of(checked),
        log=checked.run.log,
    )


def unmet(run: PlanRun) -> Iterator[str]:
    """What an ended cycle has not shown."""
    for report in reports_of(run):
        if report.state != "accepted":
            yield f"batch {report.number} ({report.state}): {report.objective}"
    yield from (fault for fault in unreviewed_edits(run) if fault not in run.waived)
    if run.accepted and run.accepted[-1].outcome != (outcome := run.answered_plan.anchor.outcome):
        yield f"no batch was accepted for the outcome {outcome!r}"
    yield from run.waived


def lines_of(report: BatchReport) -> Iterator[str]:
    return rows(**rows_of(report))


def rows_of(report: BatchReport) -> dict[str, list[str] | tuple[str, ...]]:
    files = [f"{file} (with your earlier edits)" if file in report.earlier else file for file in report.files]
    findings = [finding for finding in report.findings if finding not in report.waived]
    return dict(  # noqa: C408
        said=[report.summary],
        files=[listing(files, _FILES_SHOWN) or "none"] * bool(files or report.summary),
        check=[check.outcome for check in report.checks],
        log=[check.log for check in report.checks if check.exit_code != 0 and report.state == "in hand"],
        mended=findings if report.state != "in hand" else (),
        found=findings if report.state == "in hand" else (),
        flag=report.flags,
        review=[report.review or ""],
        waived=report.waived,
        note=report.notes,
        commit=[report.commit or ""],
        since=report.since,
    )


def closing_rows(
    run: PlanRun, checks: Sequence[CheckReport], others: Sequence[str], unproven: tuple[str, ...]
) -> dict[str, list[str] | tuple[str, ...]]:
    return dict(  # noqa: C408
        check=[check.outcome for check in checks],
        others=[f"{listing(others, _FILES_SHOWN)} (uncommitted, and not by these batches)"] * bool(others),
        left=[f"{listing(run.byproducts)} (by the checks)"] * bool(run.byproducts),
        note=run.notes,
        unmet=unproven,
    )


def rows(**texts: list[str] | tuple[str, ...]) -> Iterator[str]:
    """Each text stays on its line, so that nobody's words can pass for a row of ours."""
    for label, each in texts.items():
        for text in filter(None, each):
            line = " ".join(text.split())
            yield f"  {label:7} {line if len(line) <= _WIDEST or label == 'files' else line[:_WIDEST] + '...'}"


def _report(run: PlanRun, number: int, work: Work) -> BatchReport:
    verdict, is_past = work.verdict, number <= run.done
    answers = verdict.answers if verdict else {}
    is_current = is_past or work.exam.snapshot == run.snapshot
    is_undone = run.is_closing and number in run.closing.undone
    return BatchReport(
        number=number,
        objective=run.plan.batches[number - 1].objective,
        state=("undone" if is_undone else "waived" if work.is_unproven else "accepted") if is_past else "in hand",
        summary=" Then: ".join(work.summaries),
        files=work.files,
        earlier=work.earlier,
        checks=tuple(map(check_report, work.exam.checks)) if is_current else (),
        review=str(verdict) if verdict else None,
        findings=work.findings,
        flags=tuple(f"{f.subject} {MEANINGS[f.kind]}: {answers.get(f.id, 'unanswered')}" for f in work.exam.flags),
        waived=work.waived,
        notes=work.notes + ("the user confirmed that it already held",) * work.confirmed,
        commit=work.commit or None,
        since=tuple(_since(run, number, work)) if is_past else (),
    )


def _since(run: PlanRun, number: int, work: Work) -> Iterator[str]:
    files = set(work.files)
    for other, later in enumerate(run.accepted[number:], number + 1):
        if again := [file for file in later.files if file in files]:
            yield f"batch {other} changed {listing(again)}"
    if edited := _edited(run, work.files):
        yield f"{listing(edited)} changed, and not by a batch"


def _edited(run: PlanRun, files: tuple[str, ...]) -> list[str]:
    return sorted(set(files).intersection(run.closing.edited)) if run.is_closing else []
