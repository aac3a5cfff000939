import os
import shutil

import pytest

from tests.running.clients import Clients
from tests.running.shop import Shop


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


@pytest.fixture
def shop(repo):
    made = Shop(repo)
    yield made
    made.project.close()


@pytest.fixture
def no_clients(tmp_path, monkeypatch):
    """Hides any client that this machine has."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
