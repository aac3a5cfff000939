"""Every scenario here follows its reasons' commands. These show that a wrong one would be noticed."""

from functools import partial

import pytest
from attrs import evolve

from statemachines import Reason
from statemachines.cer.commands.blocking import awake
from statemachines.kernel.errors import Command
from tests.cer.controller import answers
from tests.cer.remedies import follow


def test_a_command_that_leaves_the_reason_is_noticed(begun):
    (reason,) = begun.ask("Which flag?").blockers
    resume = Command.of("cycle", "resume", "--id", begun.id)
    with pytest.raises(AssertionError, match="does not get past it"):
        follow(begun.project, evolve(reason, fix=str(resume), commands=(resume,)), partial(awake, id=begun.id), answers)


def test_a_command_that_is_only_in_the_prose_is_noticed(project):
    with pytest.raises(AssertionError, match="lacks"):
        follow(project, Reason("parked", "it is out", "run statemachines cycle status"), None, answers)
