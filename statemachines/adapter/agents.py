"""Agents that work and review: how an adapter provides one, and how a controller calls on one."""

from statemachines.operations.agents.asking import ask, has_begun, kept_answer, stop, variables_for_commands
from statemachines.operations.agents.interface import Agent, Answer, Assignment
from statemachines.operations.agents.roster import Roster
from statemachines.operations.agents.verdicts import assessment_in, verdict_schema
from statemachines.workspace.logs import log_tail
from statemachines.workspace.sandbox import Enter, Rights, Sandbox

# fmt: off
__all__ = [
    "Agent", "Answer", "Assignment", "Enter", "Rights", "Roster", "Sandbox", "ask", "assessment_in", "has_begun",
    "kept_answer", "log_tail", "stop", "variables_for_commands", "verdict_schema",
]
