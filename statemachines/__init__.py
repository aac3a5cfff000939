"""Explicit, durable state machines for agent work."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from statemachines.journal.asynchronous import AsyncJournal as AsyncJournal
    from statemachines.journal.journal import Journal as Journal
    from statemachines.kernel.adopting import adopt as adopt
    from statemachines.kernel.charts.configuration import Configuration as Configuration
    from statemachines.kernel.charts.configuration import renamed as renamed
    from statemachines.kernel.charts.spelling import History as History
    from statemachines.kernel.charts.spelling import Parallel as Parallel
    from statemachines.kernel.charts.spelling import State as State
    from statemachines.kernel.charts.spelling import always as always
    from statemachines.kernel.charts.spelling import done as done
    from statemachines.kernel.charts.statechart import Statechart as Statechart
    from statemachines.kernel.children import AllEnded as AllEnded
    from statemachines.kernel.children import ChildFailed as ChildFailed
    from statemachines.kernel.children import spawn as spawn
    from statemachines.kernel.effects import GaveUp as GaveUp
    from statemachines.kernel.effects import Retry as Retry
    from statemachines.kernel.effects import during as during
    from statemachines.kernel.errors import DefinitionError as DefinitionError
    from statemachines.kernel.errors import Failure as Failure
    from statemachines.kernel.errors import InvalidInput as InvalidInput
    from statemachines.kernel.errors import Reason as Reason
    from statemachines.kernel.errors import Refused as Refused
    from statemachines.kernel.errors import Unavailable as Unavailable
    from statemachines.kernel.explorer import explore as explore
    from statemachines.kernel.handlers import Handler as Handler
    from statemachines.kernel.lifecycle import Instance as Instance
    from statemachines.kernel.lifecycle import Lifecycle as Lifecycle
    from statemachines.kernel.routes import route as route
    from statemachines.kernel.storing.stamps import NOW as NOW
    from statemachines.kernel.storing.values import register_type as register_type
    from statemachines.kernel.table import ANY as ANY
    from statemachines.kernel.table import SAME as SAME
    from statemachines.kernel.table import on as on
    from statemachines.kernel.timers import after as after
    from statemachines.operations.asynchronous import AsyncProject as AsyncProject
    from statemachines.operations.project import Project as Project
    from statemachines.runtime.clocks import FakeClock as FakeClock
    from statemachines.runtime.worker import Worker as Worker
else:
    # Names load on first use, so that a hook or `--help` pays only for what it needs.
    _HOMES = {
        "AsyncJournal": "journal.asynchronous",
        "AsyncProject": "operations.asynchronous",
        "FakeClock": "runtime.clocks",
        "Handler": "kernel.handlers",
        "Journal": "journal.journal",
        "NOW": "kernel.storing.stamps",
        "Project": "operations.project",
        "Worker": "runtime.worker",
        "after": "kernel.timers",
        "adopt": "kernel.adopting",
        "route": "kernel.routes",
        "explore": "kernel.explorer",
        "register_type": "kernel.storing.values",
        **dict.fromkeys(["AllEnded", "ChildFailed", "spawn"], "kernel.children"),
        **dict.fromkeys(["GaveUp", "Retry", "during"], "kernel.effects"),
        "Statechart": "kernel.charts.statechart",
        **dict.fromkeys(["Configuration", "renamed"], "kernel.charts.configuration"),
        **dict.fromkeys(["History", "Parallel", "State", "always", "done"], "kernel.charts.spelling"),
        **dict.fromkeys(["Instance", "Lifecycle"], "kernel.lifecycle"),
        **dict.fromkeys(["ANY", "SAME", "on"], "kernel.table"),
        **dict.fromkeys(
            ["DefinitionError", "Failure", "InvalidInput", "Reason", "Refused", "Unavailable"], "kernel.errors"
        ),
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]


if sys.modules.keys() & {"IPython", "marimo"}:
    import_module(f"{__name__}.drawing.notebook")
