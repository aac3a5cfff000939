"""Runs the same machines and handlers on Temporal: events are updates, timers its timers, and effects activities."""

from importlib.util import find_spec

from statemachines.adapter import missing_extra

if not find_spec("temporalio"):
    raise missing_extra("temporal")

from statemachines_temporal.client import TemporalMachines
from statemachines_temporal.worker import temporal_worker

__all__ = ["TemporalMachines", "temporal_worker"]
