from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from functools import partial

import pydantic
import pytest
from attrs import evolve, frozen

from statemachines import NOW, InvalidInput, Journal, Lifecycle, Reason, Refused, explore, on
from statemachines.kernel.explorer import Scenario
from statemachines.kernel.world import Sent, World
from tests.kernel.samples import ARTICLE, Article, Edit, Phase, Publish, long_enough

EVENTS = [Edit(0), Edit(300), Publish("desk")]


@frozen
class Add:
    key: str


@frozen
class End:
    pass


def below_three(counts, event):
    return Reason("full", "") if counts[event.key] >= 3 else None


def add(counts, event):
    return {**counts, event.key: counts[event.key] + 1}


def counter(*, guards=(below_three,), apply=add, end_guards=()):
    rows = [on(Add, "open", None, guards=guards, apply=apply), on(End, "open", "ended", guards=end_guards)]
    return Lifecycle("counter", dict, initial="open", final=["ended"], transitions=rows)


def count(machine, **options):
    return explore(machine, {"a": 0, "b": 0}, [Add("a"), Add("b"), End()], **options)


def moves(result):
    (violation,) = result.violations
    return [step.move for step in violation.trace]


def published_is_long(now):
    """Nothing short is published."""
    return now.state is Phase.DRAFT or now.data.words >= 300


def test_a_kept_promise_is_proved():
    result = explore(ARTICLE, Article(0), EVENTS, invariants=[published_is_long])
    assert (result.proved, result.states, result.reached) == (True, 3, {"article": ("DRAFT", "PUBLISHED")})


def test_without_its_guard_it_breaks_and_the_machine_is_left_as_it_was():
    result = explore(ARTICLE, Article(0), EVENTS, invariants=[published_is_long], without=[long_enough])
    assert not result.proved
    assert result.violations[0].trace[0].sent == (Sent("article", "", "Publish", "PUBLISHED"),)
    assert "published_is_long: This does not hold: Nothing short is published.\n   1. Publish(by='desk')" in str(result)
    assert ARTICLE.why_not(ARTICLE.start(Article(0)), Publish("desk"))


def test_equal_states_are_counted_once_although_they_cannot_be_hashed():
    result = count(counter())
    assert (result.states, result.moves, result.depth, result.complete) == (32, 40, 7, True)


def test_the_trace_is_a_shortest_one():
    result = count(counter(), invariants=[lambda now: now.data["a"] < 3 and now.data["b"] < 2])
    assert moves(result) == ["Add(key='b')"] * 2


def test_a_foreign_event_proves_nothing():
    with pytest.raises(TypeError, match="is not an event of article"):
        explore(ARTICLE, Article(0), [Edit])


def test_the_start_is_checked_too():
    assert moves(count(counter(), invariants=[lambda now: False])) == []


def test_a_step_invariant_sees_a_move_to_a_state_that_is_already_known():
    result = explore(ARTICLE, Article(0), EVENTS, step_invariants=[lambda old, new: new.data.words >= old.data.words])
    assert moves(result) == ["Edit(words=300)", "Edit(words=0)"]


def test_a_trap_is_found_although_moves_remain_in_it():
    result = count(counter(end_guards=[lambda counts, _: Reason("late", "") if counts["b"] else None]))
    assert (result.violations[0].rule, moves(result)) == ("can_finish", ["Add(key='b')"])


@pytest.mark.parametrize("limit", [{"max_states": 50}, {"max_depth": 4}])
def test_a_limit_is_reported_and_makes_no_trap_of_the_states_at_its_edge(limit):
    result = count(counter(guards=[]), **limit)
    assert (result.complete, result.proved, result.violations) == (False, False, ())
    assert "a limit cut the search short" in str(result)


def test_a_crash_comes_with_its_trace():
    result = count(counter(apply=lambda counts, event: add(counts, event) | {"c": 1 / (1 - counts["b"])}))
    assert (result.violations[0].rule, moves(result)) == ("crash", ["Add(key='b')", "Add(key='a')"])
    assert "ZeroDivisionError" in result.violations[0].message


