"""Brings an open task up to those changes of the project's settings that are the user's, and apply to it."""

from collections.abc import Callable

from attrs import evolve

from statemachines.evidence import custody
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import Ledger
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks import events
from statemachines.tasks.documents.contract import Contract
from statemachines.tasks.task import checking
from statemachines.tasks.task.table import TASK
from statemachines.workspace.settings import EXECUTION, PROJECT, setting


def follow(atomically: Callable[[Callable[[Ledger], None]], None], opened: OpenedTask) -> bool:
    """Says whether the task has changed."""
    task = opened.task
    for checkout, now in opened.settings.items():
        if custody.is_undone(custody.custody_of(opened.reader, checkout), now):
            atomically(lambda ledger: custody.settle_if_undone(ledger, checkout, now))  # noqa: B023
    if opened.settings_change():
        return False
    try:
        contract = _followed(opened)
    except (InvalidInput, OSError):
        return False  # the pinned checks stand, and the task can still be inspected and cancelled

    def take_up(ledger: Ledger) -> None:
        state, current = ledger.get(TASK, task.id)
        if state not in TASK.final and current.contract == task.contract:
            ledger.send(TASK, task.id, events.FollowSettings(contract))

    if contract != task.contract:
        atomically(take_up)
    return contract != task.contract


def _followed(opened: OpenedTask) -> Contract:
    task, home = opened.task, opened.at_home
    contract, (checkout, now) = task.contract, next(iter(opened.settings.items()))
    since = task.outset.adoptions if task.outset else 0
    adopted = custody.custody_of(opened.reader, checkout).adopted_since(since, now)
    if any(key.endswith(EXECUTION) for key in adopted):
        contract = evolve(contract, policy=home.policy())
    if home.settings_files.read(PROJECT) is None:
        return contract
    chosen = [name for name in contract.check_settings if setting(PROJECT, f"checks.{name}") in adopted]
    # A check that could not run has judged nothing, so nothing rests on how it was pinned.
    awaited = checking.awaiting_baseline(task, (".",))
    chosen += (name for name in awaited if any(baseline.obstacle for baseline in task.baselines_of(name)))
    return contract.following(home.settings(), chosen, may_drop=setting(PROJECT, "requiredChecks") in adopted)
