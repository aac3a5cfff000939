from enum import Enum
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transitions import Machine, MachineError

from statemachines import ANY, SAME, DefinitionError, Instance, Lifecycle, Reason, Refused, on
from statemachines.kernel.ledger import MemoryLedger
from tests.kernel.samples import ARTICLE, Article, Edit, Phase, Publish


class Go:
    pass


class Stop:
    pass


def refuse(*codes):
    return lambda data, event: (Reason(code, "no") for code in codes)


def machine(*transitions, **options):
    return Lifecycle(**{"name": "m", "data_type": object, "initial": "a", "transitions": transitions, **options})


def refusal(lifecycle, current, event):
    with pytest.raises(Refused) as raised:
        lifecycle.step(current, event)
    return raised.value


def test_a_step_gives_a_new_value_and_leaves_the_old_one():
    draft = ARTICLE.start(Article(299))
    assert refusal(ARTICLE, draft, Publish("desk")).reasons == (Reason("too-short", "299 of 300 words", "write more"),)
    longer = ARTICLE.step(draft, Edit(300))
    assert ARTICLE.step(longer, Publish("desk")) == (Phase.PUBLISHED, Article(300))
    assert draft == (Phase.DRAFT, Article(299))


@pytest.mark.parametrize(
    ("rows", "options", "problem"),
    [
        ([on(Go, "a", "b")], {"states": ["a"]}, "'b' is not one of its states"),
        ([on(Edit, Phase.DRAFT, Enum("Other", "X").X)], {"initial": Phase.DRAFT}, "is not one of its states"),
        ([on(Go, "a", "b"), on(Go, "b", "a")], {"final": ["b"]}, r"transitions\[1\] leaves b, which is final"),
        ([on(Go(), "a", "b")], {}, "needs an event class"),
        ([on(Go, [], "b")], {}, "needs a state"),
        ([on(Go, "a", ANY)], {}, "needs a state"),
        ([on(Go, SAME, "a")], {}, "needs a state"),
        ([on(Go, "a", "b", guards=["ready"])], {}, "has 'ready' where a function"),
        ([on(Go, "a", "b", apply=3)], {}, "has 3 where a function"),
        ([(Go, "a", "b")], {}, "is not a transition"),
        ([on(Go, "a", "b"), on(type("Go", (), {}), "b", "a")], {}, "two events are named Go"),
        ([], {"states": ["a", "a"]}, "two states are named a"),
        ([], {"states": ["a", 1]}, "1 cannot be a state"),
        ([], {"name": ""}, "needs a name"),
        ([], {"upgrades": {1: tuple}}, "not for a version before 1"),
    ],
)
def test_a_wrong_table_fails_when_it_is_defined(rows, options, problem):
    with pytest.raises(DefinitionError, match=problem):
        machine(*rows, **options)


def test_every_fault_of_a_table_is_named_at_once():
    with pytest.raises(DefinitionError) as raised:
        machine(on(Go, "a", "x"), on(Go, "z", "a"), states=["a", "z"], final=["z"])
    assert len(raised.value.reasons) == 2


def test_data_of_another_type_cannot_start_a_machine():
    with pytest.raises(TypeError, match="article holds Article, not Edit"):
        ARTICLE.start(Edit(1))


def test_a_refusal_has_every_reason_of_every_candidate_once():
    m = machine(on(Go, "a", "b", guards=[refuse("x", "y"), refuse("z")]), on(Go, "a", "c", guards=[refuse("x", "w")]))
    assert [reason.code for reason in refusal(m, m.start(0), Go()).reasons] == ["x", "y", "z", "w"]
    assert m.why_not(m.start(0), Go()) == refusal(m, m.start(0), Go()).reasons


def test_the_first_candidate_whose_guards_pass_is_taken():
    m = machine(on(Go, "a", "b", guards=[refuse("x")]), on(Go, ANY, "c", guards=[refuse()]), on(Go, "a", "d"))
    assert m.step(m.start(0), Go()).state == "c"
    assert m.why_not(m.start(0), Go()) == ()


