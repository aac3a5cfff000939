import pytest
from attrs import frozen

from statemachines import GaveUp, Lifecycle, Parallel, Reason, Retry, State, Statechart, after, during, explore, on
from statemachines.kernel.explorer import Scenario
from statemachines.kernel.world import World
from tests.runtime.shop import DAY, HOUR, SHIPMENT, Approve, Charge, Charged, Deliver, Lose, Order, charge_for


def order(*more, **options):
    rows = [
        *more,
        on(Approve, "approval", "charging"),
        after(DAY, "approval", "expired"),
        during("charging", charge_for, **options),
        on(Charged, "charging", "paid"),
        on(GaveUp, "charging", "failed"),
    ]
    return Lifecycle("order", Order, initial="approval", final=["paid", "expired", "failed"], transitions=rows)


def never_charged_twice(now, done):
    return len(done) <= 1


def explored(machine, **options):
    options = {"results": {Charge: [Charged()]}, "effect_invariants": [never_charged_twice], **options}
    return explore(machine, Order(), [Approve()], **options)


def moves(found):
    return [step.move for step in found.violations[0].trace]


def test_a_sound_order_is_proved_and_every_row_is_taken():
    found = explored(order())
    assert (found.proved, found.untaken) == (True, {})


@pytest.mark.parametrize("planted", [after(HOUR, "charging", "approval"), on(GaveUp, "charging", "charging")])
def test_a_planted_double_charge_is_found(planted):
    found = explored(order(planted))
    assert found.violations[0].rule == "never_charged_twice"
    assert sum("Charge(amount=5) runs" in move or "gives" in move for move in moves(found)) == 2


def test_a_handler_may_finish_after_its_state_was_left():
    machine = order(after(HOUR, "charging", "expired"))
    found = explored(machine, effect_invariants=[lambda now, done: not (now.state == "expired" and done)])
    assert found.violations
    late = explored(
        machine, effect_invariants=[lambda now, done: True], step_invariants=[lambda a, b: a.state != "expired"]
    )
    assert moves(late)[-1] == "Charge(amount=5) runs late, and its result is dropped"


def test_a_handler_that_ignores_its_key_repeats_itself():
    assert "runs again" in moves(explored(order(), unkeyed=[Charge]))[-1]


def test_a_result_that_the_machine_refuses_is_a_dead_end():
    found = explored(order(), results={Charge: lambda effect: [Charged(), Approve()]})
    assert (found.violations[0].rule, moves(found)[-1]) == ("can_finish", "Charge(amount=5) gives Approve()")


def test_an_unattended_machine_must_end_with_no_event_from_outside():
    waits = order(on(Lose, "approval", "parked"), on(Approve, "parked", "charging"))
    found = [
        explore(each, Order(), events, unattended=True, results={Charge: [Charged()]})
        for each, events in ((order(), [Approve()]), (waits, [Approve(), Lose()]))
    ]
    assert (found[0].proved, moves(found[1])) == (True, ["Lose()"])
    assert explore(waits, Order(), [Approve(), Lose()], results={Charge: [Charged()]}).proved


def test_a_timer_never_overtakes_a_shorter_one():
    found = explored(order(after(2 * DAY, "approval", "failed")))
    assert found.untaken == {"order": ("after 2d: approval -> failed (transitions[0])",)}


def test_a_loop_of_effects_is_finite_unless_they_are_counted():
    assert explored(order(on(GaveUp, "charging", "charging")), effect_invariants=[]).proved
    (start := World(None)).create(order(), "o", Order())
    with pytest.raises(TypeError, match="counted=True"):
        Scenario(name="s", start=start, moves=lambda _: [], invariants=[lambda world: not world.done]).explore()


@pytest.mark.parametrize("results", [None, {Lose: [None]}])
def test_nothing_is_proved_of_an_effect_whose_results_are_left_out(results):
    never_paid = [lambda now: now.state != "paid"]
    with pytest.raises(TypeError, match="handler of Charge"):
        explore(order(), Order(), [Approve()], invariants=never_paid, results=results)
    assert explore(order(), Order(), [], invariants=never_paid, results=results).proved  # no effect is asked for
    assert explore(order(), Order(), [Approve()], invariants=never_paid, results={object: [Charged()]}).violations


def timed_out(order, event):
    return None if event.error.startswith("TimeoutError") else Reason("other", "it did not time out", "")


@pytest.mark.parametrize(("unless", "raised"), [((TimeoutError,), []), ((), [TimeoutError("slow")])])
def test_a_row_for_one_error_is_played(unless, raised):
    machine = order(on(GaveUp, "charging", "charging", guards=[timed_out]), retry=Retry(unless=unless))
    assert explored(machine, results={Charge: [Charged(), *raised]}).violations[0].rule == "never_charged_twice"


def test_children_are_played():
    found = explore(SHIPMENT, ["tea", "cup"], [Deliver(), Lose()])
    assert (found.proved, found.untaken, {*found.reached["shipment"]}) == (True, {}, {"shipping", "shipped", "failed"})
    assert explore(SHIPMENT, ["tea"], []).violations[0].rule == "can_finish"


@frozen
class Declined: ...


def test_a_declined_charge_may_be_tried_again_but_one_that_was_given_up_may_not():
    again, results = on(Declined, "charging", "approval"), {Charge: [Charged(), Declined()]}
    assert not explored(order(again), results=results)
    assert explored(order(again), results=results, declined=[Declined]).proved
    assert explored(order(again), results=results, declined=[Declined], unkeyed=[Charge]).violations
    assert explored(order(again, on(GaveUp, "charging", "approval")), results=results, declined=[Declined]).violations


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"results": {Charge: [Charged]}}, r"write Charged\(\)"),
        ({"results": {Charge: [Deliver()]}}, "is not an event of order"),
        ({"results": {Charge: Charged()}}, "Charge needs a list"),
        ({"unkeyed": [Charged]}, "unkeyed: Charged"),
        ({"invariants": [lambda now: not now.is_in("payed")]}, "'payed', which is not a state of order"),
        ({"step_invariants": [lambda _, now: not now.is_in("payed")]}, "not a state"),
        ({"effect_invariants": [lambda now, _: not now.is_in("payed")]}, "not a state"),
    ],
)
def test_a_slip_that_would_prove_too_much_is_an_error(options, said):
    with pytest.raises(TypeError, match=said):
        explored(order(), **options)


def test_a_promise_about_a_chart_cannot_pass_by_comparing_its_state_with_one_region():
    states = ["off", Parallel("on", [State("a", ["idle", "busy"]), State("b", ["lit"])])]
    chart = Statechart("m", int, states=states, transitions=[on(Approve, "off", "busy")])
    for promise in lambda now: now.state != "busy", lambda now: now.state != "on", lambda now: "bsy" not in now.state:
        with pytest.raises(TypeError, match="a promise"):
            explore(chart, 0, [Approve()], invariants=[promise])
    found = explore(chart, 0, [Approve()], invariants=[lambda now: not now.is_in("busy")])
    assert "the lambda in line" in found.violations[0].message
    assert explore(chart, 0, [Approve()], invariants=[lambda now: now.state == "off" or "lit" in now.state])


def test_a_trace_calls_a_child_by_its_name():
    found = explore(SHIPMENT, ["tea"], [Lose()], invariants=[lambda shipment: shipment.state != "failed"])
    assert ("Lose() to tea" in str(found), "parcel tea: Lose" in str(found)) == (True, True)
