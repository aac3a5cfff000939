"""`statemachines machine`, and how its results read."""

from statemachines.cli.deriving import Verbs
from statemachines.kernel import codec
from statemachines.operations.machines import InstanceView, Machines, Soundness


def _instance(view: InstanceView) -> str:
    onward = "which is final" if view.final else f"and takes {', '.join(view.events) or 'no event'}"
    repeat = "This key was used before, so nothing happened. The first result was:\n" if view.repeated else ""
    return f"{repeat}{view.machine} {view.id} is {view.state}, {onward}"


def _with_data(view: InstanceView) -> str:
    return _instance(view) + (f"\nData: {codec.pretty(view.data)}" if view.data not in ({}, None) else "")


def _soundness(found: Soundness) -> str:
    sound = f"is sound: {found.states:,} states, {found.transitions:,} transitions"
    return f"{found.machine} {'has faults:' if found.reasons else sound}"


machine = Verbs("machine", Machines, {"show": _with_data, InstanceView: _instance, Soundness: _soundness})
