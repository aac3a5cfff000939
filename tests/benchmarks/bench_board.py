"""The board's pages over HTTP, with 10,000 tasks and over a million events, against 100 tasks."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks.harness import Row, interleave
from tests.board.crowd import crowded
from tests.board.running import launched

EVENTS_EACH = 100
POLL_SECONDS = 0.05


def measure(quick):
    small, large = 100, 500 if quick else 10_000
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        teams, boards, first, read = {}, {}, {}, {}
        for size in (small, large):
            root = Path(folder, str(size))
            root.mkdir()
            teams[size] = team = crowded(root, size, EVENTS_EACH)
            stack.enter_context(team.project)
            started = time.perf_counter()
            boards[size] = board = stack.enter_context(launched(root, "board", "--port", 0, config=folder))
            shown = board.get()
            assert shown.status == 200
            first[size] = time.perf_counter() - started
            while "Still reading" in shown.body:  # as an open page asks, only more often
                time.sleep(POLL_SECONDS)
                reply = board.request(board.target(), If_None_Match=shown.headers["etag"])
                shown = shown if reply.status == 304 else reply
            read[size] = time.perf_counter() - started
            board.get(q="waiting")

        def page(size, path, query, after_commit):
            def contender():
                if after_commit:
                    teams[size].tasks.checkpoint("original-idle", "Moved")
                started = time.perf_counter()
                assert boards[size].get(path, **query).status == 200
                return time.perf_counter() - started

            return contender

        def row(work, seconds, at_most=None):
            events = teams[large].project.journal.head()
            detail = f"{seconds[large] * 1000:,.0f} ms with {large:,} tasks and {events:,} events; "
            detail += f"{seconds[small] * 1000:,.0f} ms with {small}"
            return Row(f"Board: {work}", seconds[large] / seconds[small], detail, at_most=at_most)

        def compare(work, path, at_most, after_commit=False, **query):
            contenders = {size: page(size, path, query, after_commit) for size in boards}
            return row(work, interleave(contenders, 9 if quick else 41), at_most)

        return [
            compare("overview", "/", 2),
            compare("overview just after a commit", "/", 2, after_commit=True),
            compare("a task's page", "/show", 2, machine="task", id="waiting-6"),
            compare("search", "/", None, q="waiting"),
            row("from launch to the first page", first),
            Row(
                "Board: from launch until Needs you is complete, against the first page",
                read[large] / first[large],
                f"{read[large] * 1000:,.0f} ms with {large:,} tasks; the first page took {first[large] * 1000:,.0f} ms",
                at_most=3,
            ),
        ]
