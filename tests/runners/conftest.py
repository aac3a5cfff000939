import marshal
import os
import subprocess
import sys
from itertools import count
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from statemachines.evidence.results import Results
from statemachines.workspace.runners.gathering import read_results
from statemachines.workspace.runners.launch import instrument


class Checked(NamedTuple):
    results: Results | None
    exit_code: int
    log: str

    @property
    def outcomes(self):
        assert self.results is not None, self.log
        outcomes = {case.id: case.outcome.value for case in self.results.cases}
        assert len(outcomes) == len(self.results.cases)
        return outcomes

    def case(self, id):
        return next(case for case in self.results.cases if case.id == id)


class Project:
    def __init__(self, folder):
        self.root, self._jobs = folder / "my project", (folder / f"job {number}" for number in count())
        self.root.mkdir()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.environment["PYTHONDONTWRITEBYTECODE"] = "1"

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text).lstrip("\n"))

    def sh(self, script):
        subprocess.run(script, shell=True, cwd=self.root, env=self.environment, check=True)

    def check(self, *command, junit=None, cwd=".", tolerating=False, **environment):
        (reports := next(self._jobs) / "reports").mkdir(parents=True)
        environment = self.environment | environment
        launch = instrument(command, self.root, self.root / cwd, environment, junit, reports, tolerating)
        launch = marshal.loads(marshal.dumps(launch))
        log = reports.parent / "log.txt"
        with log.open("wb") as sink:
            streams = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
            ran = subprocess.run(
                launch["command"], cwd=self.root / cwd, env=launch["environment"], timeout=240, **streams
            )
        print(text := log.read_text(errors="replace"))
        return Checked(read_results(launch, log, ran.returncode), ran.returncode, text)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
