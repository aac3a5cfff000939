import os
import shutil

import pytest

from statemachines import Project
from tests.claude import hooks, shop


@pytest.fixture(autouse=True)
def client_version(tmp_path, monkeypatch):
    """Hides any Claude Code that this machine has, and its settings. Call it to put one on PATH that says `version`."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in ("git", "bash", "sh", "true", "false"):
        (folder / program).symlink_to(shutil.which(program))
    others = [entry for entry in os.get_exec_path() if not shutil.which("claude", path=entry)]
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), *others]))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def provide(version):
        (folder / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
        (folder / "claude").chmod(0o755)

    return provide


@pytest.fixture(scope="session")
def pristine_shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("pristine") / "shop"
    shop.make(root)
    return root


@pytest.fixture
def root(pristine_shop, tmp_path, monkeypatch):
    folder = shutil.copytree(pristine_shop, tmp_path / "my shop é", symlinks=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def project(root):
    with Project.open(root) as opened:
        yield opened


@pytest.fixture
def transport():
    return "mcp"


@pytest.fixture
def coordinator(transport, root, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("statemachines_claude.records.WRITE_DELAY_SECONDS", 0)
    send = hooks.by_mcp() if transport == "mcp" else hooks.by_command(cli, monkeypatch)
    return hooks.Agent(send, root, tmp_path / "client")


@pytest.fixture
def launch(project, coordinator):
    """The first launch of the task `fix`, to which the coordinator's session is bound."""
    view = project.tasks.start("Fix the total", ["src"], id="fix")
    project.tasks.bind("fix", coordinator.session)
    return view.launch
