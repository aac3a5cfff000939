"""Stands in for a build tool that takes no reporter from its environment. It adds arguments, and reads the output."""

import os
import sys
from pathlib import Path

from statemachines.workspace.runners import cargo, go, gradle, maven
from statemachines.workspace.runners.injected.python.statemachines_reporters import job
from statemachines.workspace.runners.invocation import Invocation

_TOOLS = {"cargo": cargo, "go": go, "gradle": gradle, "gradlew": gradle, "mvn": maven, "mvnw": maven}


def main() -> None:
    reports, program, *arguments = sys.argv[1:]
    injected = f"{reports}/node_modules"
    tool = _TOOLS[Path(program).name]
    job.withdraw(injected)
    try:
        if not tool.runs_tests(arguments):
            os.execvp(program, [program, *arguments])
        exit_code = tool.run(call := Invocation(program, arguments, Path(job.checkout(injected)), Path(reports), []))
        if any(report.is_excused() for report in call.begun):
            exit_code = 0
    except (FileNotFoundError, PermissionError) as error:
        print(f"{error.filename or program}: {error.strerror}", file=sys.stderr)
        exit_code = 127
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)
