import os

import pytest

from tests.running.clients import Clients


@pytest.fixture
def clients(tmp_path, monkeypatch):
    """For this test, the process has the clients' environment and no other."""
    with Clients(tmp_path / "clients") as made:
        for name in list(os.environ):
            if name != "PYTEST_CURRENT_TEST":
                monkeypatch.delenv(name)
        for name, value in made.environment.items():
            monkeypatch.setenv(name, value)
        yield made
