"""`verify` names what was done to a journal behind its back."""

import pytest

from statemachines import Reason
from statemachines.journal.audit import MAX_PROBLEMS
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Pay, account_machine, fill
from tests.journal.stores import run_sql


def altering(change, seq=4):
    return [f"UPDATE journal_events SET {change} WHERE seq = {seq}"]


def swapping(one, other):
    return [*altering("seq = 99", one), *altering(f"seq = {one}", other), *altering(f"seq = {other}", 99)]


def removing(*seqs):
    return [f"DELETE FROM journal_events WHERE seq = {seq}" for seq in seqs]


def restating(change):
    return [f"UPDATE journal_instances SET {change} WHERE id = 'a'"]


def unlisting(id):
    return [f"DELETE FROM journal_instances WHERE id = '{id}'"]


TAMPERING = {
    "body": (altering("""body = '{"amount":3}'"""), "event-altered", "event 4 (Pay) of account a"),
    "state": (altering("state = 'CLOSED'"), "event-altered", "event 4 "),
    "time": (altering("at = at + 1"), "event-altered", "event 4 "),
    "name": (altering("event = 'Close'"), "event-altered", "event 4 "),
    "key": (altering("key = NULL", 3), "event-altered", "event 3 "),
    "first result": (altering("result = '{}'", 3), "event-altered", "event 3 "),
    "hash": (altering("hash = digest"), "event-altered", "event 4 "),
    "last event": (altering("body = 'not json'", 7), "event-altered", "event 7 (Pay) of savings s"),
    "first removed": (removing(1), "event-removed", "event 1 of account a"),
    "middle removed": (removing(3), "event-removed", "event 3 of account a"),
    "last removed": (removing(7), "event-removed", "event 7 of savings s"),
    "only one removed": (removing(2), "event-removed", "event 2 of account b"),
    "instance removed": (removing(6, 7) + unlisting("s"), "event-removed", "event 6 of savings s"),
    "swapped": (swapping(3, 4), "event-reordered", "event 3 (Pay) of account a"),
    "swapped across instances": (swapping(2, 3), "event-altered", "event 2 (Pay) of account a"),
    "current state": (restating("state = 'OPEN'"), "state-altered", "account a is OPEN, but event 5 left it in CLOSED"),
    "current data": (restating("""data = '{"balance":99}'"""), "state-altered", "account a is not what event 5"),
    "current version": (restating("version = 0"), "state-altered", "account a"),
    "current state removed": (unlisting("a"), "state-altered", "account a is gone"),
    "state without history": (
        ["INSERT INTO journal_instances VALUES ('account', 'new', 1, 'OPEN', 5, '', '{}', 0)"],
        "state-altered",
        "account new",
    ),
}


def test_an_untouched_journal_passes(journal):
    assert journal.verify().events == 0
    fill(journal)
    audit = journal.verify([ACCOUNT])
    assert (audit.events, audit.instances, audit.replayed, audit.problems) == (7, 3, 2, ())


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_named_with_or_without_the_definitions(journal, store, kind):
    statements, code, words = TAMPERING[kind]
    fill(journal)
    run_sql(store, *statements)
    for machines in ([], [ACCOUNT, SAVINGS]):
        problem = journal.verify(machines).problems[0]
        assert problem.code == code
        assert words in problem.message


def test_a_well_chained_history_that_breaks_the_rules_fails_its_replay(journal):
    journal.create(ACCOUNT, "a", Account())
    journal.send(account_machine(guards=[]), "a", Pay(-5))
    journal.create(ACCOUNT, "b", Account())
    journal.send(account_machine(apply=lambda *_: Account(1000)), "b", Pay(1))
    assert journal.verify().problems == ()
    refused, forged = journal.verify([ACCOUNT]).problems
    assert (refused.code, forged.code) == ("replay-differs", "replay-differs")
    assert "event 2 (Pay) of account a fails: overdrawn" in refused.message
    assert "event 4 (Pay) of account b gives other data" in forged.message


def test_the_list_of_problems_is_bounded(journal):
    with journal.transaction() as tx:
        for id in map(str, range(MAX_PROBLEMS + 5)):
            tx.create(ACCOUNT, id, Account())
            tx.send(ACCOUNT, id, Pay(1))
            tx.send(ACCOUNT, id, Pay(1))
    audit = journal.verify([account_machine(guards=[lambda *_: Reason("no", "never")])])
    assert (len(audit.problems), audit.events) == (MAX_PROBLEMS, 3 * (MAX_PROBLEMS + 5))


def test_a_rule_that_raises_in_a_replay_is_named_by_its_line(journal):
    fill(journal)
    problem = journal.verify([account_machine(apply=lambda *_: 1 / 0)]).problems[0]
    assert f"ZeroDivisionError at {__file__}, line" in problem.message
