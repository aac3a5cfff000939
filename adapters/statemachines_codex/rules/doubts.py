"""Each thing that only the user can decide. Given the situation, a function gives its question, or None."""

from attrs import evolve

from statemachines.adapter.cer import Stage, failed_attempts
from statemachines.adapter.checks import listing, scope
from statemachines_codex.reports import ResultStatus
from statemachines_codex.rules import drift
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.rulings import UNUSABLE
from statemachines_codex.rules.situation import Situation, cannot_judge, outcome_of, unreviewed_edits

GO_ON, REPAIR, TOLERATE, WAIVE, CONFIRM, WIDEN, MORE_TIME, _ = Option
RUN_AGAIN = (UNUSABLE, "check-not-run", "check-regressed", "work-undone", "edit-unreviewed")
"""The questions that running the plan again also answers, by running their checks again."""

_ANOTHER_TRY = GO_ON, "to send it again, with what it should know"
_SANDBOX = "Checks run in the executor's sandbox, which has no network unless the batch allows it."


def baseline_is_unusable(now: Situation) -> Asked | None:
    """A check can start, and ends in time, on the source as it was before the executor."""
    needed = {str(check) for check in (*now.checks, *now.project_checks)}
    taken = now.run.outset | now.run.exam.baselines
    runs = {check: b.start[0] for check, b in taken.items() if check in needed and b.start and b.start[0].obstacle}
    if not runs:
        return None
    said = "; ".join(f"{check} cannot judge the starting source: {run.obstacle}" for check, run in runs.items())
    is_slow = any(run.timed_out for run in runs.values())
    first = (MORE_TIME, "to double the time limit") if is_slow else (GO_ON, "once you have mended that")
    return Asked(UNUSABLE, said, (first, (WAIVE, "to go on without a baseline")), checks=tuple(runs))


def is_blocked(now: Situation) -> Asked | None:
    """The executor has not reported that it is blocked, or that it needs paths outside its batch."""
    result, batch = now.result, now.candidate
    if not batch.blocker:
        return None
    said = " ".join([f"{batch.role} is blocked on {batch.batch_id}:", result.summary, *result.scope_change_requests])
    if needs := now.run.outside(result.needs):
        options = (WIDEN, "to let it write those"), _ANOTHER_TRY
        text = f"{said} It needs {listing(needs, len(needs))}."
        return Asked("needs-paths", text, options, needs_words=True, resends=True, paths=needs)
    return Asked("decision-needed", said, (_ANOTHER_TRY,), needs_words=True, resends=True)


def changed_nothing(now: Situation) -> Asked | None:
    """A batch changes the source."""
    batch, change = now.candidate, now.work.change
    keeps_earlier_work = change and change.before != change.after == now.work.rejected
    fault = f"{batch.batch_id} {'added nothing to the attempt before it' if keeps_earlier_work else 'changed nothing'}"
    if not now.has_changed_nothing or fault in now.work.waived or _claims_it_held(now):
        return None
    text = f"{fault}. {batch.role} said: {now.result.summary}"
    options = _ANOTHER_TRY, (WAIVE, "to have it checked and reviewed as it is")
    return Asked("nothing-changed", text, options, needs_words=True, resends=True, faults=(fault,))


def claims_it_already_held(now: Situation) -> Asked | None:
    """If the executor says that the objective was already met, the user confirms it, since checks cannot."""
    if not (now.has_changed_nothing and _claims_it_held(now)):
        return None
    result, batch = now.result, now.candidate
    shown = "".join(f" {outcome_of(checked)}." for checked in now.run.exam.checks)
    text = (
        f"{batch.role} changed nothing in {batch.batch_id}, and says that the objective already holds: "
        f"{result.summary} Its evidence: {result.evidence}{shown} Does it hold?"
    )
    options = (CONFIRM, "if it does"), _ANOTHER_TRY
    return _once(now, Asked("outcome-claimed", text, options, needs_words=True, resends=True))


def stray_cannot_be_undone(now: Situation) -> Asked | None:
    """Any change outside a batch's paths is one that the executor can undo."""
    if not (paths := tuple(path for path in now.run.strays if path in now.work.irreparable)):
        return None
    fault = f"{listing(paths)} changed outside the scope, and the earlier content was never kept"
    options = (GO_ON, "once you have put that right"), (WAIVE, "to keep the change")
    return Asked("stray-change", fault, options, faults=(fault,), paths=paths)


def check_cannot_judge(now: Situation) -> Asked | None:
    """Each check is able to run; one that cannot says nothing about the work, and uses up no repair."""
    stuck = {str(c.check): why for c in now.run.exam.checks if (why := cannot_judge(c))}
    if not (stuck := {check: why for check, why in stuck.items() if check not in now.check_defects}):
        return None
    faults = tuple(f"{check} cannot run: {why}" for check, why in stuck.items())
    by_repair = [(REPAIR, "if it is this batch's to mend")] if now.run.work else []
    options = (GO_ON, "once you have mended that"), *by_repair, (WAIVE, "to go on without it")
    return Asked("check-not-run", "; ".join(faults), options, faults=faults, checks=tuple(stuck), falls_short=True)


def scope_should_change(now: Situation) -> Asked | None:
    """A scope widens only by the user's word."""
    for batch, said in zip(now.cycle.open, (now.result, now.review), strict=False):
        needs = (
            scope.outside(now.run.step.allowed_scope, said.needs) if said else ()
        )  # a widening leaves the words alone
        if said and (needs or said.scope_change_requests):
            wishes = [*said.scope_change_requests, *([f"it needs {listing(needs, len(needs))}"] if needs else [])]
            text = f"{batch.role} asks for another scope in {batch.batch_id}: {'; '.join(wishes)}"
            options = [(WIDEN, "to let the batch write those")] * bool(needs) + [(GO_ON, "to keep the plan's scope")]
            asked = Asked("needs-paths" if needs else "decision-needed", text, tuple(options), paths=needs)
            if _once(now, asked):
                return asked
    return None


