"""A step of a task or a cycle with a long history behind it, against one with none."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from statemachines import Project
from tests.benchmarks.harness import Row, interleave, timed
from tests.cer.controller import ON_COURSE, Controller
from tests.tasks.team import Team


def dispatches(root, stack):
    """A worker's dispatch is reserved, claimed and completed."""
    team = Team(root)
    stack.enter_context(team.project)
    team.init(limits={"maxDispatches": 10_000})
    return team.implement


def batches(root, stack):
    """A batch is sent, its result is heard and judged, and the course is checked."""
    controller = Controller(stack.enter_context(Project.open(root)))
    controller.start()
    controller.staff("E1")

    def step():
        controller.batch()
        controller.checkpoint(ON_COURSE)

    return step


def compare(begin, count, rounds):
    """Each round has a new journal for its early step, so that this stays early."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def after(steps):
            step = begin(Path(tempfile.mkdtemp(dir=folder)), stack)
            for _ in range(steps):
                step()
            return timed(step)

        young = [after(1) for _ in range(rounds)]
        took = interleave({"late": after(count), "early": lambda: young.pop()()}, rounds)
    work = f"A step with {count} {begin.__name__} behind it, against one with 1"
    detail = f"{1e3 * took['late']:.1f} ms against {1e3 * took['early']:.1f} ms"
    return Row(work, took["late"] / took["early"], detail, at_most=1.5)


def measure(quick):
    for begin, count in {dispatches: 300, batches: 200}.items():
        yield compare(begin, count // 10 if quick else count, 3 if quick else 21)
