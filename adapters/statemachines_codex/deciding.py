"""The user's word: an answer to what the plan leaves open, or one of the options of a question."""

import shlex
from pathlib import Path
from typing import TypeVar

from attrs import evolve, field, frozen

from statemachines import InvalidInput, Project, Reason, Refused
from statemachines.adapter.cer import CycleView, Decision, Question
from statemachines.adapter.checks import Baseline, Examiner, meant_by
from statemachines.adapter.documents import Text, described
from statemachines_codex.advice import STATUS, TEXT
from statemachines_codex.moves import checking
from statemachines_codex.moves.context import run_id
from statemachines_codex.plan import scope_in
from statemachines_codex.rules.doubts import RUN_AGAIN
from statemachines_codex.rules.model import FOR_ONE_STEP, UNCHECKED, PlanRun
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.rulings import Rule
from statemachines_codex.run import RUN, Answer
from statemachines_codex.status import PlanStatus, asked, gaps, held_run, status

Q = TypeVar("Q", Asked, Question)


@frozen(kw_only=True)
class Ruling:
    question: Text | None = field(default=None, metadata=described("The id after --question in the reason's commands."))
    choice: Option | None = field(default=None, metadata=described("The option that the user chose, of those offered."))
    answers: tuple[Text, ...] = field(default=(), metadata=described("The user's own words. They are never a choice."))
    tests: tuple[Text, ...] = field(default=(), metadata=described("For tolerate: only these, and not all."))


def decide(project: Project, ruling: Ruling) -> None:
    """Record the user's decision. It is refused unless the cycle is waiting for one."""
    if not (ruling.choice or ruling.answers):
        raise InvalidInput.of("decision: give an answer, or one of the question's options")
    if any(words.strip("<>[]{}$'\"` ") == TEXT for words in ruling.answers):
        raise InvalidInput.of(f"answer: {TEXT} is a placeholder; put what you mean in its place")
    if ruling.tests and ruling.choice is not Option.TOLERATE:
        raise InvalidInput.of("test: is only for --tolerate")
    with project.journal.transaction():
        _blocked(project)
        run = held_run(project).data
        if unanswered := gaps(project, run):
            _fill(project, _aimed(list(unanswered), ruling), ruling)
        elif ruling.choice is Option.ALLOW_CREATE:
            project.cycles.decide(str(run.cycle), Decision(allow_create=True))
        else:
            view = project.cycles.status(str(run.cycle))
            _choose(project, run, view, _aimed(asked(run, view), ruling)[0], ruling)


def aimed(project: Project, ruling: Ruling) -> tuple[Reason, Ruling]:
    """The question that a choice is for, and the ruling tied to it, so that it reaches none that is asked later."""
    now, run = _blocked(project), held_run(project).data
    if ruling.choice is Option.ALLOW_CREATE:
        return now.reasons[0], ruling
    question = _aimed(asked(run, project.cycles.status(run.cycle)) if run.cycle else [], ruling)[0]
    _require_an_option(question, ruling)
    return question.reason, evolve(ruling, question=question.id)


def _blocked(project: Project) -> PlanStatus:
    """The cycle is waiting for the user's decision."""
    if (now := status(project)).state != "BLOCKED":
        raise Refused(Reason.mended_by("wrong-state", f"{now.name} is {now.state}, and nothing is asked", STATUS))
    return now


def retry_checks(project: Project) -> None:
    """Withdraw a question that running its checks again will answer, or raise anew."""
    run = held_run(project).data
    if (question := run.question) and question.code in RUN_AGAIN:
        _withdraw(project, run, question, "ran the plan again")


def take_up_new_checks(project: Project) -> None:
    """Withdraw a question that the old checks led to. That allows nothing, and the new ones may raise it anew."""
    run = held_run(project).data
    if (question := run.question) and (question.checks or question.code == "nothing-changed"):
        _withdraw(project, run, evolve(question, paths=(), resends=False), "changed the checks in the plan")


def _withdraw(project: Project, run: PlanRun, question: Asked, why: str) -> None:
    with project.journal.transaction():
        if run.cycle and question.text in (view := project.cycles.status(run.cycle)).questions:
            _record(project, view, Rule(question, Option.GO_ON), why)


def _aimed(questions: list[Q], ruling: Ruling) -> list[Q]:
    """A decision answers an open question, and says which one if there could be any doubt."""
    if not (meant := [each for each in questions if ruling.question in (None, each.id)]):
        message = f"{ruling.question} is not an open question" if ruling.question else "no question is open"
        raise Refused(Reason.mended_by("not-found", message, STATUS))
    if ruling.choice and len(meant) > 1:
        raise InvalidInput.of(f"question: is required, since {len(meant)} are open", fix=STATUS)
    return meant