def test_a_reducer_that_changes_its_data_in_place_proves_nothing():
    with pytest.raises(TypeError, match="changed in place"):
        count(counter(apply=lambda counts, event: counts.update(add(counts, event)) or counts))


def test_ordinary_objects_are_compared_by_their_attributes():
    class Lamp:
        def __init__(self, lit):
            self.lit = lit

    def lamp(switch):
        return Lifecycle("lamp", Lamp, initial="s", transitions=[on(End, "s", None, apply=switch)])

    assert explore(lamp(lambda old, _: Lamp(not old.lit)), Lamp(False), [End()], durable=False).states == 2
    with pytest.raises(TypeError, match="changed in place"):
        explore(lamp(lambda old, _: setattr(old, "lit", True) or old), Lamp(False), [End()], durable=False)


@dataclass
class Put:
    value: object


def test_states_that_a_rule_could_tell_apart_are_kept_apart():
    box = Lifecycle("box", object, initial="s", transitions=[on(Put, "s", None, apply=lambda _, event: event.value)])
    apart = [1, True, 1.0, [1], [True], (1,), {"a": 1, "b": 2}, {"b": 2, "a": 1}, {1, 9}, Put([1])]
    assert explore(box, None, map(Put, [*apart, [1], {9, 1}, Put([1])]), durable=False).states == 1 + len(apart)


def test_a_refused_command_leaves_nothing_behind_in_a_world_of_several_machines():
    start = World(0)
    start.create(ARTICLE, "a", Article(0))
    start.create(ARTICLE, "b", Article(0))

    def publish_both(world):
        world.outside += 1
        for id in "ab":
            world.send(ARTICLE, id, Publish("desk"))

    def possible(world):
        yield from ((f"edit {id}", partial(World.send, machine=ARTICLE, id=id, event=Edit(300))) for id in "ab")
        yield "publish", publish_both
        yield "try to publish", lambda world: world.attempt(publish_both)

    def together(world):
        return {(state is Phase.PUBLISHED) for state, _ in world.all(ARTICLE).values()} == {bool(world.outside)}

    scenario = Scenario(name="pair", start=start, moves=possible, invariants=[together])
    assert (scenario.explore().proved, scenario.explore().states) == (True, 5)
    assert moves(evolve(scenario, invariants=[lambda w: not w.outside]).explore()) == ["edit a", "edit b", "publish"]


def test_the_command_prints_and_draws_a_violation(cli, monkeypatch, tmp_path):
    start = World(None)
    start.create(ARTICLE, "a", Article(300))
    publish = [("go", partial(World.send, machine=ARTICLE, id="a", event=Publish("desk")))]

    def stays_a_draft(world):
        return world.get(ARTICLE, "a").state is Phase.DRAFT

    broken = Scenario(name="broken", start=start, moves=lambda _: publish, invariants=[stays_a_draft])
    monkeypatch.setattr("statemachines.tasks.exploration.scenarios.scenarios", lambda bound: [broken])
    ran = cli("explore", "tasks", "--json", "--out", tmp_path / "trace.mmd")
    assert (ran.exit_code, ran.codes) == (1, ["promise-broken"])
    assert [step["move"] for step in ran.json["violations"][0]["trace"]] == ["go"]
    assert "p0->>p1: Publish" in (tmp_path / "trace.mmd").read_text()
    assert "1. go" in cli("explore", "tasks").out


def test_the_command_says_when_a_limit_cut_it_short(cli):
    assert cli("explore", "tasks", "--max-states", 20, "--json").json["complete"] is False
    assert cli("explore", "tasks", "--max-states", 20).out.endswith("cut the search short\n")


LOW = Reason("low", "too few words")


def yields_when_short(now):
    if now.data.words < 300:
        yield LOW


