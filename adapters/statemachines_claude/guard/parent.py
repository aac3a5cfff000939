"""The command line of the Claude Code that started this process."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil


def settings_given() -> Iterator[Path | str]:
    """Each is a file, or JSON text."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents()[:3]:  # a shim or a shell may stand between us
            words = [w for word in process.cmdline() for w in (word.split("=", 1) if word[:2] == "--" else [word])]
            for option, value in pairwise(words):
                if option in ("--settings", "--managed-settings"):
                    yield value if value.lstrip().startswith("{") else Path(process.cwd(), value)
