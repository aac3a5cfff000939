"""Creating a task, and changing its contract."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from attrs import evolve

from statemachines.evidence.custody import custody_of
from statemachines.evidence.policy import Policy
from statemachines.kernel import documents
from statemachines.kernel.errors import Command, InvalidInput, Reason, Refused
from statemachines.operations import clients
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, named_by_content, now_ms, reference
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.reading import view_of
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks import events
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.contract import Contract, required_of
from statemachines.tasks.documents.intake import Intake, Limits, Mode
from statemachines.tasks.documents.risk import Classification, classify
from statemachines.tasks.facts import Evidence
from statemachines.tasks.model import Outset, Place, Task
from statemachines.tasks.task import gates
from statemachines.tasks.task.table import TASK
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER, host_name, inside
from statemachines.workspace.root import Workspace
from statemachines.workspace.settings import PROJECT, label

PathLike = str | os.PathLike[str]


def init(
    context: Context, id: str, intake: Intake | Document | PathLike, parent: str | None, checkout: PathLike | None
) -> TaskView:
    opened, *files = draft(context, id, intake, parent, checkout)
    commit(context, lambda ledger: stepping.create(ledger, opened.task, parent, now_ms()), opened, *files)
    return view_of(context, id)


def refresh_inputs(context: Context, id: str, reason: str) -> TaskView:
    _, opened = open_task(context, id)
    old = opened.task.contract
    files = []
    if os.path.lexists(opened.home / old.intake_file.path):
        intake, file = _read_intake(opened.home, opened.home / old.intake_file.path)
    else:  # deleted, as by `git clean`; the journal has its content
        files = [named_by_content(f"{EVIDENCE}/intake/{id}", ".json", documents.dump(old.intake))]
        intake, file = old.intake, files[0][0]
    # A reclassification spoke for the intake's signals as they were then.
    classification = old.classification if classify(intake) == classify(old.intake) else None
    new = _contract(Workspace(opened.home), opened.checkout, intake, file, old.policy, classification, old)
    if _terms(new) == _terms(old):
        repin = events.Repin(facts_of(opened), file)
        commit(context, lambda ledger: stepping.send(ledger, id, repin), opened, *files)
    else:
        _revise(context, opened, new, reason, *files)
    return view_of(context, id)


def reclassify(context: Context, id: str, classification: Classification | Document) -> TaskView:
    change = documents.load(Classification, classification, "classification")
    _, opened = open_task(context, id)
    old = opened.task.contract
    risk, why = classify(old.intake, change)
    route = Workspace(opened.home).settings().model_profile.route(risk)
    new = evolve(old, risk=risk, risk_reason=why, route=route, classification=documents.dump(change))
    _revise(context, opened, new, change.reason)
    return view_of(context, id)


def _revise(
    context: Context, opened: OpenedTask, contract: Contract, reason: str, *files: tuple[Evidence, bytes]
) -> None:
    event = events.Revise(
        facts_of(opened), evolve(contract, revision=opened.task.contract.revision + 1).sealed(), reason
    )
    commit(context, lambda ledger: stepping.revise(ledger, opened.task.id, event, now_ms()), opened, *files)


def draft(
    context: Context,
    id: str,
    given: Intake | Document | PathLike,
    parent: str | None,
    checkout: PathLike | None,
    write_paths: tuple[str, ...] = (),
) -> tuple[OpenedTask, *tuple[tuple[Evidence, bytes], ...]]:
    """A task that is not in the journal yet, and its intake's file if that is still to be written."""
    workspace = context.workspace
    if isinstance(given, str | os.PathLike):
        intake, file = _read_intake(workspace.root, Path(given))
        files = []
    else:
        intake = documents.load(Intake, given, "intake")
        written = documents.dump(given)
        files = [named_by_content(f"{EVIDENCE}/intake/{id}", ".json", written)]
        file = files[0][0]
    where = checkout_at(context, checkout)
    if parent is not None:
        context.journal.get(TASK, parent)
    _contract(workspace, where, intake, file, workspace.policy())  # bad input is refused before anything is set up
    context.ensure()
    contract = _contract(workspace, where, intake, file, workspace.policy())
    head = workspace.snapshots.head(where)
    place = Place(host_name(), str(where), str(workspace.root), str(workspace.main_root), head)
    opened = OpenedTask(
        workspace, Task(id=id, contract=contract, place=place, baseline="", write_paths=write_paths), context.journal
    )
    if change := opened.settings_change():
        raise Refused(gates.settings_changed(change))
    _refuse_lost_settings(workspace)
    return _at_its_outset(opened), *files


def checkout_at(context: Context, given: PathLike | None) -> Path:
    if given is None:
        return context.workspace.root
    if not os.path.isdir(given):
        raise InvalidInput.of(f"checkout: {given} is not a folder")
    where = Path(os.path.realpath(given))
    if where != (root := Workspace.find(where).root):
        raise InvalidInput.of(f"checkout: {given} is a folder inside {root}", fix="name the top of a worktree")
    return where


