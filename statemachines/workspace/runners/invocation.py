"""One call of a build tool that runs tests."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace.runners.injected.python.statemachines_reporters.report import Report

_LONGEST_LINE = 2**20


class Invocation(NamedTuple):
    program: str
    arguments: list[str]
    checkout: Path
    reports: Path
    begun: list[Report]

    def begin_report(self, runner: str) -> Report:
        self.begun.append(Report(str(self.reports), runner))
        return self.begun[-1]

    def from_checkout(self, path: Path | str) -> str:
        return os.path.relpath(os.path.realpath(path), self.checkout)

    def follow(self, arguments: list[str], read: Callable[[str], str], *, with_errors: bool = False) -> int:
        """Run the program. `read` gets each line of its output, and gives what to print in its place."""
        errors = subprocess.STDOUT if with_errors else None
        with subprocess.Popen([self.program, *arguments], stdout=subprocess.PIPE, stderr=errors) as process:
            assert process.stdout
            for line in iter(partial(process.stdout.readline, _LONGEST_LINE), b""):
                if shown := read(line.decode(errors="surrogateescape")):
                    sys.stdout.buffer.write(shown.encode(errors="surrogateescape"))
                    sys.stdout.buffer.flush()
        return process.returncode
