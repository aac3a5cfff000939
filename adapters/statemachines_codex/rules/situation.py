"""All that the controller's next move follows from, and the faults that it shows."""

from collections.abc import Iterator
from functools import cached_property

from attrs import frozen

from statemachines.adapter import documents
from statemachines.adapter.cer import CycleView, OpenBatch, RoleView, Stage, is_reviewer
from statemachines.adapter.checks import EXIT, Check, Checked, is_output, listing
from statemachines_codex.reports import Result, Review
from statemachines_codex.rules.model import PlanRun, Work

_NAMED_ONE_BY_ONE = 10


@frozen(kw_only=True)
class Situation:
    cycle: CycleView
    run: PlanRun
    checks: tuple[Check, ...]
    """Those of the step in hand, or else of the close."""
    project_checks: tuple[Check, ...]
    may_begin: bool
    """Whether the user wants more of the plan's batches begun."""
    may_close: bool

    @property
    def work(self) -> Work:
        assert self.run.work
        return self.run.work

    @property
    def newcomer(self) -> RoleView:
        return next(role for role in self.cycle.roles if role.prompt)

    @property
    def candidate(self) -> OpenBatch:
        return self.cycle.open[0]

    @cached_property
    def result(self) -> Result:
        return documents.load(Result, self.candidate.result, "result")

    @cached_property
    def review(self) -> Review | None:
        last = self.cycle.open[-1] if self.cycle.open else None
        is_in = last and is_reviewer(last.role) and last.stage is Stage.REPORTED
        return documents.load(Review, last.result, "review") if last and is_in else None

    @property
    def has_changed_nothing(self) -> bool:
        work = self.work
        is_undone = work.change is not None and work.change.after in (work.change.before, work.rejected)
        made = set(work.written).intersection(work.later)
        return is_undone or all(is_output(path) and path not in self.run.scope for path in made)

    @property
    def stray_defects(self) -> tuple[str, ...]:
        strays = self.run.strays
        return (f"outside the scope: {listing(strays, 20)}",) if strays else ()

    @property
    def check_defects(self) -> dict[str, tuple[str, ...]]:
        """By check. Their words stay the same for as long as the failure does, and so give its class."""
        to_mend = self.run.work.to_mend if self.run.work else ()
        found = {str(each.check): tuple(_defects_of(each, to_mend)) for each in self.run.exam.checks}
        return {check: defects for check, defects in found.items() if defects}

    @property
    def review_defects(self) -> tuple[str, ...]:
        if (review := self.review) is None:
            return ()
        again = (finding for id, finding in findings_by_id(self.work).items() if id in review.still_open)
        new = (f"review: {fault}" for fault in (*review.acceptance_blockers, *review.worker_regressions))
        return tuple(fault for fault in dict.fromkeys((*again, *new)) if fault not in self.work.waived)

    @property
    def defects(self) -> tuple[str, ...]:
        """What earns a repair. With no result in hand, those that the last one left."""
        if not self.cycle.open:
            return self.cycle.defects
        by_checks = (defect for defects in self.check_defects.values() for defect in defects)
        return tuple(dict.fromkeys((*self.stray_defects, *by_checks, *self.review_defects)))


def findings_by_id(work: Work) -> dict[str, str]:
    return {f"f{number}": finding for number, finding in enumerate(work.to_retest, 1)}


def unreviewed_edits(run: PlanRun) -> Iterator[str]:
    """Where the closing source differs from what a reviewer passed, other than by a later batch."""
    for number, work in enumerate(run.accepted if run.is_closing else (), 1):
        is_approved = work.verdict and not work.is_unproven and number not in run.closing.undone
        if is_approved and (edited := sorted(set(work.files).intersection(run.closing.edited))):
            yield f"no reviewer has seen {listing(edited)} as changed after batch {number}"


def cannot_judge(checked: Checked) -> str:
    """Why the fault is in the plan or on this machine, where no repair is likely to reach it."""
    if checked.run.trial is None:
        return "" if checked.run.timed_out else checked.run.obstacle
    return checked.tally.not_run if checked.tally.stuck else ""


def outcome_of(checked: Checked) -> str:
    """One line, for a person or a model."""
    check, trial, tally = checked.check, checked.run.trial, checked.tally
    if trial is None or tally.not_run:
        return f"{check} gave no verdict: {tally.not_run or checked.run.obstacle}"
    if trial.is_clean and tally.passes:
        return f"{check} passed" + (f": {trial}" if trial.results else "")
    kinds = {"failing": tally.broken, "failed before": tally.inherited, "gone": tally.dropped}
    kinds["allowed by the user"] = tally.tolerated
    named = (
        f"; {kind}: {names}" for kind, names in kinds.items() if names and (trial.results or names is tally.tolerated)
    )
    return f"{check} failed: {trial}{''.join(named)}"


def _defects_of(checked: Checked, to_mend: tuple[str, ...]) -> Iterator[str]:
    check, tally = checked.check, checked.tally
    if obstacle := cannot_judge(checked):
        if str(check) in to_mend:
            yield f"{check} cannot run: {obstacle}"
    elif checked.run.timed_out:
        yield f"{check} does not end in time"
    elif tally.not_run:
        yield f"{check}: {tally.not_run}"
    named = tally.broken.first[:_NAMED_ONE_BY_ONE]
    yield from (f"{check} fails" if name == EXIT else f"{name} does not pass" for name in named)
    if more := tally.broken.count - len(named):
        yield "1 more test does not pass" if more == 1 else f"{more:,} more tests do not pass"
