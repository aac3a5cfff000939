"""What a job's supervisor is told, and the files in the job's folder through which others reach it."""

from typing import TypedDict

from statemachines.workspace.stamps import Versions

LOCK, LOG, PID, STOP = "lock", "log.txt", "pid", "stop"
RESULT, REPORTS = "result.json", "reports"


class Launch(TypedDict):
    command: list[str]
    environment: dict[str, str]
    checkout: str
    cwd: str
    reports: str
    runner: str
    """The runner that the command plainly names, which must therefore report."""
    junit: str | None
    left_over: Versions
    tolerating: bool
    alone: bool
    """The command is a runner and no script, so nothing comes after its tests."""
    goes_on: bool
    """It names a JUnit file, and seems to have more steps after its tests."""


class Order(TypedDict):
    launch: Launch
    objection: str | None
    """Why it must not start."""
    marker: str
    checkout: str
    cwd: str
    timeout_ms: int
    max_log_bytes: int
    exclude: list[str]
    measurements: dict[str, str]
    programs: dict[str, str]
    ignored: str | None
    """The inventory of ignored files beforehand."""
    copy_of: str | None
    scratch: str | None
    root: str
    state_dir: str
    journal_file: str | None
    afterwards: list[str]
