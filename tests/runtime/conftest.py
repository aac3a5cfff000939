import pytest

from statemachines import FakeClock, Journal
from tests.journal.stores import postgres, store  # noqa: F401


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def journal(store, clock):  # noqa: F811
    with Journal.open(store, clock=clock) as opened:
        yield opened
