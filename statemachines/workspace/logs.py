"""Reading a check's log, which may be gigabytes long."""

import os
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.order import LOG

_TAIL_BYTES = 2**16


def log_tail(folder: Path, lines: int) -> str:
    """The log's last lines, however long it is."""
    if lines <= 0 or (log := evidence.open_regular(folder / LOG)) is None:
        return ""
    with log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return "\n".join(log.read(_TAIL_BYTES).decode(errors="replace").rstrip().splitlines()[-lines:])
