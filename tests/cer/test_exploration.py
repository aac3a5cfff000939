import pytest
from attrs import evolve

from statemachines.cer.catalogue import MACHINES
from statemachines.cer.cycle import gates, judgement
from statemachines.cer.exploration.scenarios import Trouble, creates, cycle, recipients
from statemachines.cer.machines import batch, delivery, operation, root, thread
from statemachines.kernel.table import state_name


def test_every_promise_holds_at_the_default_bound_which_reaches_every_state(cli):
    found = cli("explore", "cer", "--json").json
    assert (found["violations"], found["complete"]) == ([], True)
    assert found["states"] >= 10_000
    reached = {(m, s) for run in found["scenarios"] for m, states in run["reached"].items() for s in states}
    expected = {(machine.name, state_name(state)) for machine in MACHINES for state in machine.states}
    assert expected - reached == {("batch", "NEW")}  # which no transaction ends in


TAKEOVER = Trouble.TAKEOVER | Trouble.STOP
LOSS = Trouble.LOSS | Trouble.SUPERSESSION


@pytest.mark.parametrize(
    ("guard", "scenario", "broken"),
    [
        (batch.zero_write, lambda: cycle(1, LOSS), "no_batch_runs_twice"),
        (batch.result_found, lambda: recipients(2), "one_writer"),
        (batch.writer_stopped, lambda: cycle(2, LOSS), "one_writer"),
        (thread.previous_batch_closed, lambda: recipients(2), "one_writer"),
        (thread.sequence_rises, lambda: recipients(2), "taken_in_order"),
        (root.no_other_writer, lambda: recipients(1), "one_writer"),
        (root.no_other_controller, lambda: creates(1), "one_executor"),
        ((gates.no_live_executor, root.no_other_writer), lambda: cycle(2, TAKEOVER), "one_executor"),
        (gates.proven_stopped, lambda: cycle(1, TAKEOVER), "retired_roles_have_stopped"),
        (gates.writer_is_stopped, lambda: cycle(1, TAKEOVER), "one_executor"),
        (operation.all_accounted_for, lambda: creates(2), "no_stray_writer"),
        (operation.allowed_and_still_absent, lambda: creates(1), "create_not_repeated"),
        (delivery.proves_arrival, lambda: cycle(1, Trouble.SILENCE), "accepted_only_if_delivered"),
        (judgement.delivery_confirmed, lambda: cycle(1, LOSS), "accepted_only_if_delivered"),
        (gates.closeout_read_back, lambda: cycle(1, LOSS), "accepted_only_if_delivered"),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_without_a_guard_its_promise_is_broken(guard, scenario, broken):
    whole = scenario()
    promises = {
        kind: [promise for promise in getattr(whole, kind) if promise.__name__ == broken]
        for kind in ("invariants", "step_invariants", "goals")
    }
    guards = guard if isinstance(guard, tuple) else [guard]  # two that back each other up
    [violation] = evolve(whole, **promises).explore(without=guards).violations
    assert violation.rule == broken


def test_without_recovery_there_is_no_way_out():
    whole = cycle(1, LOSS)
    helpless = evolve(whole, moves=lambda world: (move for move in whole.moves(world) if move[0] != "C recovers"))
    assert [violation.rule for violation in helpless.explore().violations] == ["can_go_on"]
