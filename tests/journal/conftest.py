import pytest

from statemachines import Journal
from tests.journal.machines import fill
from tests.journal.stores import postgres, store  # noqa: F401


@pytest.fixture
def journal(store):  # noqa: F811
    with Journal.open(store) as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    with Journal.open(path := tmp_path / "my journal é?#%20.db") as journal:
        fill(journal)
    return path
