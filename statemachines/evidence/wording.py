"""Pieces of the sentences in which both protocols refuse."""

import shlex
from collections.abc import Iterable


def command(*words: object) -> str:
    """A command line that can be pasted, whatever the ids in it hold."""
    return shlex.join(["statemachines", *map(str, words)])


def listing(names: Iterable[str], most: int = 10, *, count: int | None = None) -> str:
    """The first few names. `count` is how many there are, where `names` is already cut short."""
    every = list(names)
    more = (count or len(every)) - len(every[:most])
    return ", ".join(every[:most]) + (f" and {more:,} more" if more else "")
