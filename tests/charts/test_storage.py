import json
import tomllib
from random import Random

import pytest
from attrs import evolve, frozen

from statemachines import History, Journal, Lifecycle, Parallel, State, Statechart, Unavailable, on
from statemachines.kernel.table import objections
from statemachines.operations.catalogue import lifecycle
from tests.charts.outside import Outside
from tests.charts.samples import FILES


@frozen
class Player:
    boots: int = 0


@frozen
class Power:
    pass


@frozen
class Sneak:
    pass


def boot(player, _):
    return evolve(player, boots=player.boots + 1)


def player(**more):
    regions = [State("sound", ["loud", "muted"]), State("screen", ["lit", "dark"])]
    inside = ["idle", Parallel("playing", regions), History("resume", deep=True)]
    rows = [on(Power, "off", "resume"), on(Power, "on", "off"), on(Sneak, "idle", ["muted", "dark"])]
    return Statechart("player", Player, states=[State("on", inside, entry=boot), "off"], transitions=rows, **more)


def test_regions_memory_and_the_first_entry_are_stored(store):
    with Journal.open(store) as journal:
        assert journal.create(player(), "a", Player(), key="new") == ("idle", Player(1))
        assert journal.create(player(), "a", Player(), key="new") == ("idle", Player(1))
        journal.create(player(), "b", Player())
        for event in Sneak(), Power():
            journal.send(player(), "a", event)
    with Journal.open(store) as journal:
        assert [journal.ids(player(), state) for state in ("off", "on", "muted")] == [["a"], ["b"], []]
        back = journal.send(player(), "a", Power())
        assert (back.active, back.data) == (("muted", "dark"), Player(2))
        assert journal.list(player(), "playing") == {"a": back}
        assert journal.history(player(), "a")[2].state == "off (resume: muted, dark)"
        assert not journal.verify([player()]).problems


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_sample_survives_restarts_and_agrees_with_the_outside_engine(store, file):
    written = (tomllib.loads if file.suffix == ".toml" else json.loads)(file.read_text())
    chart, random, sent, visited = lifecycle(str(file)), Random(1), {"amount": 5, "city": "Bern"}, set()
    before = {}

    def holds(row):
        """No sample changes the data that it asserts on within the same step."""
        return not objections(chart.transitions[row].guards, before, sent)

    for id in map(str, range(4)):
        with Journal.open(store) as journal:
            now = journal.create(chart, id, {})
        theirs = Outside(written, holds)
        for _ in range(4):
            chart = lifecycle(str(file))
            with Journal.open(store) as journal:
                assert journal.get(chart, id) == now
                for _ in range(4):
                    if events := chart.accepts(now.state):
                        before, kind = now.data, random.choice(events)
                        now = journal.send(chart, id, kind(sent))
                        theirs.send(kind.__name__)
                        visited |= (active := set(chart.active_names(str(now.state))))
                        assert active == theirs.active
    assert len(visited) > len(chart.states) / 2
    with Journal.open(store) as journal:
        assert not journal.verify([chart]).problems


def flat():
    return Lifecycle("player", Player, initial="playing", transitions=[on(Power, "playing", "idle")])


def test_a_flat_machines_instances_fit_a_chart_around_them_and_need_a_version_to_gain_children(store):
    with Journal.open(store) as journal:
        for id in "ab":
            journal.create(flat(), id, Player())
        journal.send(flat(), "a", Power())
        assert journal.get(player(), "a").is_in("on")
        with pytest.raises(Unavailable, match=r"definition-mismatch.*says nothing of the children of sound"):
            journal.get(player(), "b")
        upgraded = player(version=2, upgrades={1: lambda state, data: (state, data)})
        assert journal.get(upgraded, "b").active == ("loud", "lit")
        assert journal.ids(upgraded, "lit") == ["b"]
