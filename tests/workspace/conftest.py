import pytest

from statemachines.workspace.snapshot import Snapshots


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "state")