@pytest.mark.parametrize(
    "promise",
    [yields_when_short, lambda now: now.data.words >= 300 or LOW, lambda now: now.data.words >= 300 or [LOW]],
)
def test_a_promise_that_gives_a_reason_is_broken(promise):
    assert explore(ARTICLE, Article(300), EVENTS[1:], invariants=[promise], goals=[promise]).proved
    for promises in (
        {"invariants": [promise]},
        {"step_invariants": [lambda _, new: promise(new)]},
        {"goals": [promise]},
    ):
        assert not explore(ARTICLE, Article(300), [Edit(0)], **{"goals": [], **promises}).proved
    assert "(low: too few words)" in str(explore(ARTICLE, Article(0), EVENTS, invariants=[promise]))


@pytest.mark.parametrize("answer", ["too few words", [False], iter([False]), ValueError(), published_is_long])
def test_an_answer_that_is_merely_truthy_proves_nothing(answer):
    with pytest.raises(TypeError, match="returns a bool or a Reason"):
        explore(ARTICLE, Article(0), EVENTS, invariants=[lambda _: answer])


def test_a_proof_names_the_rows_that_it_never_took():
    rows = [on(Add, "open", None, guards=[below_three], apply=add), on(Add, "open", "full"), on(End, "open", "ended")]
    machine = Lifecycle("counter", dict, initial="open", transitions=rows)
    result = explore(machine, {"a": 3}, [Add("a")])
    left = "Add: open -> = (transitions[0])", "End: open -> ended (transitions[2])"
    assert (result.proved, result.untaken) == (True, {"counter": left})
    assert str(result).endswith(f"never taken were:\n  counter {left[0]}\n  counter {left[1]}")
    assert explore(machine, {"a": 0}, [Add("a"), End()]).untaken == {}


def test_the_command_names_the_rows_that_no_scenario_took(cli, monkeypatch):
    start = World(None)
    start.create(ARTICLE, "a", Article(0))
    edit = [("edit", partial(World.send, machine=ARTICLE, id="a", event=Edit(1)))]
    scenarios = [Scenario(name="one", start=start, moves=moves) for moves in (lambda _: [], lambda _: edit)]
    monkeypatch.setattr("statemachines.tasks.exploration.scenarios.scenarios", lambda bound: scenarios)
    (row,) = cli("explore", "tasks", "--json").json["untaken"]["article"]
    assert row.startswith("Publish: DRAFT -> PUBLISHED")
    assert row in cli("explore", "tasks").out


@pytest.mark.parametrize(
    ("start", "event", "trace"),
    [({"a": (0,)}, End(), []), ({"a": 0}, Add(1), ["Add(key=1)"]), ({"a": 0}, Add("a"), ["Add(key='a')"])],
)
def test_a_step_that_a_journal_would_refuse_is_a_violation(start, event, trace):
    machine = counter(guards=[], apply=lambda _, event: {"a": 0 if event.key == 1 else {1}})
    result = explore(machine, start, [event], goals=[])
    assert (result.violations[0].rule, moves(result)) == ("unstorable", trace)
    assert explore(machine, start, [event], goals=[], durable=False).proved


@pytest.mark.parametrize(("id", "key"), [("", None), ("a", ""), ("a\0", "k")])
def test_so_is_an_id_or_a_key_that_it_would_refuse(id, key):
    def create(world):
        world.attempt(lambda world: world.create(ARTICLE, id, Article(0), key=key))

    result = Scenario(name="ids", start=World(None), moves=lambda _: [("create", create)]).explore()
    assert "must be text of 1 to 2,000 bytes" in result.violations[0].message


@frozen
class Sign:
    at: datetime = NOW


