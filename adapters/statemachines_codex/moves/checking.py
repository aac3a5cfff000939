"""Which checks a step or the close must pass, running them, and counting each run against its baseline."""

import os
import re
from collections.abc import Iterable, Iterator

from attrs import evolve

from statemachines.adapter.checks import (
    DEFAULT_TIMEOUT_MS,
    EXIT,
    MAX_TIMEOUT_MS,
    Baseline,
    Check,
    Checked,
    CheckSettings,
    Comparison,
    Examiner,
    Names,
    Run,
    Tally,
    scope,
)
from statemachines_codex import run as runs
from statemachines_codex.moves import watching
from statemachines_codex.moves.context import CycleContext, changes_of
from statemachines_codex.plan import PlannedBatch
from statemachines_codex.rules.model import FOR_ONE_STEP, UNCHECKED, Exam, PlanRun
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.situation import Situation, outcome_of

_PASSES = 3
"""Over all the checks, to find the source holding still."""


def checks_of(run: PlanRun, steps: Iterable[PlannedBatch], project: Iterable[Check], required: bool) -> list[Check]:
    """Those of these steps, and if `required` the project's too. One that is both is run as the project runs it."""
    pinned = {str(check): check for check in project}
    found = dict(pinned) if required else {}
    for step in steps:
        for command in step.checks:
            own = Check(CheckSettings(command, run.plan.check_timeout_ms))
            check = found.get(str(own)) or pinned.get(str(own), own)
            limit = max(check.settings.timeout_ms or 0, run.plan.check_timeout_ms)
            settings = evolve(check.settings, timeout_ms=limit, paths=())
            found[str(own)] = evolve(check, settings=settings, network=check.network or step.network)
    return [_with_patience(check, run.patience) for check in found.values()]


def due(run: PlanRun, project: Iterable[Check]) -> tuple[Check, ...]:
    """Those of the step in hand, or else of the close. A commit's proof needs the project's, as the close does."""
    works = [run.work] if run.work else run.accepted
    steps = [run.step] if run.work else run.plan.batches[: run.done]
    files = [file for work in works for file in (work.files if work.change else ["."])]
    checks = checks_of(run, steps, project, required=run.step.commit if run.work else bool(run.done))
    return tuple(c for c in checks if c.settings.is_called_for(files) and UNCHECKED not in run.excused_in(str(c)))


async def take_baselines(context: CycleContext, now: Situation) -> None:
    """Before the executor's first turn: the step's checks and, before the first step, the project's."""
    run, own, outset, to_mend = context.run, dict(now.run.exam.baselines), dict(now.run.outset), []
    for check in now.checks:
        if str(check) not in own:
            first = await _unless_miswritten(context, now, check, await _on_the_start(context, check))
            if first.obstacle and _is_yet_to_be_written(context, check):
                to_mend.append(str(check))
            own[str(check)] = Baseline(() if str(check) in to_mend else (first,))
    for check in () if run.done else now.project_checks:
        if str(check) not in outset:
            outset[str(check)] = own.get(str(check)) or Baseline((await _on_the_start(context, check),))
    context.note(runs.Measure(own, outset, tuple(to_mend)))


