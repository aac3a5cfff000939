"""The plan in CER's terms: the preflight that it answers, and the payload of each batch."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from statemachines.adapter import documents
from statemachines.adapter.cer import (
    Brief,
    Evidence,
    Input,
    Item,
    Lane,
    Mark,
    Preflight,
    Purpose,
    Source,
    Stage,
    TruthSource,
    is_reviewer,
)
from statemachines.adapter.checks import MEANINGS, REVIEWED_CHARACTERS, Check, listing, paged
from statemachines.adapter.workspace import inside, replace_file, sha256_of
from statemachines_codex.moves.context import CycleContext, changes_of
from statemachines_codex.rules import drift
from statemachines_codex.rules.model import PlanRun
from statemachines_codex.rules.situation import Situation, findings_by_id, outcome_of

STOP_CONDITIONS = (
    "a file outside allowedScope would have to change",
    "something fails, and you cannot show that this batch caused it",
)
MAX_MANIFEST = 1000


def preflight(run: PlanRun, root: Path) -> Preflight:
    plan = run.answered_plan
    steps = list(enumerate(plan.batches, 1))[run.done :]
    unscoped = listing(f"batch {number}" for number, step in steps if not step.allowed_scope)
    unjudged = listing(f"batch {number}" for number, step in steps if not step.can_fail)
    # A batch may move a source, and an answer may be prose, so only the plan's own are looked for, and only at first.
    named = () if run.cycle or run.done or "sources" in run.answers else plan.sources
    absent = listing(path for path in named if "://" not in path and not os.path.exists(root / _spelt(path)))

    def item(topic: str, statement: str, question: str = "") -> Item:
        source = "the user's answer" if topic in run.answers else "the plan"
        return Item(Mark.CRITICAL_MISSING if question else Mark.CONFIRMED, statement, source, question=question)

    return Preflight(
        item("endpoint", plan.anchor.outcome),
        item("sources", ", ".join(plan.sources), absent and f"There is no {absent}. What must be read instead?"),
        item("boundary", "one of the plan's batches at a time, in their order"),
        item("permissions", "allowedScope", unscoped and f"Which files and folders may {unscoped} write?"),
        item("acceptance", "the checks and reviews", unjudged and f"What would show that {unjudged} is done?"),
    )


def work(context: CycleContext, now: Situation, drift_conclusion: str) -> dict[str, Any]:
    """The step in hand as the executor's next batch: new work, a repair, or the rest of a batch that was withdrawn."""
    run, view, step, work = now.run, now.cycle, now.run.step, now.work
    earlier = [sent for sent in view.batches if not is_reviewer(sent.role)]
    judged = any(sent.stage is Stage.JUDGED for sent in earlier)
    inherits = bool(earlier) and any(role.retired and role.name == earlier[-1].role for role in view.roles)
    so_far = f"Earlier batches for this objective changed {listing(work.later, 20) or 'no file'}. Redo nothing."
    accepted = listing(repr(step.objective) for step in run.plan.batches[: run.done]) or "nothing"
    strays = [path for path in run.strays if view.defects][:MAX_MANIFEST]
    brief = Brief(
        objective=step.objective,
        allowed_scope=run.scope + tuple(f"./{path}, only to undo your change" for path in strays),
        acceptance=_acceptance(now),
        stop_conditions=step.stop_conditions + STOP_CONDITIONS,
        evidence=_evidence(context, now, Lane.MAINLINE_OUTCOME, drift_conclusion),
        purpose=Purpose.REPAIR if view.defects else Purpose.WORK,
        input=Input(Source.WORKING_MATERIAL if judged else Source.CLEAN_BASELINE),
        method=work.method,
        takeover=f"{earlier[-1].role} has stopped. Accepted so far: {accepted}. {so_far}" if inherits else "",
    )
    undoing = "Delete a file that you added. `git show HEAD:./PATH` has any other as it was."
    return _payload(
        run,
        brief,
        soFar=so_far if work.sent else "",
        supersedes=earlier[-1].batch_id if earlier and earlier[-1].stage is Stage.WITHDRAWN else "",
        defects=[f"Mend this: {defect}" for defect in view.defects],
        toUndo=undoing if strays else "",
        checkOutput=_results(now, only_failed=True) if view.defects else (),
        checks=[_described(check, now) for check in now.checks],
        uncommittedEdits=[f"./{path}" for path in work.earlier[:MAX_MANIFEST]],
        youLack=_lacks(context, now),
    )


