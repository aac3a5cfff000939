"""A repeat gives the first result and says so, and keys take space in step with what changed."""

import dataclasses
import random
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pytest
from attrs import evolve, frozen

from statemachines import NOW, InvalidInput, Journal, Lifecycle, Refused, Unavailable, on
from tests.journal.machines import ACCOUNT, Account, Pay
from tests.journal.stores import run_sql


@frozen
class Log:
    count: int = 0
    lines: tuple[str, ...] = ()
    last: datetime | None = None


@frozen
class Write:
    line: str
    keep: int = 10**6
    at: datetime = NOW


def write(log, event):
    return evolve(log, count=log.count + 1, lines=(*log.lines, event.line)[-event.keep :], last=event.at)


LOG = Lifecycle("log", Log, initial="open", transitions=[on(Write, "open", None, apply=write)])


def fill(journal, events, share_with_keys=1.0, keep=10**6, batch=50):
    """Gives each keyed event with its result, by key."""
    chance, firsts = random.Random(0), {}
    journal.create(LOG, "l", Log())
    for start in range(0, events, batch):
        with journal.transaction() as tx:
            for number in range(start, start + batch):
                event = Write(chance.randbytes(50).hex(), keep)
                key = f"k{number}" if chance.random() < share_with_keys else None
                firsts[key] = event, tx.send(LOG, "l", event, key=key)
    firsts.pop(None, None)
    return firsts


def test_a_repeat_equals_the_first_result_and_says_that_it_is_a_repeat(journal):
    def twice(ledger, id):
        created = [ledger.create(ACCOUNT, id, Account(), key=f"c{id}") for _ in range(2)]
        sent = [ledger.send(ACCOUNT, id, Pay(1), key=f"s{id}") for _ in range(2)]
        assert (created[0], sent[0]) == (created[1], sent[1])
        return [each.repeated for each in (*created, *sent, ledger.get(ACCOUNT, id))]

    assert twice(journal, "a") == journal.atomically(lambda tx: twice(tx, "b")) == [False, True, False, True, False]


@pytest.mark.parametrize(("share", "keep"), [(1, 10**6), (0.5, 10**6), (1, 100)])
def test_ten_times_the_keyed_events_take_about_ten_times_the_space(share, keep):
    def size(events):
        with Journal.open(":memory:") as journal:
            fill(journal, events, share, keep)
            journal.export(file := BytesIO())
        return len(file.getvalue())

    assert size(1000) < 12 * size(100) < 12 * 100 * 1200


@pytest.mark.parametrize(
    ("events", "share", "keep", "batch"), [(1100, 1, 20, 50), (150, 0.05, 10, 1), (100, 0.5, 99, 1)]
)
def test_every_key_gives_its_first_result_without_the_reducer(journal, events, share, keep, batch):
    firsts = fill(journal, events, share, keep, batch)
    changed = Lifecycle("log", Log, initial="open", transitions=[on(Write, "open", None)])
    with journal.transaction() as tx:
        assert [key for key, (event, first) in firsts.items() if tx.send(changed, "l", event, key=key) != first] == []
    assert (journal.head(), journal.verify([LOG]).problems) == (events + 1, ())


@pytest.mark.parametrize("damage", ["NULL", "'~1 0 7 AAAA'", "'~1 0 9 AAAA'", "'{}'"])
def test_a_result_that_was_damaged_is_never_given(journal, store, damage):
    event, _ = fill(journal, 50)["k20"]
    run_sql(store, f"UPDATE journal_events SET result = {damage} WHERE seq = 9")
    with pytest.raises(Unavailable, match="journal-damaged"):
        journal.send(LOG, "l", event, key="k20")
    assert [problem.code for problem in journal.verify().problems] == ["event-altered"]


def test_a_stamp_is_the_time_of_the_first_send_and_no_part_of_its_content(journal):
    journal.create(LOG, "l", Log())
    started = datetime.now(UTC)
    first = journal.send(LOG, "l", Write("a"), key="k")
    assert started <= first.data.last <= datetime.now(UTC)
    assert journal.send(LOG, "l", Write("a"), key="k") == first
    assert journal.history(LOG, "l")[-1].body["at"] == first.data.last.isoformat()
    for other in (Write("b"), Write("a", at=started)):
        with pytest.raises(Refused, match="key-conflict"):
            journal.send(LOG, "l", other, key="k")
    assert journal.verify([LOG]).problems == ()


def test_a_time_that_the_caller_gives_is_kept_and_only_an_events_own_fields_are_stamped(journal):
    journal.create(LOG, "l", Log())
    assert journal.send(LOG, "l", Write("a", at=(then := datetime(2020, 1, 1)))).data.last == then
    with pytest.raises(InvalidInput, match=r"Log\.last: NOW is stamped only"):
        journal.create(LOG, "m", Log(last=NOW))


@pytest.mark.parametrize("made", [lambda: NOW + timedelta(days=30), lambda: NOW.replace(hour=0), NOW.date])
def test_no_other_time_is_made_from_a_stamp(journal, made):
    journal.create(LOG, "l", Log())
    with pytest.raises(InvalidInput, match="NOW is not a time until it is stamped"):
        journal.send(LOG, "l", Write("a", at=made()))


def test_a_retry_is_a_repeat_although_its_event_has_gained_a_field(journal):
    wider = dataclasses.make_dataclass("Pay", [("amount", int), ("note", str, ""), ("at", datetime, NOW)])
    machine = Lifecycle("account", Account, initial="OPEN", transitions=[on(wider, "OPEN", None)])
    journal.create(ACCOUNT, "a", Account())
    journal.send(ACCOUNT, "a", Pay(1), key="k")
    assert journal.send(machine, "a", wider(1), key="k").repeated
    with pytest.raises(Refused, match="key-conflict"):
        journal.send(machine, "a", wider(1, "other"), key="k")