def test_one_function_serves_a_world_and_a_transaction():
    signed = Lifecycle("signed", int, initial="s", transitions=[on(Sign, "s", None, apply=lambda n, _: n + 1)])

    def command(ledger):
        for id in "ba":
            ledger.create(ARTICLE, id, Article(300), key=id)
        ledger.create(signed, "s", 0)
        ledger.send(ARTICLE, "b", Publish("desk"), key="p")
        with suppress(Refused), ledger.savepoint():
            ledger.send(signed, "s", Sign(), key="undone")
            ledger.send(ARTICLE, "b", Publish("other"), key="p")
        answers = [ledger.send(signed, "s", Sign(), key="undone") for _ in range(2)]
        answers.append(ledger.create(ARTICLE, "b", Article(300), key="b"))
        listed = ledger.ids(ARTICLE), ledger.ids(ARTICLE, state=Phase.DRAFT), ledger.list(ARTICLE, Phase.PUBLISHED)
        return answers, [answer.repeated for answer in answers], listed

    with Journal.open(":memory:") as journal:
        assert command(World(None)) == journal.atomically(command)


def test_used_keys_are_part_of_a_state():
    start = World(None)
    start.create(machine := counter(guards=[]), "c", {"a": 0})
    keyed = [(key, partial(World.send, machine=machine, id="c", event=Add("a"), key=key)) for key in "xy"]
    at_most_two = [lambda world: world.get(machine, "c").data["a"] <= 2]
    result = Scenario(name="retries", start=start, moves=lambda _: keyed, invariants=at_most_two).explore()
    assert (result.proved, result.states) == (True, 5)


class Account(pydantic.BaseModel, extra="allow"):
    n: int = 0


def becoming(kind, after, **options):
    return Lifecycle("m", kind, initial="a", transitions=[on(End, "a", "a", apply=lambda *_: after)], **options)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (night := datetime(2030, 1, 7, 2, tzinfo=UTC), night.astimezone(timezone(timedelta(hours=-5)))),
        (Decimal("5.00"), Decimal("5.000")),
        (0.0, -0.0),
        (Account(), Account(admin=True)),
    ],
)
def test_values_that_only_look_alike_are_different_states(before, after):
    unchanged = [lambda now: repr(now.data) == repr(before)]
    assert moves(explore(becoming(type(before), after), before, [End()], invariants=unchanged)) == ["End()"]


def test_rules_see_data_as_a_journal_would_read_it_back():
    held = StrEnum("Status", "HELD").HELD
    machine, is_member = becoming(str, held), [lambda now: now.data == "new" or now.data is held]
    assert moves(explore(machine, "new", [End()], invariants=is_member)) == ["End()"]
    assert moves(explore(machine, held, [], invariants=is_member)) == []
    assert explore(machine, "new", [End()], invariants=is_member, durable=False).proved


@pytest.mark.parametrize(("answer", "kept"), [(Reason("no", ""), False), (False, False), (True, True), (None, True)])
def test_what_a_promise_returns_counts_although_it_can_yield(answer, kept):
    def promise(_):
        yield from ()
        return answer

    assert count(counter(), invariants=[promise]).proved is kept


def test_and_so_does_what_such_a_guard_returns():
    def guard(*_):
        yield from ()
        return Reason("no", "")

    machine = counter(end_guards=[guard])
    assert machine.why_not(machine.start({}), End()) == (Reason("no", ""),)


def test_a_rule_that_raises_a_failure_has_not_refused():
    def broken(*_):
        raise InvalidInput.of("a bug")

    assert count(counter(guards=[broken])).violations[0].rule == "crash"


def sending(first, then, **promises):
    (start := World(None)).create(first, "i", 0)
    move = "end", lambda world: world.send(then, "i", End())
    return Scenario(name="one move", start=start, moves=lambda _: [move], **promises).explore()


def test_a_world_holds_one_version_of_a_machine():
    assert "one version of m" in str(sending(becoming(int, 1, version=2), becoming(int, 1)).violations[0])


def test_promises_may_come_from_a_generator():
    machine = becoming(int, 1)
    assert moves(sending(machine, machine, invariants=iter([lambda world: world.get(machine, "i").data < 1]))) == [
        "end"
    ]