async def examine(context: CycleContext, now: Situation) -> None:
    """Run each check that lacks a result on the source as it is, until that holds still."""
    run = context.run
    baselines = references(run)
    done = {checked.check: checked for checked in run.exam.checks or _just_accepted(context)}
    for _ in range(_PASSES):
        snapshot = context.run.snapshot
        for check in now.checks:
            done[check] = await _checked(context, check, done.get(check), baselines)
        if _still_holds(context, snapshot):
            break
    else:
        context.ask(_restless(now))
    checks = tuple(done[check] for check in now.checks)
    exam = Exam(snapshot=context.run.snapshot, baselines=baselines, checks=checks)
    if (work := context.run.work) and work.change:
        ignored = work.ignored or context.snapshots.take_ignored(context.root, context.run.byproducts)
        unignored = changes_of(context.project, work).unignored(work.change, ignored, context.run.scope)
        pairs = [(checked, baselines.get(str(checked.check), Baseline())) for checked in checks]
        # The project's checks wait for the close, where no reviewer is, so an edit that would sway them counts now.
        waiting = (check for check in now.project_checks if str(check) not in map(str, now.checks))
        pairs += ((Checked(c, Run(snapshot=work.change.after)), run.outset.get(str(c), Baseline())) for c in waiting)
        flags = context.examiner.flags(work.change, ignored, unignored, pairs)
        secrets = context.snapshots.secrets_in(work.change.after, context.root, set(work.files).difference(run.scope))
        context.note(runs.Examine(evolve(exam, flags=flags, hidden=tuple(sorted({*work.exam.hidden, *secrets})))))
    else:
        edited = _not_as_left(context, context.run.snapshot or "")
        exam = evolve(exam, edited=edited, undone=tuple(_undone(context, edited)))
        context.note(runs.Examine(exam, _by_no_batch(context)))


def _just_accepted(context: CycleContext) -> Iterator[Checked]:
    """At the close: the last step's runs, if neither the source nor the ignored files have changed since."""
    run = context.run
    for checked in run.accepted[-1].exam.checks if run.accepted and not run.work else ():
        is_current = checked.run.snapshot == run.snapshot and checked.tally.passes
        if is_current and context.examiner.recall(checked.check, checked.run.snapshot, copy=False):
            yield checked


def references(run: PlanRun) -> dict[str, Baseline]:
    """At the close, a check is held to its run on the last step that was accepted with it."""
    if run.work:
        return dict(run.exam.baselines)
    accepted = {str(c.check): Baseline((c.run,)) for work in run.accepted for c in work.exam.checks}
    return run.closing.baselines | run.outset | accepted


def standing(examiner: Examiner, run: PlanRun, checked: Checked, baseline: Baseline) -> Comparison:
    """The run against its baseline. A failure from before that is the step's to mend counts as a new one."""
    if (trial := checked.run.trial) is None:
        return Comparison()
    if trial.obstacle and not baseline.first:  # it has never run, so it is not the work that broke it
        return Comparison(not_run=trial.obstacle, stuck=True)
    excused = run.excused_in(str(checked.check))
    found = examiner.compare(trial, baseline, {*excused, *examiner.tolerated()})
    owed = _owed(examiner, run, checked.check, [*found.inherited, *found.dropped]).difference(excused, run.gone)
    new = [name for name in found.broken if name not in excused]
    return found._replace(
        broken=(*new, *sorted(owed)),
        inherited=tuple(name for name in (*found.inherited, *found.broken) if name not in owed and name not in new),
        dropped=tuple(name for name in found.dropped if name not in owed),
        lost=tuple(name for name in found.lost if name not in run.gone),
    )


async def _checked(
    context: CycleContext, check: Check, known: Checked | None, baselines: dict[str, Baseline]
) -> Checked:
    label, snapshot = str(check), context.run.snapshot
    is_fresh = False
    if (
        known is None
        or not _still_holds(context, known.run.snapshot)
        or _counted(context, known, baselines).tally.is_outdated
    ):
        known, is_fresh = Checked(check, await _run(context, check)), True
    checked = _counted(context, known, baselines)
    if (better := await _better_baseline(context, checked, baselines.get(label))) is not None:
        baselines[label] = better
        checked = _counted(context, checked, baselines)
    if is_fresh and _still_holds(context, snapshot) and (failed := _newly_failing(context, checked, baselines)):
        checked = _counted(context, Checked(check, await _run(context, check)), baselines)
        recovered = context.examiner.passing(failed, checked.run.trial) if checked.run.trial else ()
        checked = evolve(checked, flaky=Names.of(sorted(recovered)))
    if is_fresh:
        context.say(outcome_of(checked))
    return checked


def _still_holds(context: CycleContext, snapshot: str | None) -> bool:
    """It is the source as it is now, but for what the user lets the checks change."""
    return set(context.snapshots.changed(snapshot or "", context.run.snapshot or "")) <= set(context.run.rewritten)


