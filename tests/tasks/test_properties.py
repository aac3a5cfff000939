"""Seeded walks through two tasks in one checkout, with real edits and real checks between the commands."""

import contextlib
import itertools
import random
import shlex

import pytest

from statemachines import Refused
from tests.tasks.team import BAD, GOOD

TASKS = ("a", "b")
STEPS = 70


class Walk:
    """Keeps its own account of what happened, so that the promises are not checked against the journal's."""

    def __init__(self, team, seed):
        self.team, self.random = team, random.Random(seed)
        self.workers = {id: set() for id in TASKS}
        self.verdicts = {id: {} for id in TASKS}
        self.spent, self.done = dict.fromkeys(TASKS, 0), set()
        for id in TASKS:
            team.init(id, limits={"maxDispatches": 30})
            self.reserve(id)
            team.tasks.recover(id, "To begin with nothing in flight")
            team.tasks.extend_review(id, to=10, reason="Room to wander")

    def source(self):
        return (self.team.root / "src/app.py").read_text(), (self.team.root / "docs/design.md").read_text()

    def edit(self, id):
        path, choices = self.random.choice([("src/app.py", [GOOD, GOOD, BAD]), ("docs/design.md", ["1", "2"])])
        self.team.write(path, self.random.choice(choices))

    def reserve(self, id):
        kind = (
            self.random.choice(["implementation", "implementation", "review", "analysis"])
            if self.spent[id]
            else "implementation"
        )
        self.team.reserve(id, kind, paths=[self.random.choice(["src", "src/app.py", "docs"])])
        self.spent[id] = max(self.spent[id], 1)

    def work(self, id):
        for dispatch in self.team.tasks.dispatch_status(id):
            if dispatch.state == "RESERVED":
                agent = self.random.choice(["x", f"agent-{dispatch.id}", f"agent-{dispatch.id}"])
                if dispatch.kind == "review":
                    verdict = self.random.choice(["PASS", "PASS", "PASS", "CHANGES_REQUIRED", "BLOCKED"])
                    self.team.review(id, verdict, dispatch.id, agent)
                    self.verdicts[id].setdefault(self.source(), []).append((verdict, agent))
                else:
                    status = self.random.choice(["COMPLETE"] * 5 + ["PARTIAL"])
                    edits = {"src/app.py": self.random.choice([GOOD] * 3 + [BAD])} if dispatch.write_paths else {}
                    self.team.run(dispatch.id, edits, f"Status: {status}", agent)
                    self.workers[id].add(agent)

    def record(self, id):
        stage = self.random.choice(["implementation", "review"])
        self.team.tasks.record(id, stage, dispatch=self.random.choice(self.team.tasks.dispatch_status(id)).id)

    def step(self):
        tasks = self.team.tasks
        moves = {
            tasks.advance: 8,
            self.work: 8,
            self.edit: 1,
            self.reserve: 1,
            self.record: 1,
            tasks.close: 1,
            lambda id: tasks.verify(id, "tests"): 1,
            lambda id: tasks.report(id, "success", "Done"): 1,
        }
        with contextlib.suppress(Refused):
            self.random.choices(list(moves), list(moves.values()))[0](self.random.choice(TASKS))
        self.check_promises()

    def check_promises(self):
        views = [self.team.tasks.inspect(id) for id in TASKS]
        for view in views:
            assert self.spent[view.id] <= view.budget.spent == len(view.dispatches) <= view.budget.limit
            self.spent[view.id] = view.budget.spent
            if view.state == "DONE" and view.id not in self.done:
                self.done.add(view.id)
                verdicts = self.verdicts[view.id][self.source()]
                assert self.source()[0] == GOOD
                assert verdicts[-1][0] == "PASS"
                assert any(verdict == "PASS" and agent not in self.workers[view.id] for verdict, agent in verdicts)
        held = [d.write_paths for view in views for d in view.dispatches if d.state in ("RESERVED", "CLAIMED")]
        for ours, theirs in itertools.permutations(held, 2):
            assert not any(f"{one}/".startswith(f"{other}/") for one in ours for other in theirs)


@pytest.mark.no_remedy("a walk has several obstacles at once, and follows the commands itself")
@pytest.mark.parametrize("seed", range(6))
def test_the_promises_hold_and_pasting_the_next_commands_always_finishes(team, cli, seed):
    walk = Walk(team, seed)
    for _ in range(STEPS):
        walk.step()
    for id in TASKS:
        team.tasks.recover(id, "The walk is over")
    for id in TASKS:
        for attempt in range(25):
            view = team.tasks.inspect(id)
            if view.state == "DONE":
                break
            if (last := view.dispatches[-1]).state != "RESERVED":
                pasted = next(line for line in view.next if "FILE" not in line)
                ran = cli(*shlex.split(pasted)[1:])
                assert ran.exit_code == 0 or team.tasks.inspect(id) != view or "an operator runs" in ran.err, ran
                if "review-rounds-exhausted" in ran.err:
                    team.tasks.extend_review(id, to=view.budget.review_limit + 1, reason="Finish it")
            elif last.kind == "review":
                team.review(id, dispatch=last.id)
            else:
                team.run(last.id, {"src/app.py": GOOD, "docs/design.md": f"attempt {attempt}"})
        assert view.state == "DONE"
    assert cli("journal", "verify").exit_code == 0
