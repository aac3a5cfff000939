"""Stored instances outlive changes to their machine's definition."""

from enum import Enum

import attrs
import pytest

from statemachines import Instance, Lifecycle, Unavailable, on
from tests.journal.machines import ACCOUNT, Account, Close, Pay, account_machine, fill


@attrs.frozen
class Wallet:
    cents: int


def to_cents(state, data):
    return {"OPEN": "ACTIVE"}.get(state, state), {"cents": data["balance"] * 100}


def redefined(data_type=Account, names="OPEN CLOSED", **options):
    states = Enum("States", names)
    return Lifecycle("account", data_type, initial=states(1), transitions=[], **options)


WALLET = Lifecycle(
    "account",
    Wallet,
    initial="ACTIVE",
    final=["CLOSED"],
    transitions=[
        on(Pay, "ACTIVE", "ACTIVE", apply=lambda wallet, event: Wallet(wallet.cents + event.amount)),
        on(Close, "ACTIVE", "CLOSED"),
    ],
    version=2,
    upgrades={1: to_cents},
)


@pytest.fixture(autouse=True)
def filled(journal):
    fill(journal)


def test_adding_or_reordering_states_changes_no_instance(journal):
    machine = redefined(names="CLOSED FROZEN OPEN")
    assert {id: value.state.name for id, value in journal.list(machine).items()} == {"a": "CLOSED", "b": "OPEN"}


def test_a_new_field_takes_its_default(journal):
    wider = attrs.make_class("Wider", {"balance": attrs.field(type=int), "owner": attrs.field(type=str, default="?")})
    assert journal.get(redefined(wider), "b").data == wider(20, "?")


def test_a_rename_goes_through_the_upgrade(journal):
    assert journal.list(WALLET, "ACTIVE") == {"b": Instance("ACTIVE", Wallet(2000))}
    assert (journal.ids(WALLET, "ACTIVE"), journal.ids(WALLET, "CLOSED")) == (["b"], ["a"])
    assert journal.send(WALLET, "a", Pay(1), key="first") == Instance("ACTIVE", Wallet(1100))
    assert journal.get(ACCOUNT, "b").data == Account(20)  # reading wrote nothing
    journal.send(WALLET, "b", Pay(1))
    assert journal.get(WALLET, "b").data == Wallet(2001)


def test_upgrades_run_in_turn(journal):
    upgrades = {1: to_cents, 2: lambda state, data: (state, {"cents": data["cents"] + 1})}
    assert journal.get(redefined(Wallet, "ACTIVE", version=3, upgrades=upgrades), "b").data == Wallet(2001)


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (redefined(names="ACTIVE CLOSED"), "it is in OPEN, which is not one of the states"),
        (redefined(Wallet), "balance"),
        (redefined(attrs.make_class("Bare", {})), "balance"),
        (redefined(attrs.make_class("Text", {"balance": attrs.field(type=str)})), "20 is not str"),
        (redefined(version=2), r"upgrades=\{1: FUNCTION\}"),
        (redefined(version=2, upgrades={1: lambda state, data: data["typo"]}), "'typo' is missing"),
    ],
)
def test_an_instance_that_no_longer_fits_is_a_clear_error(journal, machine, cause):
    with pytest.raises(Unavailable, match=f"account b does not fit its definition: .*{cause}") as raised:
        journal.get(machine, "b")
    assert raised.value.codes == ("definition-mismatch",)


def test_an_older_definition_cannot_move_an_upgraded_instance(journal):
    journal.send(WALLET, "b", Pay(1))
    with pytest.raises(Unavailable, match="written by version 2"):
        journal.send(ACCOUNT, "b", Pay(1))
    assert journal.head() == 8


def test_verify_replays_from_the_first_event_under_the_present_version(journal):
    journal.send(WALLET, "b", Pay(1))
    journal.send(WALLET, "b", Pay(2))
    assert journal.verify([WALLET]).problems == ()
    same_version_other_rules = Lifecycle(
        "account",
        Wallet,
        initial="ACTIVE",
        final=["CLOSED"],
        transitions=[on(Pay, "ACTIVE", "ACTIVE")],
        version=2,
        upgrades={1: to_cents},
    )
    assert [problem.code for problem in journal.verify([same_version_other_rules]).problems] == ["replay-differs"]


def test_changed_rules_need_a_new_version_to_pass_the_audit(journal):
    def doubled(account, event):
        return Account(account.balance + 2 * event.amount)

    assert "raise its version" in journal.verify([account_machine(apply=doubled)]).problems[0].fix
    raised = account_machine(apply=doubled, version=2, upgrades={1: lambda state, data: (state, data)})
    assert journal.verify([raised]).problems == ()


def test_an_older_definition_lists_beside_a_newer_one(journal):
    newer = account_machine(version=2, upgrades={1: lambda state, data: (state, data)})
    for id in "cd":
        journal.create(newer, id, Account())
    journal.send(newer, "d", Close())
    assert (journal.ids(ACCOUNT), journal.ids(ACCOUNT, "OPEN")) == (["a", "b", "c", "d"], ["b", "c"])
    assert ([*journal.list(ACCOUNT)], [*journal.list(ACCOUNT, "OPEN")]) == (["a", "b"], ["b"])
    assert [*journal.list(newer, "OPEN")] == ["b", "c"]
