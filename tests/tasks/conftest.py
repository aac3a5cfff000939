import pytest

from tests.tasks.team import Team


@pytest.fixture
def team(repo, remedies):
    made = remedies.watch(Team(repo))
    yield made
    made.project.close()
