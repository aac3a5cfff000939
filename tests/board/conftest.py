import pytest

from statemachines.board.server import serving
from tests.board.running import Client
from tests.journal.stores import postgres, store  # noqa: F401
from tests.tasks.conftest import team  # noqa: F401


@pytest.fixture
def board(repo):
    with serving(repo, port=0) as served:
        yield Client(served.url)
