"""Pieces of the sentences in which both protocols refuse."""

from collections.abc import Iterable


def listing(names: Iterable[str], most: int = 10, *, count: int | None = None) -> str:
    """The first few names. `count` is how many there are, where `names` is already cut short."""
    every = list(names)
    more = (count or len(every)) - len(every[:most])
    return ", ".join(every[:most]) + (f" and {more:,} more" if more else "")
