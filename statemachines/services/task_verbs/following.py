"""Brings an open task up to those changes of the project's settings that are the user's, and apply to it."""

from attrs import evolve

from statemachines.evidence import custody
from statemachines.journal.journal import Journal
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import Ledger
from statemachines.services.task_verbs.site import Site
from statemachines.tasks import checking, events
from statemachines.tasks.contract import Contract
from statemachines.tasks.task import TASK
from statemachines.workspace.settings import EXECUTION, PROJECT, setting


def follow(journal: Journal, site: Site) -> bool:
    """Says whether the task has changed."""
    task = site.task
    for checkout, now in site.settings.items():
        if custody.is_undone(custody.custody_of(journal, checkout), now):
            journal.atomically(lambda ledger: custody.settle_if_undone(ledger, checkout, now))  # noqa: B023
    if site.settings_change():
        return False
    try:
        contract = _followed(site)
    except (InvalidInput, OSError):
        return False  # the pinned checks stand, and the task can still be inspected and cancelled

    def take_up(ledger: Ledger) -> None:
        state, current = ledger.get(TASK, task.id)
        if state not in TASK.final and current.contract == task.contract:
            ledger.send(TASK, task.id, events.FollowSettings(contract))

    if contract != task.contract:
        journal.atomically(take_up)
    return contract != task.contract


def _followed(site: Site) -> Contract:
    task, home = site.task, site.at_home
    contract, (checkout, now) = task.contract, next(iter(site.settings.items()))
    since = task.outset.adoptions if task.outset else 0
    adopted = custody.custody_of(site.reader, checkout).adopted_since(since, now)
    if any(key.endswith(EXECUTION) for key in adopted):
        contract = evolve(contract, policy=home.policy())
    if home.settings_files.read(PROJECT) is None:
        return contract
    chosen = [name for name in contract.check_settings if setting(PROJECT, f"checks.{name}") in adopted]
    # A check that could not run has judged nothing, so nothing rests on how it was pinned.
    awaited = checking.awaiting_baseline(task, (".",))
    chosen += (name for name in awaited if any(baseline.obstacle for baseline in task.baselines_of(name)))
    return contract.following(home.settings(), chosen, may_drop=setting(PROJECT, "requiredChecks") in adopted)