def review(context: CycleContext, now: Situation) -> dict[str, Any]:
    run, work, candidate = now.run, now.work, now.candidate
    brief = Brief(
        objective=f"Review {candidate.batch_id}, whose objective was: {run.step.objective}",
        allowed_scope=run.scope,
        acceptance=_acceptance(now),
        stop_conditions=("you would have to write to go on",),
        evidence=_evidence(context, now, Lane.DIAGNOSTIC, "a review needs no checkpoint"),
        candidate_identity={"batchId": candidate.batch_id, "snapshot": run.snapshot},
        candidate_manifest=[f"./{path}" for path in work.files[:MAX_MANIFEST]] or "no file changed",
        delivery_evidence=[f"{candidate.message_id} is {candidate.delivery.value}"],
        purpose=Purpose.REVIEW,
    )
    flags = {flag.id: f"{flag.subject} {MEANINGS[flag.kind]}" for flag in run.exam.flags}
    return ({"flags": flags} if flags else {}) | _payload(
        run,
        brief,
        findingsToRetest=findings_by_id(work),
        waivedByTheUser=[f"waived: {fault}" for fault in work.waived],
        executorSaid=[f"It said: {words}" for words in (*work.summaries, now.result.evidence) if words],
        notes=work.notes,
        leftByTheChecks=[f"./{path}" for path in run.byproducts[:100]],
        checkResults=_results(now, only_failed=False),
        **_diff(context, now),
    )


def _diff(context: CycleContext, now: Situation) -> dict[str, str]:
    work, changes = now.work, changes_of(context.project, now.work)
    assert work.change
    withheld = changes.unignored(work.change, work.ignored, now.run.scope) if work.ignored else ()
    patch = "".join(changes.patch(work.change, withheld))
    if (shown := paged(iter([patch]), REVIEWED_CHARACTERS)[0]) == patch:
        return {"diff": patch}
    file = context.examiner.folder / f"change-{sha256(patch.encode()).hexdigest()[:8]}.diff"
    replace_file(file, patch.encode())
    return {"diff": shown, "wholeDiff": f"That is only its beginning. Read the rest in {file}"}


def _results(now: Situation, *, only_failed: bool) -> list[str]:
    checks = [c for c in now.run.exam.checks if not only_failed or str(c.check) in now.check_defects]
    return [f"{outcome_of(checked)}\n{checked.run.output}".rstrip() for checked in checks]


def _described(check: Check, now: Situation) -> dict[str, Any]:
    settings, baseline = check.settings, now.run.exam.baselines.get(str(check))
    first = baseline.first if baseline else None
    about = {
        "command": str(check),
        "variables": sorted(settings.env),  # their values may be secrets
        "atTheStart": first and str(first),
    }
    return {key: value for key, value in about.items() if value}


def _lacks(context: CycleContext, now: Situation) -> list[str]:
    is_online = now.run.step.network or context.confinement.granted.network
    return [
        *([] if is_online else ["the network, even to this machine, so you can install nothing"]),
        "write access to .git, so you cannot commit, stash or check out",
        "write access outside the project, other than to $TMPDIR",
        "a person to ask, or to approve a command",
    ]


def _acceptance(now: Situation) -> tuple[str, ...]:
    step = now.run.step
    failing = {
        check for check, baseline in now.run.exam.baselines.items() if baseline.first and baseline.first.failures
    }
    but = ", but for tests that failed before and are not this batch's to mend"
    checks = (f"{check} passes" + but * (str(check) in failing) for check in now.checks)
    judged = ["a reviewer finds the objective met"] if step.reviewed else []
    reviewed = (now.run.plan.batches[number - 1].objective for number in now.run.revisited)
    judged += (f"this earlier objective still holds, unless the present one replaces it: {each}" for each in reviewed)
    return (*checks, *step.acceptance, *judged) or ("the objective is met",)


def _evidence(context: CycleContext, now: Situation, lane: Lane, drift_conclusion: str) -> Evidence:
    """Each answer is read off the plan, the sources or the baselines."""
    run, step, plan = now.run, now.run.step, now.run.answered_plan
    later = [repr(each.objective) for each in plan.batches[run.done + 1 : run.done + 4]]
    users = [*map(str, now.checks), *["its reviewer"] * step.reviewed, *(f"the batch {each}" for each in later)]
    disproofs = [*(f"{check} fails" for check in now.checks), *(f"not: {each}" for each in step.acceptance)]
    disproofs += ["its reviewer does not pass the outcome"] * step.reviewed
    return Evidence(
        outcome_anchor=plan.anchor.outcome,
        condition=drift.goals(run)[run.done],
        expected_difference=step.objective,
        truth_source=TruthSource(
            owner=f"batch {run.done + 1} of the plan {run.plan_file or plan.name!r}, under {listing(plan.sources)}",
            consumer="; ".join(users) or "the user, who has waived its checks",
            effect=f"only {listing(run.scope)} may change, and it must",
            counterexample="; ".join([*disproofs, "nothing in the scope changes"]),
        ),
        sources_read=tuple(_as_read(context.root, source) for source in plan.sources),
        lane=lane,
        drift_conclusion=drift_conclusion,
    )


def _as_read(root: Path, source: str) -> str:
    name = None if "://" in source else inside(root, _spelt(source))
    digest = sha256_of(root, name) if name else None
    return f"{source} (sha256 {digest[:12]})" if digest else f"{source} (the controller has not read it)"


def _spelt(path: str) -> str:
    return path.strip().replace("\\", "/")


def _payload(run: PlanRun, brief: Brief, **more: object) -> dict[str, Any]:
    whole = documents.dump(documents.dump(brief) | {"background": run.step.background} | more)
    return {key: value for key, value in whole.items() if value}
