"""Large inputs through Python, beside small ones: a task with 200 dispatches, and a tree of 500 children."""

import tempfile
from pathlib import Path

from tests.benchmarks.harness import Row, interleave, timed
from tests.tasks.team import Team


def measure(quick):
    dispatches, children = (20, 20) if quick else (200, 500)
    with tempfile.TemporaryDirectory() as folder:
        team = Team(Path(folder))
        for id in ("small", "busy", "parent"):
            team.init(id, limits={"maxDispatches": 10_000})
            team.implement(id)
        for _ in range(dispatches - 1):
            team.implement("busy")
        for number in range(children):
            team.init(f"child-{number}", parent="parent")
            team.implement(f"child-{number}")
        verbs = {
            "inspect": team.tasks.inspect,
            "reserve, claim and complete": team.implement,
            "telemetry": team.tasks.telemetry,
            "report": lambda id: team.tasks.report(id, "partial", "So far"),
        }
        sizes = {"busy": f"{dispatches} dispatches", "parent": f"{children} children"}
        took = interleave({(verb, id): timed(call, id) for verb, call in verbs.items() for id in ("small", *sizes)}, 5)
    rows = []
    for id, size in sizes.items():
        detail = "; ".join(f"{verb} {1e3 * took[verb, id]:.0f} ms" for verb in verbs)
        ratio = took["inspect", id] / took["inspect", "small"]
        rows.append(Row(f"`tasks.inspect` with {size}, against a small task", ratio, detail))
    return rows
