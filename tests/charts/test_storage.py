from attrs import evolve, frozen

from statemachines import History, Journal, Parallel, State, Statechart, on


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
