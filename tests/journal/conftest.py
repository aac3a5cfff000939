import pytest

from statemachines import Journal
from tests.journal.stores import postgres, store  # noqa: F401


@pytest.fixture
def journal(store):  # noqa: F811
    with Journal.open(store) as opened:
        yield opened
