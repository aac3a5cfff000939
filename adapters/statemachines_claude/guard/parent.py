"""The command line of the Claude Code that started this process."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import psutil


def values(*options: str) -> Iterator[tuple[str, str]]:
    """Each value that one of these options has, with the folder in which it was given."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents()[:2]:  # a shim may stand between us
            words = [w for word in process.cmdline() for w in (word.split("=", 1) if word[:2] == "--" else [word])]
            yield from ((value, process.cwd()) for option, value in pairwise(words) if option in options)
