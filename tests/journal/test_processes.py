"""Nothing is granted twice by racing processes, and nothing acknowledged is lost by killed ones."""

import os
from io import BytesIO
from itertools import count

from statemachines import Journal
from tests.journal.crowd import kills, race
from tests.journal.machines import ACCOUNT, Account, Pay, balance, fill, transfer


def open_and_spend(number, start, store):
    start()
    with Journal.open(store) as journal:
        journal.create(ACCOUNT, "a", Account(1), key="opening")
        journal.create(ACCOUNT, "tally", Account(), key="tally")
        for _ in range(5):
            journal.send(ACCOUNT, "tally", Pay(1))
        start()
        journal.send(ACCOUNT, "a", Pay(-1))


def test_32_processes_make_one_journal_and_one_gets_the_last_coin(store):
    outcomes = race(open_and_spend, store)
    assert (outcomes.count("won"), outcomes.count(("overdrawn",))) == (1, 31)
    with Journal.open(store) as journal:
        assert (balance(journal), balance(journal, "tally")) == (0, 160)
        assert journal.verify([ACCOUNT]).problems == ()


def keep_paying(round, acknowledge, store):
    """Reopens the journal now and then, so that kills also fall in recovery and in checkpoints."""
    for session in count():
        with Journal.open(store, create=False) as journal:
            for number in range(5):
                id = f"{round}-{session}-{number}"
                with journal.transaction() as tx:
                    tx.create(ACCOUNT, id, Account(), key=id)
                    transfer(tx, "a", id)
                acknowledge(id)


def test_kills_lose_nothing_acknowledged_and_leave_nothing_half_done(store):
    with Journal.open(store) as journal:
        journal.create(ACCOUNT, "a", Account(10**9))
    acknowledged = {id for ids in kills(keep_paying, store, within=0.02) for id in ids}
    with Journal.open(store, create=False) as journal:
        accounts = {id: value.data.balance for id, value in journal.list(ACCOUNT).items()}
        assert journal.verify([ACCOUNT]).problems == ()
    assert sum(accounts.values()) == 10**9
    assert acknowledged <= accounts.keys()
    assert {amount for id, amount in accounts.items() if id != "a"} == {1}


def keep_importing(round, acknowledge, folder, backup):
    for number in count():
        Journal.restore(f"{folder}/{round}-{number}.db", BytesIO(backup))
        acknowledge(f"{round}-{number}.db")


def test_a_killed_import_leaves_a_whole_journal_or_none(tmp_path):
    with Journal.open(":memory:") as journal:
        fill(journal)
        journal.export(backup := BytesIO())
    killed = kills(keep_importing, os.fspath(tmp_path), backup.getvalue(), within=0.01)
    assert {name for names in killed for name in names} <= {path.name for path in tmp_path.glob("*.db")}
    for path in tmp_path.glob("*.db"):
        with Journal.open(path, create=False) as journal:
            audit = journal.verify([ACCOUNT])
        assert (audit.events, audit.problems) == (7, ())
