"""What a job's supervisor is told, and the files in the job's folder through which others reach it."""

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from statemachines.workspace.runners import Launch

LOCK, LOG, PID, STOP = "lock", "log.txt", "pid", "stop"


class Order(TypedDict):
    launch: "Launch"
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
