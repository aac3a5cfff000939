import pytest

from statemachines import Project
from tests.cer.controller import Controller


@pytest.fixture
def project(tmp_path):
    with Project.open(tmp_path) as opened:
        opened.ensure()
        yield opened


@pytest.fixture
def c(project):
    """A controller that has not started its cycle."""
    return Controller(project)


@pytest.fixture
def begun(c):
    """A controller of a cycle of several batches, with E1 ready."""
    c.start()
    c.staff("E1")
    return c
