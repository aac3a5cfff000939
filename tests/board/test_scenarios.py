"""In every state that the explorer's scenarios reach, the board says what `task inspect` or `cycle status` says.

A scenario's world stands in for the journal and for the disk. Each distinct answer is also read back from its HTML.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from attrs import evolve

from statemachines.board.pages import Pages
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.exploration import scenarios as cycle_scenarios
from statemachines.evidence.standing import Standing
from statemachines.operations.cycles import Cycles
from statemachines.operations.tasks import reading
from statemachines.operations.watching import cards
from statemachines.operations.watching.glance import Disk, Glance
from statemachines.operations.watching.index import Row
from statemachines.tasks.exploration import scenarios as task_scenarios
from statemachines.tasks.exploration.surroundings import CHECKOUT_ID, facts_in
from statemachines.tasks.task.table import TASK
from statemachines.workspace.root import Workspace
from tests.board.running import Reply, commands_of


class Stage:
    """The world that is being looked at, as a verb's context and as the board's glance."""

    def __init__(self, root):
        self.workspace, self.world, self.rendered = Workspace(root), None, set()
        self.workspace.checkout_ids = lambda *_: (CHECKOUT_ID, CHECKOUT_ID)
        self.journal, self.pages, self.places = self, Pages(root, "token"), {}

    def find(self, machine, id):
        return self.world.find(machine, id)

    def get(self, machine, id):
        return self.world.get(machine, id)

    def reading(self):
        return nullcontext(self)

    def history(self, *_):
        return [SimpleNamespace(at="2026-01-01T00:00:00Z")]

    def atomically(self, command):
        raise AssertionError("nothing is recorded")

    def agrees(self, machine, id, view):
        glance, row = Glance(self, Disk(self.workspace), lambda cycle: None), Row(0, machine.name, id, "", None)
        glance.places = self.places
        card = cards.card(glance, row, machine)
        assert card.label == cards.label(glance, row, machine)
        assert (card.label.standing, card.commands) == (view.standing, view.commands)
        if (answer := (view.standing, card.waiting, *commands_of(view))) not in self.rendered:
            self.rendered.add(answer)
            parts = self.pages.templates.get_template("parts.html").module
            shown = Reply(200, {}, str(parts.waiting(card)))
            assert shown.commands == commands_of(view)
            assert ("Needs you" in shown.text) == (view.standing is Standing.WAITING)
            assert f'class="card {view.standing}"' in parts.card(card, "")
        return True

    def walk(self, scenarios, machine, view_of):
        def the_board_agrees(world):
            self.world = world
            return all(self.agrees(machine, id, view_of(id)) for id in world.all(machine))

        for scenario in scenarios:
            found = evolve(
                scenario, invariants=[the_board_agrees], step_invariants=(), goals=(), durable=False
            ).explore()
            assert found.proved, found
        return {standing for standing, *_ in self.rendered}


@pytest.fixture
def stage(tmp_path):
    made = Stage(tmp_path)
    yield made
    made.pages.close()


def test_every_state_of_the_task_scenarios(stage, monkeypatch):
    for name, stand_in in {
        "operations.tasks.reading.facts_of": lambda opened: facts_in(stage.world),
        "operations.tasks.describing.facts_of": lambda opened: facts_in(stage.world),
        "operations.watching.cards.facts_of": lambda opened: facts_in(stage.world),
        "operations.tasks.describing.files_to_repair": lambda opened: ("src/a",),
        "operations.tasks.following.follow": lambda *_: False,
        "operations.tasks.opened.OpenedTask.sha256": lambda *_: "0" * 64,
        "operations.watching.glance.poll": lambda *_, **__: None,
        "workspace.jobs.poll": lambda *_: None,
    }.items():
        monkeypatch.setattr(f"statemachines.{name}", stand_in)
    assert stage.walk(task_scenarios.scenarios(), TASK, lambda id: reading.view_of(stage, id)) == set(Standing)


def test_every_state_of_the_cycle_scenarios(stage):
    assert stage.walk(cycle_scenarios.scenarios(), CYCLE, Cycles(stage).status) == set(Standing) - {Standing.HELD}
