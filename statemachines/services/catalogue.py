"""The machines that ship with the package."""

from typing import Any

from statemachines.kernel.lifecycle import Lifecycle


def builtin_machines() -> dict[str, Lifecycle[Any, Any, Any]]:
    """Both protocols' machines, by name. Their tables load on first use."""
    from statemachines.cer import machines as cer
    from statemachines.tasks import machines as tasks

    return {machine.name: machine for machine in (*tasks.MACHINES, *cer.MACHINES)}