@pytest.mark.parametrize("answer", [True, False, "no", [None]])
def test_a_guard_that_answers_anything_but_reasons_never_passes(answer):
    m = machine(on(Go, "a", "b", guards=[lambda data, event: answer]))
    with pytest.raises(TypeError, match="a guard returns None"):
        m.step(m.start(0), Go())


def test_a_wildcard_covers_every_state_but_the_final_ones():
    m = machine(on(Go, "a", "b"), on(Stop, ANY, "z"), on(Go, ANY, SAME), final=["z"])
    assert [m.step(Instance(state, 0), Stop()).state for state in "ab"] == ["z", "z"]
    for event in (Go(), Stop()):
        (reason,) = refusal(m, Instance("z", 0), event).reasons
        assert (reason.code, reason.fix) == ("wrong-state", "nothing leaves this state")


def test_a_foreign_event_is_told_what_the_state_takes():
    (reason,) = refusal(ARTICLE, ARTICLE.start(Article(1)), Go()).reasons
    assert (reason.code, reason.fix) == ("wrong-state", "it takes Edit, Publish")


def test_names_may_clash_with_the_attributes_of_the_library():
    event = type("state", (), {})
    m = machine(on(event, "a", "trigger"), on(event, "trigger", "to_a"))
    assert m.step(m.step(m.start(0), event()), event()).state == "to_a"


def test_waiting_helps_only_if_it_clears_every_reason():
    busy, broken = Reason("busy", "", retryable=True), Reason("broken", "")
    assert Refused(busy).retryable
    assert not Refused(busy, broken).retryable


def test_a_memory_ledger_refuses_as_a_journal_does_and_spares_its_source():
    source = {("article", "a"): ARTICLE.start(Article(1))}
    ledger = MemoryLedger(source)
    assert ledger.send(ARTICLE, "a", Edit(5)).data == Article(5)
    assert source["article", "a"].data == Article(1)
    with pytest.raises(Refused, match="already-exists"):
        ledger.create(ARTICLE, "a", Article(1))
    with pytest.raises(Refused, match="not-found"):
        ledger.send(ARTICLE, "b", Edit(5))


STATES = list("abcd")
EVENTS = [type(name, (), {}) for name in "XYZ"]
FLAGS = st.sets(st.integers(0, 2))
ROWS = st.tuples(
    st.sampled_from(EVENTS),
    st.just(ANY) | st.lists(st.sampled_from(STATES), min_size=1, unique=True),
    st.sampled_from([*STATES, SAME, None]),
    FLAGS,
)


@given(st.lists(ROWS, min_size=4, max_size=12), st.lists(st.tuples(st.sampled_from(EVENTS), FLAGS), min_size=5))
def test_step_equals_the_trigger_of_transitions(rows, script):
    """Each row needs some flags of the event, and notes its position when it is taken."""
    ours = machine(
        *(
            on(
                event,
                source,
                dest,
                guards=[lambda _, e, flag=flag: None if flag in e.flags else Reason("no", "") for flag in flags],
                apply=lambda taken, _, position=position: [*taken, position],
            )
            for position, (event, source, dest, flags) in enumerate(rows)
        ),
        states=STATES,
    )
    model = SimpleNamespace(taken=[])
    theirs = Machine(model, states=STATES, initial="a", auto_transitions=False)
    for position, (event, source, dest, flags) in enumerate(rows):
        conditions = [lambda given, flag=flag: flag in given for flag in flags]
        theirs.add_transition(
            event.__name__, source, dest, conditions, after=lambda _, p=position: model.taken.append(p)
        )

    current = ours.start([])
    for kind, flags in script:
        event = kind()
        event.flags = flags
        try:
            expected = () if model.trigger(kind.__name__, flags) else ("no",)
        except (MachineError, AttributeError):
            expected = ("wrong-state",)
        assert tuple(reason.code for reason in ours.why_not(current, event)) == expected
        current = current if expected else ours.step(current, event)
        assert current == (model.state, model.taken)
