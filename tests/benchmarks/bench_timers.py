"""What a million pending timers cost beside a hundred, and what an idle worker costs."""

import tempfile
import time
from contextlib import ExitStack
from datetime import timedelta
from itertools import count

from statemachines import FakeClock, Journal, Lifecycle, Worker, after
from tests.benchmarks.harness import Row, interleave, timed
from tests.journal.server import Server

DAY, PAGE = timedelta(days=1), 50
WAIT = Lifecycle("wait", int, initial="open", final=["over"], transitions=[after(DAY, "open", "over")])


def contenders(stack, store, timers):
    journal = stack.enter_context(Journal.open(store, clock=(clock := FakeClock())))
    start, numbers, worker = clock(), count(), Worker(journal, [WAIT])
    for first in range(0, timers, 10_000):
        with journal.transaction() as tx:
            for number in range(first, min(timers, first + 10_000)):
                clock.advance(microseconds=1)
                tx.create(WAIT, f"wait-{number:07}", number)

    def fire():
        clock.now = start - DAY
        journal.create(WAIT, id := f"wait-{(n := next(numbers)) * 7919 % timers:07}-{n}", 0)
        clock.now = start
        seconds = timed(worker.drain)()
        assert journal.get(WAIT, id).state == "over"
        return seconds

    def page(before):
        assert len(journal.list(WAIT, "open", entered_before=before, limit=PAGE)) == (PAGE if before != start else 0)

    return {
        "Firing one timer": fire,
        "Listing a state's page": timed(page, None),
        "Listing a page by age, where all are old enough": timed(page, start + DAY),
        "Listing a page by age, where none is": timed(page, start),
    }


def idle(store, seconds):
    with Journal.open(store) as journal, Worker(journal, [WAIT]):
        journal.create(WAIT, "idle", 0)
        time.sleep(1)
        started = time.process_time()
        time.sleep(seconds)
        return 100 * (time.process_time() - started) / seconds


def measure(quick):
    many = 20_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        large, small = (contenders(stack, f"{folder}/{timers}.db", timers) for timers in (many, 100))
        for work in large:
            seconds = interleave({"large": large[work], "small": small[work]}, 301)
            detail = f"{seconds['large'] * 1e6:,.0f} and {seconds['small'] * 1e6:,.0f} µs"
            yield Row(
                f"{work}, with {many:,} timers against 100", seconds["large"] / seconds["small"], detail, at_most=1.2
            )
        server = stack.enter_context(Server.started())
        for where, store in ("SQLite", f"{folder}/idle.db"), ("PostgreSQL", stack.enter_context(server.database())):
            yield Row(f"An idle worker on {where}", idle(store, 3 if quick else 10), "of a core", at_most=1, unit="%")
