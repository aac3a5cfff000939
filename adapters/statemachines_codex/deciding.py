"""The user's answers: to what the plan leaves open, or else to what the cycle asks."""

import shlex
from pathlib import Path

from attrs import evolve

from statemachines import InvalidInput, Project, Reason, Refused
from statemachines.adapter import documents
from statemachines.adapter.cer import Decision, out_of_repairs
from statemachines_codex.advice import STATUS
from statemachines_codex.plan import scope_in
from statemachines_codex.run import RUN, Advance, Answer, Guide, PlanRun, RunEvent, Settle
from statemachines_codex.status import PlanStatus, gaps, held_run, run_id, status


def decide(project: Project, decision: Decision) -> None:
    """Record the user's decision. It is refused unless the cycle is waiting for one."""
    if documents.load(Decision, decision, "decision") == Decision():
        raise InvalidInput.of("decision: give an answer, --waive or --allow-create")
    with project.journal.transaction() as ledger:
        now, run = status(project), held_run(project).data
        if now.state != "BLOCKED":
            message = f"{now.name} is {now.state}, and nothing is asked"
            raise Refused(Reason.mended_by("wrong-state", message, STATUS))
        if len(decision.answers) > len(now.questions):
            raise InvalidInput.of(f"answers: there are {len(decision.answers)}, for {len(now.questions)} questions")
        if unanswered := gaps(project, run):
            answers = dict(zip((question.topic for question in unanswered), decision.answers, strict=False))
            if typed := answers.get("permissions"):
                answers["permissions"] = "\n".join(_scope(project.workspace.root, typed))
            ledger.send(RUN, run_id(project), Answer(answers))
        else:
            for event in _for_the_cycle(project, now, run, decision):
                ledger.send(RUN, run_id(project), event)


def retry_checks(project: Project) -> None:
    """Withdraw a question that running a check again will answer, or raise anew."""
    run = held_run(project).data
    if run.cycle and _waits_on(status(project), run, "check-not-run", "check-regressed"):
        with project.journal.transaction() as ledger:
            project.cycles.decide(run.cycle, Decision(("the plan was run again",)))
            ledger.send(RUN, run_id(project), Guide(()))  # the user may have had a hand in the workspace


def _waits_on(now: PlanStatus, run: PlanRun, *codes: str) -> bool:
    return run.cause is not None and run.cause.code in codes and now.questions == (run.cause.message,)


def _scope(root: Path, typed: str) -> tuple[str, ...]:
    try:
        paths = [path.rstrip(",") for path in shlex.split(typed.replace("\\", "/"))]
    except ValueError as error:
        raise InvalidInput.of(f"answer: is not a list of paths: {error}") from None
    return scope_in(root, filter(None, paths), "answer:")


def _for_the_cycle(project: Project, now: PlanStatus, run: PlanRun, decision: Decision) -> list[RunEvent]:
    """Tell the cycle, and give what follows for the run."""
    assert run.cycle
    answered = now.questions[: len(decision.answers)]
    guide = Guide(tuple(map("{} {}".format, answered, decision.answers)))
    view = project.cycles.status(run.cycle)
    if not decision.waive:
        repairs = int(out_of_repairs(view.defects).text in answered)
        project.cycles.decide(run.cycle, evolve(decision, extra_repairs=repairs))
        return [guide]
    regressed = _waits_on(now, run, "check-regressed")
    if not regressed and (view.open or not view.batches or not run.baseline):
        raise InvalidInput.of("--waive: no judged batch is waiting to be accepted")
    the_rest = ("waived",) * (len(now.questions) - len(answered))
    project.cycles.decide(run.cycle, evolve(decision, answers=decision.answers + the_rest))
    return [guide, Settle(now.questions) if regressed else Advance()]
