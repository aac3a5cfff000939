"""How each event changes what a task remembers."""

from typing import Any

from attrs import evolve

from statemachines.evidence.review import Verdict
from statemachines.evidence.tally import Names
from statemachines.tasks import events
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import CLAIMED, IN_FLIGHT
from statemachines.tasks.model import Acceptance, Attempt, Imported, Stage, Task
from statemachines.tasks.runs import CheckRun, Stand
from statemachines.tasks.task.checking import mended_so_far
from statemachines.tasks.task.recording import stage_evidence
from statemachines.tasks.vocabulary import Kind, Outcome, Purpose

SNAPSHOTS_PER_CHECK = 5
"""How many edits can be undone without running a check again."""


def add_attempt(task: Task, event: events.Reserve) -> Task:
    dispatch = event.dispatch
    earlier = next((a.seen for a in reversed(task.attempts) if a.kind is Kind.REVIEW), ())
    seen = (*earlier, *(file.sha256 for file in dispatch.cited)) if dispatch.kind is Kind.REVIEW else ()
    subject = task.subject(event.facts) if dispatch.kind is Kind.REVIEW else ""
    attempt = Attempt(
        id=dispatch.id,
        kind=dispatch.kind,
        purpose=dispatch.purpose,
        revision=task.contract.revision,
        subject=subject,
        key=event.key,
        request=event.request,
        seen=seen,
        change=event.change,
    )
    if dispatch.kind is Kind.IMPLEMENTATION and task.has_had_a_writer:
        attempt = evolve(attempt, mended=mended_so_far(task, event.facts))
    given = dispatch.write_paths if dispatch.purpose is Purpose.DELIVERY else ()
    write_paths = tuple(dict.fromkeys(task.write_paths + given))
    report = task.report if task.report and task.report.outcome is Outcome.SUCCESS else None  # work has resumed
    return evolve(task, attempts=(*task.attempts, attempt), write_paths=write_paths, report=report)


def track(task: Task, event: events.Track) -> Task:
    if event.state in IN_FLIGHT:
        return _with_attempt(task, event.dispatch, state=event.state, started=event.state is CLAIMED)
    task = evolve(task, clock=task.clock + 1)
    return _with_attempt(
        task,
        event.dispatch,
        state=event.state,
        agent_id=event.agent_id,
        verdict=event.verdict,
        unearned=event.unearned,
        needs=event.needs,
        edited=event.edited,
        settled_at=task.clock,
    )


def record_work(task: Task, event: events.Record) -> Task:
    results = () if task.mode is Mode.IMPLEMENT else task.contract.intake.analysis_artifacts
    work = evolve(_stage(task, event, results), flags=event.flags, change=event.change)
    standing = task.review if task.review and task.review.subject == work.subject else None
    return _with_attempt(evolve(task, work=work, review=standing, report=None), event.dispatch.id, consumed=True)


def record_edits(task: Task, event: events.RecordEdits) -> Task:
    """An approval is kept, though it counts for nothing, since undoing the edits restores it."""
    last, subject = task.last_work, task.subject(event.facts)
    evidence = task.work.evidence if task.work else ()
    work = Stage(last.id if last else "", event.facts.snapshot, subject, evidence, None, event.flags, event.change)
    judged = task.review and task.review.assessment
    stands = task.review and (task.review.subject == subject or (judged and judged.verdict is Verdict.PASS))
    return evolve(task, work=work, review=task.review if stands else None, report=None)


def widen(task: Task, event: events.Widen) -> Task:
    return evolve(
        task,
        write_paths=tuple(dict.fromkeys(task.write_paths + event.widening.paths)),
        widenings=(*task.widenings, event.widening),
        work=task.work and evolve(task.work, outgrown=True),
    )


def expect_worker(task: Task, event: events.ExpectWorker) -> Task:
    return evolve(task, room_made_after=len(task.attempts))


def record_review(task: Task, event: events.Record) -> Task:
    review = _stage(task, event, ())
    verdict = event.assessment.verdict if event.assessment else None
    return _with_attempt(
        evolve(task, review=review, report=None), event.dispatch.id, consumed=True, verdict=verdict, unearned=False
    )


