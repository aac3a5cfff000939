import json
import os
import signal
import subprocess
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from statemachines.cli.main import run
from tests.remedies import Remedies

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every program that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

for name in list(os.environ):
    if name.startswith(
        ("CLAUDE", "ANTHROPIC", "CODEX", "OPENAI", "STATEMACHINES_STORE", "STATEMACHINES_BRIEF", "GIT_")
    ):
        del os.environ[name]
os.environ.update(
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_CONFIG_NOSYSTEM="1",
    GIT_AUTHOR_NAME="test",
    GIT_AUTHOR_EMAIL="test@example.invalid",
    GIT_COMMITTER_NAME="test",
    GIT_COMMITTER_EMAIL="test@example.invalid",
)


class Ran(NamedTuple):
    exit_code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [reason["code"] for reason in self.json["reasons"]]


@pytest.fixture
def cli(capsys):
    """Runs `statemachines ARGUMENTS` in this process, in the current folder."""

    def invoke(*arguments):
        capsys.readouterr()
        exit_code = run([str(argument) for argument in arguments])
        return Ran(exit_code, *capsys.readouterr())

    return invoke


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """An empty git repository, made the current folder."""
    root = tmp_path / "repo"
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def remedies(request, repo, tmp_path_factory, cli):
    """After the test, tries the commands of the reasons that the scenarios under its `watch` have met."""
    made = Remedies(repo, tmp_path_factory.mktemp("remedies"), cli, not request.node.get_closest_marker("no_remedy"))
    yield made
    made.try_all()
