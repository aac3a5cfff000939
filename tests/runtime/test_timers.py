from datetime import UTC, datetime, timedelta

import pytest
from attrs import frozen

from statemachines import NOW, DefinitionError, InvalidInput, Journal, Lifecycle, Reason, Worker, after, on
from statemachines.kernel.definition import parse
from statemachines.kernel.timers import duration, spelt
from tests.runtime.shop import DAY, HOUR, ORDER, Approve, Bank, Cancel, Charge, Order, Reprice, events, eventually


def counter(*rows):
    return Lifecycle("counter", int, initial="on", final=["off"], transitions=[*rows, on(Approve, "on", "off")])


def count(number, _):
    return number + 1


@pytest.fixture
def worker(journal):
    return Worker(journal, [ORDER], {Charge: Bank()})


def test_a_timer_fires_once_and_not_before_its_time(journal, clock, worker):
    journal.create(ORDER, "o", Order())
    assert [(each.name, each.due) for each in journal.pending()] == [("after 24h", clock() + DAY)]
    clock.advance(DAY, microseconds=-1)
    worker.drain()
    assert journal.get(ORDER, "o").state == "approval"
    for _ in range(2):
        clock.advance(microseconds=1)
        worker.drain()
    history = [(entry.event, entry.at) for entry in journal.history(ORDER, "o")]
    assert history == [("Created", "2030-01-01T00:00:00.000000Z"), ("after 24h", "2030-01-02T00:00:00.000000Z")]
    assert (journal.pending(), journal.verify([ORDER]).problems) == ([], ())


def test_leaving_a_state_cancels_its_timer_and_coming_back_starts_another(journal, clock, worker):
    journal.create(ORDER, "o", Order())
    clock.advance(hours=23)
    journal.send(ORDER, "o", Approve())
    journal.send(ORDER, "o", Cancel())
    clock.advance(hours=23)
    journal.send(ORDER, "o", Reprice(7))  # internal, so the timer runs on
    worker.drain()
    assert journal.get(ORDER, "o").state == "approval"
    clock.advance(HOUR)
    worker.drain()
    assert events(journal, "o") == ["Created", "Approve", "Cancel", "Reprice", "after 24h"]


def test_what_is_rolled_back_or_repeated_starts_and_cancels_nothing(journal):
    journal.create(ORDER, "o", Order(), key="k")
    before = journal.pending()
    with pytest.raises(ZeroDivisionError), journal.transaction() as tx:
        tx.send(ORDER, "o", Approve()).data.amount / 0
    with journal.transaction() as tx:
        with pytest.raises(ZeroDivisionError), tx.savepoint():
            tx.create(ORDER, "p", Order(0)).data.amount / tx.send(ORDER, "o", Approve()).data.receipts.count("")
        tx.send(ORDER, "o", Reprice(1))
    assert journal.create(ORDER, "o", Order(), key="k").repeated
    assert journal.pending() == before


@pytest.mark.parametrize(("dest", "times"), [(None, 1), ("on", 3)])
def test_an_internal_timer_fires_once_and_a_loop_again_and_again(journal, clock, dest, times):
    machine = counter(after(HOUR, "on", dest, apply=count))
    journal.create(machine, "c", 0)
    for _ in range(3):
        clock.advance(HOUR)
        Worker(journal, [machine]).drain()
    assert journal.get(machine, "c").data == times


def test_overdue_timers_fire_in_order_and_a_refused_one_is_spent(journal, clock):
    refuse = [lambda *_: Reason("no", "not now")]
    machine = counter(
        after(3 * HOUR, "on", "off"), after(HOUR, "*", None, apply=count), after(2 * HOUR, "on", "off", guards=refuse)
    )
    journal.create(machine, "c", 0)
    clock.advance(DAY)
    Worker(journal, [machine]).drain()
    assert events(journal, "c", machine) == ["Created", "after 1h", "after 3h"]


def test_a_running_worker_fires_by_the_real_clock_for_another_connection(store):
    machine = counter(after(timedelta(milliseconds=50), "on", "off"))
    with Journal.open(store) as journal, Journal.open(store) as other, Worker(journal, [machine]):
        other.create(machine, "c", 0)
        eventually(lambda: other.get(machine, "c").state == "off")


def test_stamps_follow_the_clock(journal, clock):
    @frozen
    class Sign:
        at: datetime = NOW

    machine = Lifecycle(
        "lease", datetime | None, initial="a", transitions=[on(Sign, "a", "b", apply=lambda _, e: e.at)]
    )
    journal.create(machine, "l", None)
    assert journal.send(machine, "l", Sign()).data == clock() == journal.now()


def test_a_clock_without_a_zone_is_refused(tmp_path):
    with Journal.open(tmp_path / "j.db", clock=datetime.now) as journal:
        with pytest.raises(InvalidInput, match="time zone"):
            journal.create(ORDER, "o", Order())
        assert journal.head() == 0
    with pytest.raises(InvalidInput, match="function"):
        Journal.open(tmp_path / "j.db", clock=datetime.now(UTC))


@pytest.mark.parametrize(("delay", "dest"), [(60, "b"), (-HOUR, "b"), (timedelta.max, "b"), (timedelta(), "a")])
def test_a_wrong_delay_is_refused(delay, dest):
    with pytest.raises(DefinitionError, match="after: "):
        after(delay, "a", dest)


def test_durations_are_read_as_they_are_spelt():
    for text in ("24h", "2d", "1h30m", "1s500ms", "0s", "3d1us"):
        assert spelt(duration(text)) == text
    assert duration("1.5 h") == timedelta(minutes=90)
    assert [duration(text) for text in ("", "24", "h", "-1h", "1w", "99999d", "1h soon")] == [None] * 7


def test_a_clock_that_runs_stops_at_each_timer_where_a_jump_fires_one(journal, clock):
    machine = counter(after(DAY, "on", "on", apply=count))
    journal.create(machine, "c", 0)
    worker, start = Worker(journal, [machine]), clock()
    clock.run(worker, days=3, hours=23)
    assert (journal.get(machine, "c").data, clock() - start) == (3, 3 * DAY + 23 * HOUR)
    clock.run(worker, HOUR)
    assert [entry.at[8:13] for entry in journal.history(machine, "c")] == [f"0{day}T00" for day in range(1, 6)]
    clock.advance(days=3)
    worker.drain()
    assert journal.get(machine, "c").data == 5


def test_a_clock_runs_only_a_worker_that_goes_by_it(clock):
    with Journal.open(":memory:") as journal, pytest.raises(InvalidInput, match="another clock"):
        clock.run(Worker(journal, []), DAY)


def test_an_internal_row_of_a_toml_file_keeps_the_timer_running(journal, clock):
    text = """name = "bill"\ninitial = "open"\nstates = ["open", "late"]\ntransitions = [
        { after = "2h", source = "open", dest = "late" }, { trigger = "note", source = "open", internal = true }]"""
    machine = parse(text.encode(), "bill.toml")
    journal.create(machine, "b", {})
    clock.run(worker := Worker(journal, [machine]), HOUR)
    journal.send(machine, "b", machine.event_by_name["note"]())
    clock.run(worker, HOUR)
    assert journal.get(machine, "b").state == "late"
    with pytest.raises(InvalidInput, match="dest cannot go with internal"):
        parse(text.replace("internal", 'dest = "late", internal').encode(), "bill.toml")
