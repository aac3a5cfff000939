from enum import Enum
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from transitions import Machine, MachineError, Transition
from transitions.extensions import HierarchicalMachine
from transitions.extensions.states import Timeout, Volatile, add_state_features

from statemachines import DefinitionError, Journal, Refused, adopt, explore
from statemachines.kernel.table import listed

LIVE = {}


class Kettle:
    def __init__(self):
        self.litres, self.log = 0, []

    def has_water(self, **_):
        return self.litres > 0

    @property
    def is_scaled(self):
        return len(self.log) > 3

    def fill(self, litres=1):
        self.litres += litres

    def on_enter_hot(self, **_):
        self.log.append(self.state)

    def whistle(self, **_):
        raise AssertionError("it was left out")


def kettle(**more):
    model = Kettle()
    rows = [
        {"trigger": "pour", "source": "*", "dest": "cold", "before": "fill"},
        {
            "trigger": "boil",
            "source": "cold",
            "dest": "hot",
            "conditions": model.has_water,
            "unless": "is_scaled",
            "after": "whistle",
        },
    ]
    return Machine(model, states=["cold", "hot"], transitions=rows, initial="cold", name="kettle", **more)


def test_conditions_and_pure_callbacks_work_on_the_instance_and_never_on_the_model(store):
    machine = kettle()
    ours = adopt(machine, pure=["fill", "on_enter_hot"], leave_out=["whistle"])
    pour, boil = ours.event_by_name["pour"], ours.event_by_name["boil"]
    assert [*ours.event_by_name] == ["pour", "boil"]
    with Journal.open(store) as journal:
        journal.create(ours, "k", {})
        with pytest.raises(Refused, match="condition-failed: has_water is not True"):
            journal.send(ours, "k", boil())
        journal.send(ours, "k", pour(litres=2))
        assert journal.send(ours, "k", boil()) == ("hot", {"litres": 2, "log": ["hot"]})
        assert not journal.verify([ours]).problems
    assert len(ours.why_not(ours.start({"log": [1, 2, 3, 4]}), boil())) == 2
    assert (machine.model.state, machine.model.litres, machine.model.log) == ("cold", 0, [])
    assert explore(
        ours, {"litres": 1}, [pour(litres=0), boil()], invariants=[lambda now: len(now.data.get("log", ())) <= 4]
    ).proved


def test_a_machine_that_is_its_own_model_with_enums_and_event_data():
    Light = Enum("Light", "RED GREEN")

    class Signal(Machine):
        def __init__(self):
            self.limit = 3
            rows = [["go", Light.RED, Light.GREEN, "is_clear"]]
            super().__init__(states=Light, transitions=rows, initial=Light.RED, send_event=True)

        def is_clear(self, event):
            return self.is_RED() and self.state is Light.RED and event.kwargs["cars"] < self.limit

    ours = adopt(Signal(), "signal")
    go = ours.event_by_name["go"]
    assert [len(ours.why_not(ours.start(data), go(cars=3))) for data in ({}, {"limit": 4})] == [1, 0]


def test_all_that_cannot_be_adopted_is_named_at_once():
    async def ask_the_bank(): ...

    machine = kettle(prepare_event="fill")
    model = machine.model
    model.seen = set()
    machine.add_transition("tip", "hot", "cold", conditions=[lambda: model.litres > 0, ask_the_bank])
    with pytest.raises(DefinitionError) as raised:
        adopt(machine, pure=["fill"])
    assert raised.value.codes == ("not-adoptable",)
    assert [reason.message.removeprefix("kettle: ") for reason in raised.value.reasons] == [
        "fill is a callback (prepare_event of the machine)",
        "on_enter_hot is a callback (on_enter of hot)",
        "whistle is a callback (after of boil)",
        "a callback could change seen in place, and JSON cannot hold it",
        "<lambda> reads the live model, not the instance",
        "ask_the_bank is a coroutine",
    ]


def test_a_condition_may_not_reach_the_live_model_by_a_detour():
    app = SimpleNamespace(kettles={}, least=0)

    def mine():
        return app.kettles["mine"]

    def adopted(condition):
        row = {"trigger": "boil", "source": "cold", "dest": "hot", "conditions": condition}
        machine = Machine(Kettle(), ["cold", "hot"], "cold", [row])
        app.kettles["mine"] = machine.model
        return adopt(machine, "kettle", leave_out=["on_enter_hot"])

    assert adopted(lambda: app.least == 0).name == "kettle"
    with pytest.raises(DefinitionError, match="reads the live model"):
        adopted(lambda: mine().litres > 0)


def gauged(read):
    """Its condition is a method, which asks another, which may ask a gauge that knows the live model."""

    class Gauged(Kettle):
        def is_ready(self):
            return self.level() > 0

        level = read

    model = Gauged()
    model.gauge = SimpleNamespace(least=1, kettle=model)
    row = {"trigger": "boil", "source": "cold", "dest": "hot", "conditions": "is_ready"}
    return Machine(model, ["cold", "hot"], "cold", [row])


