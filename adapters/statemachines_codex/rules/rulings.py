"""What each of the user's options does to a run. None reaches further than what its question named."""

from collections.abc import Callable

from attrs import Factory, evolve, frozen

from statemachines.adapter.checks import Baseline
from statemachines_codex.rules.model import Exam, PlanRun
from statemachines_codex.rules.question import Asked, Option

UNUSABLE, UNCOMMITTED = "check-unusable", "commit-refused"


@frozen
class Rule:
    """The user has decided a question."""

    question: Asked
    option: Option
    words: str = ""
    failing: dict[str, tuple[str, ...]] = Factory(dict)
    """By check, the failures that the question is about. It names only the first few."""
    gone: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        return self.words and f"as the user says: {self.words}"


def obey(run: PlanRun, event: Rule) -> PlanRun:
    run = _EFFECTS[event.option](run, event)
    run = _with_exam(run, evolve(run.exam, snapshot=None))
    return evolve(run, question=None, heard=(*run.heard, event.question.id), touched=True)


def _go_on(run: PlanRun, event: Rule) -> PlanRun:
    """The checks that it names run again."""
    asked, exam = event.question, run.exam
    run = _with_exam(run, evolve(exam, checks=tuple(c for c in exam.checks if str(c.check) not in asked.checks)))
    if asked.code == UNUSABLE:
        return _with_baselines(run, asked, None)
    return _send_again(evolve(run, rewritten=run.rewritten + asked.paths) if asked.checks else run, event)


def _more_time(run: PlanRun, event: Rule) -> PlanRun:
    return evolve(_go_on(run, event), patience=2 * run.patience)


def _repair(run: PlanRun, event: Rule) -> PlanRun:
    if (work := run.work) is None:
        return run
    tests = (name for names in event.failing.values() for name in names)
    to_mend = (*work.to_mend, *tests, *event.gone, *event.question.checks)
    return evolve(run, work=evolve(work, to_mend=to_mend, method=event.method or work.method))


def _widen(run: PlanRun, event: Rule) -> PlanRun:
    assert run.work
    run = evolve(run, work=evolve(run.work, widened=run.work.widened + event.question.paths))
    return _send_again(run, evolve(event, words=event.words or f"you may now write {', '.join(event.question.paths)}"))


def _tolerate(run: PlanRun, event: Rule) -> PlanRun:
    excused = {check: (*run.excused.get(check, ()), *names) for check, names in event.failing.items()}
    return evolve(run, excused=run.excused | excused, gone=run.gone + event.gone)


def _waive(run: PlanRun, event: Rule) -> PlanRun:
    asked = event.question
    if asked.code == UNUSABLE:
        return _with_baselines(run, asked, Baseline())
    if asked.code == UNCOMMITTED:
        return evolve(run, accepted=(*run.accepted[:-1], evolve(run.accepted[-1], commit="")))
    run = _tolerate(run, event)
    if (work := run.work) is None:
        return run if asked.from_before else evolve(run, waived=run.waived + asked.faults)
    falls_short = work.falls_short or asked.falls_short
    waived, kept = work.waived + asked.faults, work.kept + asked.paths
    return evolve(run, work=evolve(work, waived=waived, kept=kept, falls_short=falls_short))


def _confirm(run: PlanRun, event: Rule) -> PlanRun:
    assert run.work
    return evolve(run, work=evolve(run.work, confirmed=True))


def _send_again(run: PlanRun, event: Rule) -> PlanRun:
    if run.work and event.question.resends:
        return evolve(run, work=evolve(run.work, resend=True, method=event.method))
    return run


def _with_baselines(run: PlanRun, asked: Asked, instead: Baseline | None) -> PlanRun:
    """With None they are taken again."""

    def replaced(baselines: dict[str, Baseline]) -> dict[str, Baseline]:
        kept = {check: instead if check in asked.checks else was for check, was in baselines.items()}
        return {check: baseline for check, baseline in kept.items() if baseline is not None}

    return evolve(
        _with_exam(run, evolve(run.exam, baselines=replaced(run.exam.baselines))), outset=replaced(run.outset)
    )


def _with_exam(run: PlanRun, exam: Exam) -> PlanRun:
    return evolve(run, work=evolve(run.work, exam=exam)) if run.work else evolve(run, closing=exam)


_EFFECTS: dict[Option, Callable[[PlanRun, Rule], PlanRun]] = {
    Option.GO_ON: _go_on,
    Option.MORE_TIME: _more_time,
    Option.REPAIR: _repair,
    Option.WIDEN: _widen,
    Option.TOLERATE: _tolerate,
    Option.WAIVE: _waive,
    Option.CONFIRM: _confirm,
}
