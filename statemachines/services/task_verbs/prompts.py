"""What a worker is told. Words that others wrote are quoted as JSON strings, so that none can pass for ours."""

import json
from collections.abc import Iterable, Iterator, Sequence
from shlex import join

from statemachines.services.task_verbs.site import Site
from statemachines.tasks.advice import task_command
from statemachines.tasks.dispatch import Dispatch, Kind, Purpose
from statemachines.tasks.evidence import Facts, listing
from statemachines.tasks.intake import Mode
from statemachines.tasks.job import Status, failures
from statemachines.tasks.model import Task
from statemachines.tasks.review import Verdict

MAX_LISTED = 200


def prompt(site: Site, dispatch: Dispatch, earlier: Sequence[Dispatch], facts: Facts) -> str:
    task = site.task
    own_part = _review(site, dispatch, earlier, facts) if dispatch.kind is Kind.REVIEW else _work(site, dispatch, facts)
    lines = [
        f"[NCCGS-DISPATCH:{dispatch.id}]",
        f"You are {dispatch.agent}, on task {task.id} in {_quoted(site.checkout)}.",
        *_contract(task),
        *_section("Why you were called", [_quoted(dispatch.reason)] if dispatch.reason else []),
        *_section("The previous attempt", _previous_attempt(site, earlier)),
        *own_part,
        *_section("Also read", (_quoted(site.locate(file.path)) for file in dispatch.cited)),
        "",
        "## Handoff",
        f"Write your handoff in Markdown to {_quoted(site.locate(dispatch.handoff_path))}.",
        "Give it the line `Status: PARTIAL` while you work, and make that `Status: COMPLETE` once you have finished.",
        "Say what you did, what you checked and what remains. Start no other workers, and do not move the task.",
        *(_review_block(task, dispatch) if dispatch.kind is Kind.REVIEW else ()),
    ]
    return "\n".join(lines) + "\n"


def _contract(task: Task) -> Iterator[str]:
    intake = task.contract.intake
    yield from ("", "## Objective", _quoted(intake.objective))
    criteria = (c for c in intake.acceptance if c.description != intake.objective)
    yield from _section("Acceptance", (f"{_quoted(c.id)}: {_quoted(c.description)}" for c in criteria))
    yield from _section("Authoritative sources", (_quoted(source.path) for source in task.contract.sources))
    yield from _section("Assumptions", map(_quoted, intake.assumptions))
    yield from _section("Stop and say so when", map(_quoted, intake.reassess_when))


def _work(site: Site, dispatch: Dispatch, facts: Facts) -> Iterator[str]:
    task, intake = site.task, site.task.contract.intake
    if dispatch.kind is Kind.IMPLEMENTATION:
        yield from _section("Change only these paths", map(_quoted, dispatch.write_paths))
        yield from _section("Also produce", map(_quoted, intake.required_artifacts))
        yield from _section("These checks must pass", (_check(task, name) for name in dispatch.checks))
    else:
        qa = (
            "Check that the repair answers its feedback and breaks nothing else. "
            if dispatch.purpose is Purpose.QA
            else ""
        )
        yield from ("", f"{qa}Read what you need, and change no source.")
        results = intake.analysis_artifacts if task.mode is not Mode.IMPLEMENT and not qa else ()
        yield from _section(f"Write the {task.mode} to", map(_quoted, results))
    yield from _section("Feedback to answer", [*_failures(site, facts), *_findings(task, facts)])


def _review(site: Site, dispatch: Dispatch, earlier: Sequence[Dispatch], facts: Facts) -> Iterator[str]:
    task = site.task
    worker = next((d for d in earlier if task.work and d.id == task.work.dispatch), None)
    yield from ("", "Review this work independently: look for what is wrong or missing. Change no source.")
    yield f"`{task_command(task.id, 'diff')}` shows the changes."
    yield from _section("Changed files", map(_quoted, site.changed(task.baseline, dispatch.snapshot)))
    strays = dict.fromkeys(path for other in earlier for path in other.stray_paths)
    yield from _section("Changed while no worker owned them (strayPaths)", map(_quoted, strays))
    late = site.changed(worker.final_snapshot, dispatch.snapshot) if worker else ()
    yield from _section("Changed after the worker finished", map(_quoted, late))
    results = task.contract.intake.analysis_artifacts if task.mode is not Mode.IMPLEMENT else ()
    handoffs = [worker.handoff_path] if worker and worker.handoff else []
    compared = [task.comparison.receipt.path] if task.comparison else []
    yield from _section("To read", (_quoted(site.locate(path)) for path in (*results, *compared, *handoffs)))
    runs = (task.deciding_run(name, dispatch.snapshot) for name in dict.fromkeys(run.job.check for run in task.runs))
    yield from _section(
        "Checks on this source",
        (
            f"{run.job.check} {'passed' if run.passed else 'did not pass'}: {_quoted(join(run.job.command))}, "
            f"log {_quoted(site.locate(run.job.end.log.path))}"
            for run in runs
            if run and run.job.end and run.job.end.log
        ),
    )
    measured = task.criteria(dispatch.snapshot)
    yield from _section("Measured", (f"{_quoted(c.id)} {m.status}: {_quoted(m.detail)}" for c, m in measured))
    last = next((d.review.assessment for d in reversed(earlier) if d.review and d.review.assessment), None)
    found = last.findings if last else ()
    yield from _section("The last review found", (f"{f.severity} {f.status}: {_quoted(f.description)}" for f in found))


