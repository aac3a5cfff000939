"""What the benchmarks share: interleaved rounds, and a row of the printed table."""

import random
import statistics
import time
from typing import NamedTuple


class Row(NamedTuple):
    """One ratio. A row with neither bound is only reported."""

    work: str
    ratio: float
    detail: str
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"


def interleave(contenders, rounds):
    """Call each of `contenders` (name: function giving a figure) once a round, shuffled. Gives each one's median."""
    figures = {name: [] for name in contenders}
    order = list(contenders)
    shuffle = random.Random(0).shuffle
    for _ in range(rounds):
        shuffle(order)
        for name in order:
            figures[name].append(contenders[name]())
    return {name: statistics.median(samples) for name, samples in figures.items()}


def timed(function, *arguments, **options):
    """A contender whose figure is the seconds that one call takes."""

    def contender():
        started = time.perf_counter()
        function(*arguments, **options)
        return time.perf_counter() - started

    return contender