def start_check(task: Task, event: events.StartCheck) -> Task:
    job = event.job
    ended = [run for run in task.runs if run.job.check == job.check and run.job.end]
    recent = [run for run in ended if run.job.snapshot != job.snapshot][1 - SNAPSHOTS_PER_CHECK :]
    kept = (run for run in task.runs if run not in ended or run in recent)
    last = task.deciding_run(job.check, job.snapshot)
    failed = (last.tally and last.tally.broken) or last.failed_earlier if last else Names()
    run = CheckRun(job, task.clock + 1, failed_earlier=failed)
    return evolve(task, clock=task.clock + 1, runs=(*kept, run))


def end_check(task: Task, event: events.EndCheck) -> Task:
    job, end = event.job, event.job.end
    runs = tuple(evolve(run, job=job, tally=event.tally) if run.job.id == job.id else run for run in task.runs)
    baselines, start = [], task.baseline
    for baseline in task.baselines:
        if end and baseline.job and baseline.job.id == job.id:
            baseline = evolve(baseline, job=job, trial=end.trial)
            # What a formatter rewrote before the first worker is no worker's doing.
            if baseline.stand is Stand.START and job.snapshot == start and not task.has_had_a_writer:
                start = end.snapshot or start
        baselines.append(baseline)
    return evolve(task, runs=runs, baselines=tuple(baselines), baseline=start)


def take_baseline(task: Task, event: events.TakeBaseline) -> Task:
    new = event.baseline
    usable = [b for b in task.baselines_of(new.check, new.stand) if b.is_usable]
    others = (b for b in task.baselines if (b.check, b.stand) != (new.check, new.stand) or b.is_running)
    return evolve(task, clock=task.clock + 1, baselines=(*others, *usable[:1], new))


def skip_baseline(task: Task, event: events.SkipBaseline) -> Task:
    return evolve(task, unbaselined=tuple(dict.fromkeys(task.unbaselined + event.checks)))


def tolerate(task: Task, event: events.Tolerate) -> Task:
    return evolve(task, waivers=task.waivers + event.waivers)


def recount(task: Task, event: events.Recount) -> Task:
    return evolve(task, runs=tuple(evolve(run, tally=event.tallies.get(run.job.id, run.tally)) for run in task.runs))


def follow_settings(task: Task, event: events.FollowSettings) -> Task:
    return evolve(task, contract=event.contract)


def revise(task: Task, event: events.Revise) -> Task:
    return evolve(task, contract=event.contract, work=None, review=None, report=None, acceptance=None, comparison=None)


def repin(task: Task, event: events.Repin) -> Task:
    return evolve(task, contract=evolve(task.contract, intake_file=event.intake_file))


def compare(task: Task, event: events.Compare) -> Task:
    return evolve(task, comparison=event.comparison)


def file_report(task: Task, event: events.FileReport) -> Task:
    return evolve(task, report=event.report)


def import_receipt(task: Task, event: events.ImportReceipt) -> Task:
    return evolve(task, receipts=(*task.receipts, Imported(event.receipt, task.subject(event.facts))))


def accept(task: Task, event: events.Accept) -> Task:
    return evolve(task, acceptance=Acceptance(event.decision, task.subject(event.facts), event.cited))


def track_child(task: Task, event: events.TrackChild) -> Task:
    to_merge = task.to_merge | ({event.child: event.to_merge} if event.to_merge else {})
    return evolve(task, children=task.children | {event.child: event.state}, to_merge=to_merge)


def waive_merge(task: Task, event: events.WaiveMerge) -> Task:
    return evolve(task, to_merge={child: files for child, files in task.to_merge.items() if child != event.child})


def checkpoint(task: Task, event: events.Checkpoint) -> Task:
    return evolve(task, checkpoint=event.note)


def cancel(task: Task, event: events.Cancel) -> Task:
    return evolve(task, cancellation=event.reason, abandoned=event.change)


def _stage(task: Task, event: events.Record, artifacts: tuple[str, ...]) -> Stage:
    facts = event.facts
    pinned = (Evidence(path, facts.artifacts[path]) for path in artifacts if path in facts.artifacts)
    evidence = tuple(dict.fromkeys([*stage_evidence(event), *pinned]))
    return Stage(event.dispatch.id, facts.snapshot, task.subject(facts), evidence, event.assessment)


def _with_attempt(task: Task, id: str, **changes: Any) -> Task:
    return evolve(task, attempts=tuple(evolve(a, **changes) if a.id == id else a for a in task.attempts))