@pytest.mark.parametrize(
    "read",
    [
        lambda self: self.gauge.kettle.litres,
        lambda self: getattr(self.gauge, "kettle").litres,  # noqa: B009
        lambda self: sum(LIVE[name].litres for name in ["mine"]),
    ],
)
def test_nor_by_way_of_its_own_methods_and_parts(read, monkeypatch):
    monkeypatch.setitem(LIVE, "mine", (machine := gauged(read)).model)
    with pytest.raises(DefinitionError, match="is_ready reads the live model"):
        adopt(machine, "kettle", leave_out=["on_enter_hot"])
    honest = adopt(gauged(lambda self: self.litres - self.gauge.least), "kettle", leave_out=["on_enter_hot"])
    assert honest.step(honest.start({"litres": 2}), honest.event_by_name["boil"]()).state == "hot"


def test_state_features_are_named():
    kind = add_state_features(Timeout, Volatile)(type("Featured", (Machine,), {}))
    with pytest.raises(DefinitionError, match=r"(?s)on_timeout of a.*Volatile"):
        adopt(kind(states=[{"name": "a", "timeout": 1, "on_timeout": "ring"}], initial="a"), "m")


def test_a_command_adopts_by_itself_or_says_why_not(cli, repo):
    Path("theirs.py").write_text(
        "from transitions import Machine\n"
        "push = ['push', 'shut', 'open', lambda force=0: force > 1]\n"
        "door = Machine(states=['shut', 'open'], initial='shut', transitions=[push])\n"
        "bell = Machine(states=[{'name': 'a', 'on_enter': 'ring'}], initial='a')"
    )
    assert cli("machine", "new", "theirs:door", "--id", "d", "--json").json["machine"] == "door"
    assert cli("machine", "send", "theirs:door", "--id", "d", "push", "--json").codes == ["condition-failed"]
    assert cli("machine", "send", "theirs:door", "--id", "d", "push", "--data", '{"force": 2}').exit_code == 0
    assert cli("explore", "theirs:door", "--event", 'push={"force": 2}', "--never", "open").exit_code == 1
    assert cli("machine", "check", "theirs:bell", "--json").codes == ["not-adoptable"]


def random_hierarchy(random):
    names = []

    def grow(prefix, title, depth):
        names.append(name := prefix + title)
        if depth == 2 or random.random() < 0.35:
            return title
        kind = random.choice(["children", "children", "parallel"])
        state = {"name": title, kind: [grow(f"{name}_", child, depth + 1) for child in "xy"]}
        if kind == "children" and random.random() < 0.8:
            state["initial"] = random.choice("xy")
        if kind == "children" and random.random() < 0.4:
            state["transitions"] = [[random.choice("abcdef"), *random.choices("xy", k=2)]]
        return state

    states = [grow("", title, 0) for title in "pqr"]
    rows = [
        [
            random.choice("abcdef"),
            random.choice([*names, "*"]),
            random.choice([*names, None]),
            random.choice([None, None, lambda ok: ok]),
        ]
        for _ in range(8)
    ]
    return HierarchicalMachine(states=states, transitions=rows, initial="p")


def leaves(state):
    return {leaf for each in listed(state) for leaf in (leaves(each) if isinstance(each, list) else [each])}


def test_what_is_adopted_of_random_hierarchies_moves_as_the_library_does():
    adopted = 0
    for random in map(Random, range(120)):
        theirs = random_hierarchy(random)
        try:
            ours = adopt(theirs, "m")
        except DefinitionError as refusal:
            if refusal.codes == ("not-adoptable",):
                continue
            raise
        adopted, now = adopted + 1, ours.start({})
        for kind in random.choices([*ours.event_by_name.values()], k=20):
            event = kind(ok=random.random() < 0.5)
            try:
                moved = theirs.trigger(kind.__name__, **event)
            except MachineError:
                moved = False
            assert moved == (not ours.why_not(now, event))
            now = ours.step(now, event) if moved else now
            assert {name.removesuffix("_itself") for name in now.active} == leaves(theirs.state)
    assert adopted > 20


class Till:
    def __init__(self):
        self.drawer = Kettle()

    def is_shut(self):
        return next(iter([self.state])) == "shut"

    def ring(self):
        self.count()

    def count(self):
        self.drawer.litres += 1

    def again(self):
        self.go()


class Strict(Machine):
    class transition_cls(Transition):
        def execute(self, event_data):
            return False


NESTED = ["shut", {"name": "open", "children": ["idle"], "initial": "idle"}]


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        (Strict, {}, "transition_cls.execute replaces a step"),
        (Machine, {"after": "ring"}, "ring could change drawer in place"),
        (Machine, {"after": "again"}, "again calls the machine's own go"),
        (Machine, {"after": "go"}, "go calls the machine's own go"),
        (HierarchicalMachine, {"source": "open", "unless": "is_shut"}, "is_shut asks for the model's state"),
    ],
)
def test_what_would_be_lost_or_would_crash_later_is_named(kind, row, cause):
    states = NESTED if kind is HierarchicalMachine else ["shut", "open"]
    rows = [{"trigger": "go", "source": "shut", "dest": "open", **row}]
    with pytest.raises(DefinitionError, match=cause):
        adopt(kind(Till(), states=states, initial="shut", transitions=rows), "till", pure=["ring", "again", "go"])


def test_a_condition_of_a_nested_machine_sees_the_leaf():
    theirs = HierarchicalMachine(
        Till(), states=NESTED, initial="shut", transitions=[["next", "shut", "open", "is_shut"]]
    )
    till = adopt(theirs, "till")
    assert till.step(till.start({}), till.event_by_name["next"]()).state == "open_idle"
