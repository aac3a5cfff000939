"""What a job leaves once its processes have ended."""

import json
from contextlib import suppress
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.measurements import LeftOver, capture
from statemachines.workspace.snapshot import Snapshots
from statemachines.workspace.supervisor import LOG, Order

RESULT = "result.json"


def conclude(
    folder: str,
    order: Order,
    left_over: LeftOver,
    ending: str,
    exit_code: int | None,
    detail: str,
    duration_ms: int,
    log_sha256: str,
) -> None:
    checkout, snapshot = Path(order["checkout"]), None
    captured = capture(order["measurements"], left_over, [checkout, Path(order["root"])], Path(folder))
    try:
        snapshot = Snapshots(Path(order["state_dir"]), order["journal_file"]).take(checkout, order["exclude"])
    except Exception as error:  # the rest of the result is still worth having
        detail = detail or f"the source could not be read afterwards: {error}"
    publish(
        folder,
        ending,
        exit_code,
        detail,
        duration_ms=duration_ms,
        log_sha256=log_sha256,
        snapshot_after=snapshot,
        captured=captured,
    )


def publish(folder: str | Path, ending: str, exit_code: int | None, detail: str, **known: object) -> None:
    """Write the job's result, unless it has one: the first stands."""
    result = {
        "ending": ending,
        "exit_code": exit_code,
        "detail": detail.encode(errors="backslashreplace").decode(),
        "duration_ms": 0,
        "log_sha256": known.get("log_sha256") or evidence.sha256_of(Path(folder), LOG) or "",
        "snapshot_after": None,
        "captured": {},
        **known,
    }
    with suppress(FileExistsError):
        # Not through the codec, whose import would take longer than many checks.
        evidence.write(Path(folder, RESULT), json.dumps(result), overwrite=False)
