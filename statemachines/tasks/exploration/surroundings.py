"""What lies outside the machines when the task protocol is explored, and the facts that a service would gather."""

from typing import NamedTuple

from attrs import frozen

from statemachines.evidence.authorship import Change
from statemachines.evidence.custody import Fingerprints, custody_of
from statemachines.kernel.world import World
from statemachines.tasks.facts import Facts, SettingsChange
from statemachines.tasks.model import Task

CHECKOUT_ID = "here"
EARLIER = "docs"
"""The path that holds uncommitted edits from before the tasks."""


class Shown(NamedTuple):
    """What a reviewer's prompt held."""

    review: str
    has_earlier_edits: bool
    builds_on: str | None
    """The review since which it was shown only the difference."""


@frozen
class Outside:
    source: str = "v1"
    start: str = "v0"
    """The source when the tasks were made."""
    silent: frozenset[str] = frozenset()
    """Dispatches in flight whose worker has crashed, or whose report is lost."""
    flagged: bool = False
    """The work is such as to raise a flag."""
    dropping: frozenset[str] = frozenset()
    """The jobs that exited 0 because a failing test was gone."""
    tolerated: bool = False
    settings: str | None = None
    """Whose they are, in a scenario that watches them."""
    shown: frozenset[Shown] = frozenset()


def settings_in(outside: Outside) -> dict[str, Fingerprints]:
    return {CHECKOUT_ID: {"checks": outside.settings.removeprefix("adopted ")}} if outside.settings else {}


def change_in(task: Task, facts: Facts) -> Change:
    before = "the last commit" if EARLIER in task.write_paths else task.baseline
    return Change(before, task.baseline, facts.snapshot or "")


def facts_in(world: World[Outside]) -> Facts:
    outside = world.outside
    keys = [key for place, now in settings_in(outside).items() for key in custody_of(world, place).disputed(now)]
    change = SettingsChange(tuple(keys), "", "") if keys else None
    return Facts(outside.source, settings_change=change, nothing_changed=outside.source == outside.start)