def _at_its_outset(opened: OpenedTask) -> OpenedTask:
    workspace, task, began, contributions = opened.workspace, opened.task, now_ms(), opened.authorship.count
    task = evolve(task, baseline=workspace.snapshots.take(opened.checkout, task.not_source, task.write_paths))
    implements = task.mode is Mode.IMPLEMENT
    outset = Outset(
        committed=changes.committed(OpenedTask(workspace, task, opened.reader)) if implements else task.baseline,
        ignored=workspace.snapshots.take_ignored(opened.checkout, task.not_source) if implements else "",
        at_ms=began,
        contributions=contributions,
        adoptions=custody_of(opened.reader, next(iter(opened.settings))).adoptions,
    )
    return OpenedTask(workspace, evolve(task, outset=outset), opened.reader)


def _refuse_lost_settings(workspace: Workspace) -> None:
    """The checkout has the project's settings, which a branch from before they were committed lacks."""
    if workspace.settings_files.read(PROJECT) is None:
        message = f"{label(PROJECT)} is missing, as on a branch that never had it, so the project's checks are unknown"
        way = f"bring it here, as with git restore --source BRANCH {FOLDER}, or", Command.of("init", by="person")
        raise Refused(Reason.mended_by("settings-changed", message, *way))


def _terms(contract: Contract) -> Contract:
    """How the intake's file was saved is no term, and nor is the order in which checks were taken up."""
    checks = tuple(sorted(contract.project_checks))
    return evolve(contract, hash="", intake_file=Evidence("", ""), project_checks=checks)


def refuse_unmeasurable(limits: Limits | None, source: str) -> None:
    if limits and limits.max_cost_usd and (client := clients.surrounding()) and not client.reports_cost:
        problem = f"{source}: limits.maxCostUsd cannot be held to, because {client.name} reports no cost"
        raise InvalidInput.of(problem, fix="use maxDispatches or maxDurationMs")


def _read_intake(home: Path, given: Path) -> tuple[Intake, Evidence]:
    path = Path(os.path.realpath(given))
    if (content := evidence.read(path.parent, path, documents.MAX_BYTES)) is None:
        raise InvalidInput.of(f"{given}: is not a file")
    name = inside(home, path) or path.as_posix()
    return documents.load(Intake, documents.parse(content, name), name), Evidence(name, sha256(content).hexdigest())


def _contract(
    home: Workspace,
    checkout: Path,
    intake: Intake,
    file: Evidence,
    policy: Policy,
    classification: Any = None,
    old: Contract | None = None,
) -> Contract:
    refuse_unmeasurable(intake.limits, file.path)
    problems: list[str] = []
    intake = _with_resolved_paths(home.root, checkout, intake, problems)
    sources = []
    for path in dict.fromkeys([*intake.sources, *filter(None, [intake.revises])]):
        try:
            sources.append(reference(home.root, path))
        except InvalidInput:
            problems.append(f"sources names {path}, which is not a file in the project")
    declared = (*intake.measurements, *intake.analysis_artifacts)
    tracked = home.snapshots.tracked(checkout, [*declared, *intake.required_artifacts])
    problems += (
        f"{path} is tracked by git, so it is source and cannot be an artifact" for path in tracked if path in declared
    )
    if problems:
        raise InvalidInput.of(*(f"{file.path}: {problem}" for problem in problems))
    settings = home.settings()
    risk, why = classify(
        intake, documents.load(Classification, classification, "classification") if classification else None
    )
    # A refresh takes up the project's new checks, and drops none.
    required = (*(old.project_checks if old else ()), *required_of(intake.mode, settings))
    return Contract(
        intake=intake,
        intake_file=file,
        sources=tuple(sources),
        policy=policy,
        risk=risk,
        risk_reason=why,
        route=settings.model_profile.route(risk),
        project_checks=tuple(dict.fromkeys(required)),
        check_settings=(old.check_settings if old else {}) | settings.checks,
        outputs=tuple(path for path in intake.required_artifacts if path not in tracked),
        classification=classification,
        revision=old.revision if old else 1,
    ).sealed()


def _with_resolved_paths(home: Path, checkout: Path, intake: Intake, problems: list[str]) -> Intake:
    def artifact(key: str, path: str) -> str:
        name = inside(checkout, path)
        if name is None or os.path.isdir(checkout / name) or ".git" in name.split("/"):
            problems.append(f"{key} must name a file inside the checkout, not {path}")
        elif (name.startswith(".statemachines/") and not name.startswith(f"{EVIDENCE}/")) or name.startswith(_CAPTURED):
            problems.append(f"{key} names {path}, where the project keeps its own files; use {EVIDENCE}/analysis/")
        return name or "."

    def artifacts(key: str, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(artifact(f"{key}[{position}]", path) for position, path in enumerate(paths))

    acceptance = tuple(
        evolve(
            criterion,
            assertions=tuple(
                evolve(assertion, artifact=artifact(f"acceptance[{i}].assertions[{j}].artifact", assertion.artifact))
                for j, assertion in enumerate(criterion.assertions)
            ),
        )
        for i, criterion in enumerate(intake.acceptance)
    )
    return evolve(
        intake,
        acceptance=acceptance,
        analysis_artifacts=artifacts("analysisArtifacts", intake.analysis_artifacts),
        required_artifacts=artifacts("requiredArtifacts", intake.required_artifacts),
        sources=tuple(inside(home, path) or path for path in intake.sources),
        revises=intake.revises and (inside(home, intake.revises) or intake.revises),
    )


_CAPTURED = (f"{EVIDENCE}/tasks/", f"{EVIDENCE}/handoffs/")