def repair_is_barred(now: Situation) -> Asked | None:
    """A repair is within the budget, and is not a third attempt at the same failure by the same method."""
    if not (defects := now.defects):
        return None
    cycle, method = now.cycle, " ".join(now.work.method.casefold().split())
    tried = failed_attempts([evolve(s, stage=Stage.JUDGED) if s.is_open else s for s in cycle.batches], defects)
    is_worn = len(tried) >= 2 and method in {sent.method for sent in tried}
    is_spent = cycle.repairs_spent >= cycle.repair_budget
    if not (is_worn or is_spent):
        return None
    bars = ["The repair budget is spent."] * is_spent + ["Two repairs have left the same failure."] * is_worn
    options = [(REPAIR, "for one more repair" + ", by the method that you name" * is_worn)]
    options += [(WAIVE, "to go on with just these faults")] * bool(cycle.open)
    return Asked(
        "decision-needed" if is_spent else "same-failure-class",
        f"{' '.join(bars)} Open after {cycle.batches[-1].batch_id}: {'; '.join(defects)}",
        tuple(options),
        needs_words=is_worn,
        faults=defects,
        paths=now.run.strays,
        checks=tuple(now.check_defects),
        falls_short=defects != now.stray_defects,
    )


def failed_before(now: Situation) -> Asked | None:
    """A failure from the start gets no repair unless it is the batch's to mend, and is accepted only by a person."""
    checks = [c for c in now.run.exam.checks if c.tally.inherited or c.tally.dropped]
    if not checks:
        return None
    faults = [
        f"{c.check}: {names} failed at the start, and still {names.agreeing('does', 'do')}"
        for c in checks
        if (names := c.tally.inherited)
    ]
    gone = [
        f"{c.check}: {names} failed at the start, and {names.agreeing('is', 'are')} gone or skipped"
        for c in checks
        if (names := c.tally.dropped)
    ]
    by_repair = [(REPAIR, "if it is this batch's to mend")] if now.run.work else []
    options = (TOLERATE, "to accept that until it passes"), *by_repair, (WAIVE, "to accept it for this plan alone")
    return Asked(
        "failing-test-dropped" if gone else "failed-before",
        f"{'; '.join([*faults, *gone])}. {_SANDBOX}",
        options,
        faults=(*faults, *gone),
        checks=tuple(str(c.check) for c in checks),
        from_before=True,
    )


def review_gave_no_pass(now: Situation) -> Asked | None:
    """A review passes a batch only if the reviewer looked at its outcome."""
    if (review := now.review) is None or review.verdicts.passed or review.has_faults:
        return None
    batch = now.cycle.open[-1]
    fault = f"the outcome_verdict of {batch.batch_id} is {review.verdicts.outcome_verdict}"
    options = (GO_ON, "to ask a new reviewer"), (WAIVE, "to accept the batch without a pass")
    asked = Asked("decision-needed", f"{fault}. {batch.role} said: {review.summary}", options, faults=(fault,))
    return None if fault in now.work.waived else evolve(asked, falls_short=True)


def accepted_work_is_broken(now: Situation) -> Asked | None:
    """At the close, the project's checks and those of each accepted batch still pass, and no test has vanished."""
    defects = now.check_defects
    lost = {str(c.check): c.tally.lost for c in now.run.exam.checks if c.tally.lost and not c.tally.dropped}
    faults = list(dict.fromkeys(defect for each in defects.values() for defect in each))
    faults += [
        f"{check}: {names} ran before, and {names.agreeing('is', 'are')} gone or skipped"
        for check, names in lost.items()
    ]
    if not faults:
        return None
    # No repair is sent: a later batch may have meant it, which only the user can say.
    options = (GO_ON, "once you have mended that, or added a batch that does"), (WAIVE, "to close with it as it is")
    text = f"On the closing source: {'; '.join(faults)}"
    return Asked("check-regressed", text, options, faults=tuple(faults), checks=tuple(defects | lost))


def accepted_work_is_gone(now: Situation) -> Asked | None:
    """At the close, no accepted batch has been completely undone."""
    gone = (f"all that batch {number} changed has been undone" for number in now.run.closing.undone)
    if not (faults := tuple(fault for fault in gone if fault not in now.run.waived)):
        return None
    text = f"On the closing source: {'; '.join(faults)}. `statemachines codex diff` still shows it."
    options = (GO_ON, "once you have put it back, or added a batch that does"), (WAIVE, "to close without it")
    return Asked("work-undone", text, options, faults=faults)


def review_is_out_of_date(now: Situation) -> Asked | None:
    """At the close, each reviewed file is as a batch left it, since an approval holds only for what was seen."""
    if not (faults := tuple(fault for fault in unreviewed_edits(now.run) if fault not in now.run.waived)):
        return None
    undo = GO_ON, "once you have undone that edit, or added a batch that takes it up"
    options = (WAIVE, "to close with the edit unreviewed"), undo
    return Asked("edit-unreviewed", f"On the closing source: {'; '.join(faults)}", options, faults=faults)


def is_off_course(now: Situation) -> Asked | None:
    """Where the facts do not show the work on course, the user judges."""
    is_due = now.cycle.drift_due or not now.run.work
    return _once(now, drift.doubt(now)) if is_due else None


def _claims_it_held(now: Situation) -> bool:
    return now.result.status is ResultStatus.ALREADY_HOLDS


def _once(now: Situation, asked: Asked | None) -> Asked | None:
    return None if asked is None or asked.id in now.run.heard else asked