def _fill(project: Project, questions: list[Question], ruling: Ruling) -> None:
    if ruling.choice:
        raise InvalidInput.of(f"--{ruling.choice}: the plan's gaps take only answers", fix=STATUS)
    if len(ruling.answers) > len(questions):
        raise InvalidInput.of(f"answers: there are {len(ruling.answers)}, for {len(questions)} questions")
    answers = dict(zip((question.topic for question in questions), ruling.answers, strict=False))
    if typed := answers.get("permissions"):
        answers["permissions"] = "\n".join(_scope(project.workspace.root, typed))
    project.journal.send(RUN, run_id(project), Answer(answers))


def _scope(root: Path, typed: str) -> tuple[str, ...]:
    try:
        paths = [path.rstrip(",") for path in shlex.split(typed.replace("\\", "/"))]
    except ValueError as error:
        raise InvalidInput.of(f"answer: is not a list of paths: {error}") from None
    return scope_in(root, filter(None, paths), "answer:")


def _require_an_option(question: Asked, ruling: Ruling) -> Option:
    option, words, ways = ruling.choice, " ".join(ruling.answers), question.reason
    if option is None or option not in dict(question.options):
        problem = f"--{option}: is not an option here" if option else "answer: words alone decide nothing"
        raise InvalidInput(Reason("invalid-input", f"{problem}; choose one", ways.fix, commands=ways.commands))
    if question.takes_words(option) and not words:
        problem = f"answer: --{option} needs one here, to say what should be done differently"
        raise InvalidInput(Reason("invalid-input", problem, ways.fix, commands=ways.commands))
    return option


def _choose(project: Project, run: PlanRun, view: CycleView, question: Asked, ruling: Ruling) -> None:
    option, words = _require_an_option(question, ruling), " ".join(ruling.answers)
    examiner = Examiner(project, view.id, run.byproducts)
    failing, gone = _named_by(examiner, run, question, ruling) if option is not Option.GO_ON else ({}, ())
    if option is Option.TOLERATE:
        failing = _tolerate(examiner, run, failing, words or f"it failed before {run.plan.name!r} began")
    _record(project, view, Rule(question, option, words, failing, gone), f"{option}: {words}" if words else option)


def _record(project: Project, view: CycleView, rule: Rule, said: str) -> None:
    """One decision clears its stop, so it also adds the repair that it calls for."""
    sends = rule.option is Option.WIDEN or (rule.option is Option.GO_ON and rule.question.resends)
    repairs = rule.option is Option.REPAIR or (sends and bool(view.defects or len(view.open) > 1))
    extra = max(0, view.repairs_spent + 1 - view.repair_budget) if repairs else 0
    project.cycles.resolve(view.id, Decision((str(said),), extra_repairs=extra, question=rule.question.id))
    project.journal.send(RUN, run_id(project), rule)


def _named_by(
    examiner: Examiner, run: PlanRun, question: Asked, ruling: Ruling
) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """By check, the failures that the question is about; and the tests that it says are gone."""
    failing, gone, baselines = [], [], checking.references(run)
    for checked in (each for each in run.exam.checks if str(each.check) in question.checks):
        label = str(checked.check)
        found = checking.standing(examiner, run, checked, baselines.get(label, Baseline()))
        has_no_verdict = checked.run.trial is None or found.not_run
        names = found.inherited if question.from_before else (UNCHECKED,) if has_no_verdict else found.broken
        failing += [(label, name) for name in names]
        gone += [(label, name) for name in (found.dropped if question.from_before else () if run.work else found.lost)]
    chosen = {pair for name in ruling.tests for pair in meant_by(name, failing + gone)} or {*failing, *gone}
    tests = {check: tuple(n for of, n in failing if of == check and (of, n) in chosen) for check in question.checks}
    return tests, tuple(name for check, name in gone if (check, name) in chosen)


def _tolerate(
    examiner: Examiner, run: PlanRun, failing: dict[str, tuple[str, ...]], reason: str
) -> dict[str, tuple[str, ...]]:
    """A test is tolerated in each of the project's checks that it failed. Gives the failures that name no test."""
    tests = {name for names in failing.values() for name in names if name not in FOR_ONE_STEP}
    granted = set()
    for check in examiner.required():
        first = run.outset.get(str(check), Baseline()).first
        own = tests.intersection([*failing.get(str(check), ()), *(examiner.failing(first) if first else ())])
        examiner.tolerate(str(check.name), sorted(own), reason)
        granted |= own
    for label, names in failing.items():
        examiner.tolerate(label, [name for name in names if name in tests - granted], reason)
    return {label: tuple(name for name in names if name in FOR_ONE_STEP) for label, names in failing.items()}