def _review_block(task: Task, dispatch: Dispatch) -> Iterator[str]:
    block = {
        "schemaVersion": 1,
        "taskId": task.id,
        "contractHash": dispatch.contract_hash,
        "snapshot": dispatch.snapshot,
        "verdict": "BLOCKED",
        "criteriaMet": False,
        "findings": [],
        "conditions": [],
    }
    yield from ("End it with exactly one block like this, keeping the first four values:", "")
    yield from ("```nccgs-review", json.dumps(block, indent=2, ensure_ascii=False), "```", "")
    yield "- verdict: PASS, CHANGES_REQUIRED or BLOCKED. A finished review is COMPLETE whatever its verdict."
    yield (
        '- Each finding: {"severity": BLOCKER|HIGH|MEDIUM|LOW|INFO, "status": OPEN|RESOLVED|ACCEPTED, "description"}, '
        + ('with "acceptanceImpact", and ' if task.contract.needs_comparison else "and ")
        + '"file" for the file to change or create. No other keys.'
    )
    yield '- Each condition, for what must still be seen or done: {"id", "description"}.'
    yield "- PASS needs criteriaMet true, no conditions, and every BLOCKER or HIGH finding RESOLVED."


def _previous_attempt(site: Site, earlier: Sequence[Dispatch]) -> Iterator[str]:
    for last in earlier[-1:]:
        said = last.review.assessment if last.review else None
        unearned = said.objections if said and said.verdict is Verdict.PASS else []
        if problem := last.diagnosis or listing([*(last.review.problems if last.review else ()), *unearned]):
            left = f"; its handoff is {_quoted(site.locate(last.handoff_path))}" if last.handoff else ""
            yield f"{last.id} did not count: {_quoted(problem)}{left}"


def _failures(site: Site, facts: Facts) -> Iterator[str]:
    task = site.task
    for name in task.contract.required_checks:
        run = task.deciding_run(name, facts.snapshot) or task.last_run(name)
        if run and run.job.end and (failed := failures(run.job)):
            log = run.job.end.log
            yield _quoted(failed[0].message) + (f"; read {_quoted(site.locate(log.path))}" if log else "")
    for criterion, result in task.criteria(facts.snapshot):
        if result.status is Status.FAIL:
            yield f"{_quoted(criterion.id)} fails: {_quoted(result.detail)}"


def _findings(task: Task, facts: Facts) -> Iterator[str]:
    review = task.review.assessment if task.review else None
    receipts = task.current_receipts(task.subject(facts))
    for finding in (*(review.findings if review else ()), *(f for receipt in receipts for f in receipt.findings)):
        if finding.status == "OPEN" or finding.blocks:
            yield f"{finding.severity}: {_quoted(finding.description)}" + (
                f" in {_quoted(finding.file)}" if finding.file else ""
            )
    yield from (f"condition: {_quoted(condition.description)}" for condition in (review.conditions if review else ()))


def _check(task: Task, name: str) -> str:
    last = task.last_run(name)
    command = task.contract.settings_of(name).command or (last.job.command if last else ())
    return _quoted(name) + (f": {_quoted(join(command))}" if command else "")


def _section(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    if len(lines) > MAX_LISTED:
        lines[MAX_LISTED:] = [f"- and {len(lines) - MAX_LISTED:,} more"]
    return ["", f"## {title}", *lines] if lines else []


def _quoted(text: object) -> str:
    """Also hides the dispatch tag, and the line breaks that JSON leaves alone."""
    quoted = json.dumps(str(text), ensure_ascii=False).replace("[NCCGS-", "\\u005bNCCGS-").replace("```", "`\\u0060`")
    return quoted.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
