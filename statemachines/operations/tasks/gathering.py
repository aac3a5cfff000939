"""Gathers the facts that a task's guards are given."""

import os
from collections.abc import Iterable, Sequence

from statemachines.evidence.checks import TESTS
from statemachines.evidence.scope import within
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput
from statemachines.operations import clients
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import COMPLETED, Dispatch
from statemachines.tasks.model import TaskState
from statemachines.tasks.vocabulary import Kind


def facts_of(
    opened: OpenedTask,
    *,
    dispatch: Dispatch | None = None,
    cited: Iterable[Evidence] = (),
    since: Iterable[str | None] = (),
    snapshot: str | None = None,
) -> Facts:
    """What is so now. `dispatch`, `cited` and `since` add evidence and snapshots that the task lacks."""
    task, contract = opened.task, opened.task.contract
    now = snapshot or opened.snapshot()
    named = [*since, task.work and task.work.snapshot, dispatch and dispatch.snapshot]
    if contract.intake.mode != "implement":
        named.append(task.baseline)
    relied_on = dict.fromkeys([*task.relied_on(now), *cited, *(dispatch.evidence if dispatch else ())])
    artifacts = {path: opened.sha256(path) for path in opened.artifacts}
    return Facts(
        now,
        # A message lists the first few; more would only swell the journal.
        {old: opened.changed(old, now)[:1000] for old in named if isinstance(old, str) and old != now},
        tuple(pin.path for pin in (contract.intake_file, *contract.sources) if opened.sha256(pin.path) != pin.sha256),
        _policy_change(opened),
        tuple(file for file in relied_on if opened.sha256(file.path) != file.sha256),
        {path: sha256 for path, sha256 in artifacts.items() if sha256},
        tuple(child for child, files in task.to_merge.items() if opened.fingerprints(files) == files),
        opened.settings_change(),
        now is not None and _has_changed_nothing(opened, now, artifacts),
        _idle_checks(opened, now) if now else (),
        environment=environment_digest() if any(run.job.by_worker for run in task.runs) else "",
    )


def _has_changed_nothing(opened: OpenedTask, now: str, artifacts: dict[str, str | None]) -> bool:
    """A finished child's work and a required artifact count, though neither is in the task's own change."""
    task = opened.task
    done = [a for a in task.attempts if a.kind is Kind.IMPLEMENTATION and a.state is COMPLETED]
    is_recorded = (not done or done[-1].consumed) and task.work is not None and task.work.snapshot == now
    if not (done or task.given) or is_recorded or any(a.kind is Kind.IMPLEMENTATION for a in task.in_flight):
        return False
    if TaskState.DONE in task.children.values() or any(map(artifacts.get, task.contract.outputs)):
        return False
    change = changes.change_now(opened, now)
    return now in (change.start, change.before)


def _idle_checks(opened: OpenedTask, now: str) -> tuple[str, ...]:
    contract = opened.task.contract
    named = {*contract.intake.required_checks, *(criterion.check for criterion in contract.measured_criteria)}
    insisted_on = named - {TESTS}  # which `start` names by default
    choosy = [n for n in contract.required_checks if contract.settings_of(n).paths and n not in insisted_on]
    if not choosy or opened.task.work_kind is not Kind.IMPLEMENTATION:
        return ()
    files = changes.files_in(opened, changes.change_now(opened, now))
    return tuple(name for name in choosy if not contract.settings_of(name).is_called_for(files))


def _policy_change(opened: OpenedTask) -> str | None:
    try:
        policy = opened.at_home.policy()
    except (InvalidInput, OSError) as error:
        return f"the policy cannot be read: {error.reasons[0].message if isinstance(error, InvalidInput) else error}"
    if policy == opened.task.contract.policy:
        return None
    now, pinned = documents.dump(policy), documents.dump(opened.task.contract.policy)
    differing = [f"{key} was {codec.dumps(was).decode()}" for key, was in pinned.items() if now[key] != was]
    return f"the policy has changed since {opened.task.id} began: {', '.join(differing)}" if differing else None


def environment_digest() -> str:
    """Of the variables that could sway a check, which leaves out what a shell or an agent's client sets for itself."""
    incidental = ("_", "OLDPWD", "PWD", "SHLVL", *(name for client in clients.known() for name in client.own_variables))
    return codec.digest(sorted(ascii(pair) for pair in os.environ.items() if not pair[0].startswith(incidental)))[:16]


def ignored_among(opened: OpenedTask, paths: Sequence[str]) -> tuple[str, ...]:
    """A declared artifact is not source, so it may well be ignored."""
    declared = (*opened.task.not_source, *opened.task.contract.outputs)
    source = [p for p in paths if p != "." and not within("..", p) and not any(within(p, a) for a in declared)]
    return opened.workspace.snapshots.ignored_paths(opened.checkout, source) if source else ()
