import pytest

from tests.tasks.team import Team


@pytest.fixture
def team(repo):
    made = Team(repo)
    yield made
    made.project.close()
