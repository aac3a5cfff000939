"""`statemachines machine`, and how its results read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from statemachines.cli import completion
from statemachines.cli.deriving import Verbs
from statemachines.cli.output import columns
from statemachines.kernel import codec
from statemachines.operations.machines import InstanceView, Listed, Machines, Route, Soundness

if TYPE_CHECKING:
    from statemachines.operations.deploying import Comparison


def _instance(view: InstanceView) -> str:
    onward = "which is final" if view.final else f"and takes {', '.join(view.events) or 'no event'}"
    repeat = "This key was used before, so nothing happened. The first result was:\n" if view.repeated else ""
    if view.dry_run and not view.repeated:
        return f"Nothing was changed. {view.machine} {view.id} would be {view.state}, {onward}"
    return f"{repeat}{view.machine} {view.id} is {view.state}, {onward}"


def _with_data(view: InstanceView) -> str:
    return _instance(view) + (f"\nData: {codec.pretty(view.data)}" if view.data not in ({}, None) else "")


def _soundness(found: Soundness) -> str:
    sound = f"is sound: {found.states:,} states, {found.transitions:,} transitions"
    return f"{found.machine} {'has faults:' if found.reasons else sound}"


def _listed(instances: Sequence[Listed]) -> str:
    return columns((each.id, each.state) for each in instances) or "There are no such instances."


def _route(route: Route) -> str:
    lines = [f"{route.machine} {route.id} is {route.state}" + ("." if route.steps else f", so it is in {route.goal}.")]
    for number, step in enumerate(route.steps, 1):
        lines.append(f"{number:3}. {step.event} -> {step.state}")
        lines += [f"       if {guard}" for guard in step.guards] + [f"       unless {each}" for each in step.unless]
        lines += [f"       not met now: {reason.message}" for reason in step.unmet]
    return "\n".join(lines)


def _comparison(found: "Comparison") -> str:
    verdict = (
        f"the new definition fails {len(found.instances):,}:" if found.instances else "the new definition fails none."
    )
    lines = [*map(str, found.changes)] or ["The definitions do not differ."]
    lines += [f"{found.lost:,} that have ended could no longer be read."] * bool(found.lost)
    return "\n".join([*lines, f"Live instances: {found.live:,}, of which {verdict}"])


machine = Verbs(
    "machine",
    Machines,
    {
        "show": _with_data,
        "list": _listed,
        "diff": _comparison,
        InstanceView: _instance,
        Route: _route,
        Soundness: _soundness,
    },
    {
        **dict.fromkeys(["machine", "old", "new"], completion.machines),
        **dict.fromkeys(["state", "to"], completion.states),
        "id": completion.ids,
        "event": completion.events,
    },
)