def _counted(context: CycleContext, checked: Checked, baselines: dict[str, Baseline]) -> Checked:
    run, label = context.run, str(checked.check)
    found = standing(context.examiner, run, checked, baselines.get(label, Baseline()))
    return evolve(checked, tally=Tally.of(found, {*run.excused_in(label), *context.examiner.tolerated()}, run.gone))


def _newly_failing(context: CycleContext, checked: Checked, baselines: dict[str, Baseline]) -> list[str]:
    """The tests that passed on the start, and so are run once more before a repair is spent on them."""
    first, trial = baselines.get(str(checked.check), Baseline()).first, checked.run.trial
    if not (first and trial and checked.tally.broken):
        return []
    return sorted(context.examiner.passing(context.examiner.failing(trial), first))


async def _better_baseline(context: CycleContext, checked: Checked, known: Baseline | None) -> Baseline | None:
    """Before a failure or a lost test is put down to the work, see what the source does without it."""
    run, trial, check = context.run, checked.run.trial, checked.check
    work = run.work or next(iter(run.accepted), None)
    if not (trial and work and work.change) or (trial.is_clean and not trial.results) or known == Baseline():
        return None
    change, baseline = work.change, known or Baseline()
    is_doubtful = bool(run.work) and bool(checked.tally.lost or not checked.tally.passes)
    if not baseline.start or (is_doubtful and _has_arrived(context, baseline.start[-1].snapshot, change.start)):
        baseline = evolve(baseline, start=(*baseline.start, await _on_a_copy(context, check, change.start)))
    tells_apart = baseline.first and (baseline.first.results or not baseline.first.is_clean)
    if run.work and change.before != change.start and tells_apart and not baseline.commit:
        baseline = evolve(baseline, commit=(await _on_a_copy(context, check, change.before),))
    return None if baseline == known else baseline


def _has_arrived(context: CycleContext, then: str, start: str) -> bool:
    return bool(context.run.outside(context.snapshots.changed(then, start)))


async def _on_the_start(context: CycleContext, check: Check) -> Run:
    """The last step's own run will do, if it was of this source."""
    run = context.run
    earlier = (checked for work in run.accepted[-1:] for checked in work.exam.checks)
    last = next((c.run for c in earlier if (c.check, c.run.snapshot) == (check, run.snapshot)), None)
    if known := last or context.examiner.recall(check, run.snapshot or "", copy=False):
        return known
    first = await _run(context, check, is_baseline=True)
    context.say(f"{check} at the start: {first.obstacle or first.trial}")
    return first


async def _unless_miswritten(context: CycleContext, now: Situation, check: Check, first: Run) -> Run:
    """If a plan's check loads none of the suites that the project's own check runs, no work on the source will help."""
    if check.name or not (trial := first.usable) or trial.passes or not 0 < trial.unloaded == trial.failures:
        return first
    suites = context.examiner.failing(trial)
    for other in now.project_checks:
        if (known := (await _on_the_start(context, other)).usable) and context.examiner.passing(suites, known):
            return evolve(first, obstacle=f"{trial}, although {other} runs them. Correct the command in the plan")
    return first


async def _on_a_copy(context: CycleContext, check: Check, snapshot: str) -> Run:
    return context.examiner.recall(check, snapshot, copy=True) or (await _launch(context, check, snapshot, True))[0]


async def _run(context: CycleContext, check: Check, *, is_baseline: bool = False) -> Run:
    run, after = await _launch(context, check, context.run.snapshot or "", False)
    watching.note_check(context, check, after or watching.look(context), is_baseline=is_baseline)
    return run


async def _launch(context: CycleContext, check: Check, snapshot: str, copy: bool) -> tuple[Run, str | None]:
    return await context.examiner.run(
        check,
        snapshot,
        copy=copy,
        tolerating=bool(context.run.excused_in(str(check)) or context.examiner.tolerated()),
        on_wait=lambda seconds: context.say(f"{check} has run for {seconds} s"),
    )


