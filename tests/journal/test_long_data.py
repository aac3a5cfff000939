"""Data with a long tuple costs a step only its new items, and behaves as any other data does."""

import pickle
from contextlib import suppress
from unittest.mock import patch

import pytest
from attrs import Factory, define, evolve, field, frozen, validators

from statemachines import InvalidInput, Lifecycle, Project, on
from statemachines.cer.cycle.model import Sent
from statemachines.tasks.model import Attempt
from tests.cer.controller import ON_COURSE, Controller
from tests.tasks.team import Team


@frozen
class Line:
    text: str
    amount: float = 0.1


@frozen
class Tagged:
    text: str
    tags: list[str] = Factory(list)


@define
class Loose:
    text: str


@frozen
class Book:
    lines: tuple[Line | Tagged | Loose, ...]
    notes: dict[str, str] = Factory(dict)


@frozen
class NeverEmpty:
    lines: tuple[Line, ...] = field(validator=validators.min_len(1))


@frozen
class Turn:
    pass


LINES = tuple(Line(f"line {number} é" * 5) for number in range(100))


def book(change=lambda data: data, kind=Book):
    turn = on(Turn, "open", None, apply=lambda data, event: change(data))
    return Lifecycle("book", kind, initial="open", transitions=[turn])


def adding(line, kind=Book):
    return book(lambda data: evolve(data, lines=(*data.lines, line)), kind)


def built(kind, step):
    with patch.object(kind, "__init__", autospec=True, side_effect=kind.__init__) as init:
        step()
    return init.call_count


def test_a_step_reads_back_only_the_items_that_are_new(journal):
    machine = adding(Line("more"))
    journal.create(machine, "b", Book(LINES))
    journal.send(machine, "b", Turn())
    assert built(Line, lambda: journal.send(machine, "b", Turn())) == 1
    assert built(Line, lambda: journal.get(machine, "b")) == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: (*lines, Line("more", 1e300)),
        lambda lines: lines[::-1],
        lambda lines: (lines[0], *lines),
        lambda lines: (*lines[:50], Tagged("odd", ["one"]), *lines[51:]),
        lambda lines: lines[:2],
        lambda lines: (),
    ],
)
def test_what_is_stored_is_what_a_new_instance_would_store(journal, change):
    machine = book(lambda data: Book(change(data.lines), {"pages": str(len(data.lines))}) if data.lines else data)
    expected = journal.create(machine, "b", Book(LINES))
    for number in range(3):
        expected = machine.step(expected, Turn())
        assert journal.send(machine, "b", Turn()) == expected == journal.get(machine, "b")
        journal.create(machine, twin := f"twin-{number}", expected.data)
        with journal.reading() as view:
            assert view.row("book", "b").data == view.row("book", twin).data


@pytest.mark.parametrize("arrives_later", [False, True])
@pytest.mark.parametrize(
    ("line", "spoil"),
    [
        (Line("last"), lambda data: data.notes.update(spoilt="yes")),
        (Tagged("last"), lambda data: data.lines[-1].tags.append("spoilt")),
        (Loose("last"), lambda data: setattr(data.lines[-1], "text", "spoilt")),
    ],
)
def test_a_caller_who_changes_their_copy_changes_nobody_elses(journal, line, spoil, arrives_later):
    machine = adding(line)
    journal.create(machine, "b", Book(LINES if arrives_later else (*LINES, line)))
    spoil((journal.send(machine, "b", Turn()) if arrives_later else journal.get(machine, "b")).data)
    spoil(journal.get(machine, "b").data)
    assert journal.get(machine, "b").data == Book((*LINES, line))


def test_a_bad_item_is_refused_by_its_place_in_the_whole(journal):
    journal.create(book(), "b", Book(LINES))
    journal.send(book(), "b", Turn())
    with pytest.raises(InvalidInput, match=r"Book\.lines\[100\]\.tags"):
        journal.send(adding(Tagged("more", ("no list",))), "b", Turn())
    assert journal.get(book(), "b").data == Book(LINES)


def test_a_step_that_was_undone_is_forgotten(journal):
    machine = adding(Line("more"))
    journal.create(machine, "b", Book(LINES))
    with suppress(KeyError), journal.transaction() as transaction:
        transaction.send(machine, "b", Turn())
        raise KeyError
    assert journal.get(machine, "b").data == Book(LINES)


def test_a_record_with_rules_of_its_own_is_never_built_in_part(journal):
    machine = adding(Line("more"), NeverEmpty)
    journal.create(machine, "b", NeverEmpty(LINES))
    journal.send(machine, "b", Turn())
    assert journal.get(machine, "b").data.lines == (*LINES, Line("more"))


def test_a_task_builds_no_more_dispatches_for_having_had_many(repo):
    team = Team(repo)
    with team.project:
        team.init(limits={"maxDispatches": 100})
        team.spend(10)
        early = built(Attempt, team.implement)
        team.spend(30)
        assert built(Attempt, team.implement) == early


def test_a_cycle_builds_no_more_batches_for_having_had_many(tmp_path):
    with Project.open(tmp_path) as project:
        controller = Controller(project)
        controller.start()
        controller.staff("E1")

        def step():
            controller.batch(premises={"commit": "abc"})
            controller.checkpoint(ON_COURSE)

        counts = [built(Sent, step) for _ in range(20)]
        assert counts[-1] == counts[10] < counts[6]
        premises = controller.status().batches[0].disposition.premises
        with pytest.raises(TypeError, match="change a copy"):
            premises["commit"] = "other"
        assert pickle.loads(pickle.dumps(premises)) == premises == {"commit": "abc"}
