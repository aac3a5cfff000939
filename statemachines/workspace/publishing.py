"""Leaves a job's one result, for its supervisor or for whoever finds that gone."""

import json
from contextlib import suppress
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.order import LOG, RESULT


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