def _owed(examiner: Examiner, run: PlanRun, check: Check, names: list[str]) -> set[str]:
    """The failures from a step's start that its plan or its user asks it to mend, or that earlier steps caused."""
    owed = set(_caused(examiner, run, names)) if names and run.accepted else set()
    if run.work and names:
        step = run.step
        wording = " ".join([step.objective, *step.acceptance, *(check.settings.command or ())])
        words = set(re.findall(r"\w+", wording))
        named = (name for name in names if _function_in(name) in words or name.partition("::")[0] in step.objective)
        owed |= {*named, *(name for name in names if name in run.work.to_mend)} - {EXIT}
        if EXIT in names and (check.name is None or str(check) in run.work.to_mend):
            owed.add(EXIT)
    return owed


def _function_in(test: str) -> str | None:
    """Its last word, if that could not be an everyday one."""
    words = re.findall(r"\w+", test.partition("[")[0])
    return words[-1] if words and re.search(r"\w_\w|[a-z][A-Z]", words[-1]) else None


def _caused(examiner: Examiner, run: PlanRun, names: list[str]) -> Iterator[str]:
    """They passed before the first step, or were written since."""
    trials = [trial for baseline in run.outset.values() if (trial := baseline.first) and trial.results]
    failed = {name for trial in trials for name in examiner.failing(trial)}
    passed = {name for trial in trials for name in examiner.passing(names, trial)}
    written = {file for work in run.accepted for file in work.later} if trials else set()
    for name in names:
        if name not in failed and name not in FOR_ONE_STEP and (name in passed or name.partition("::")[0] in written):
            yield name


def _is_yet_to_be_written(context: CycleContext, check: Check) -> bool:
    """Its command names a file in the scope that is not there."""
    paths = [os.path.normpath(word.partition("::")[0]) for word in check.settings.command or () if "/" in word]
    return any(not os.path.lexists(context.root / path) for path in scope.inside(context.run.scope, paths))


def _by_no_batch(context: CycleContext) -> tuple[str, ...]:
    """With the accepted steps' files, these make up what git shows as uncommitted."""
    run, snapshots = context.run, context.snapshots
    now, head = run.snapshot or "", snapshots.head(context.root)
    changes = [work.change for work in run.accepted if work.change]
    if len(changes) < run.done:
        return ()  # nobody knows what the others changed
    base = snapshots.as_committed(now, context.root, head, exclude=run.byproducts) if head else now
    base = base if head or not changes else changes[0].start
    uncommitted = set(snapshots.changed(base, now))
    return tuple(path for path in _not_as_left(context, base) if path in uncommitted)


def _not_as_left(context: CycleContext, base: str) -> tuple[str, ...]:
    """Where the source differs from `base` with the accepted steps' files laid over it."""
    for work in context.run.accepted:
        base = context.snapshots.graft(base, work.change.after, work.files) if work.change else base
    return context.snapshots.changed(base, context.run.snapshot or "")


def _undone(context: CycleContext, edited: tuple[str, ...]) -> Iterator[int]:
    for number, work in enumerate(context.run.accepted, 1):
        if work.change and (files := set(work.later)).intersection(edited):
            sides = work.change.before, work.change.start
            if not files.intersection(*(context.snapshots.changed(side, context.run.snapshot or "") for side in sides)):
                yield number


def _with_patience(check: Check, patience: int) -> Check:
    limit = min((check.settings.timeout_ms or DEFAULT_TIMEOUT_MS) * patience, MAX_TIMEOUT_MS)
    return evolve(check, settings=evolve(check.settings, timeout_ms=limit))


def _restless(now: Situation) -> Asked:
    """Checks that rewrite files, such as formatters, stop changing the source when they run again."""
    text = f"The checks changed the source in each of {_PASSES} passes, so no result is of the source as it stands"
    first = "have git ignore what they write, or change them in the plan; then"
    return Asked("check-not-run", text, ((Option.GO_ON, first),))
