import pytest

from statemachines.drawing.diagram import draw
from statemachines.kernel.decisions import OTHERWISE, Decisions, If
from statemachines.kernel.errors import DefinitionError


def is_odd(number):
    return number % 2 == 1


def has_tens(number):
    return number // 10


SORTING = Decisions(
    "sorting",
    int,
    steps=["keep", "split", "drop"],
    questions={
        "parity": [(is_odd, "size"), (OTHERWISE, "drop")],
        "size": [(has_tens, "split"), (OTHERWISE, "keep")],
    },
)


def test_the_first_row_that_holds_is_taken_and_what_it_found_is_given():
    assert [SORTING.decide(n) for n in (2, 3, 41)] == [("drop", []), ("keep", [True]), ("split", [True, 4])]


def test_it_is_a_lifecycle_whose_guards_are_the_conditions():
    assert SORTING.step(SORTING.start(3), If()).state == "size"
    assert SORTING.why_not(SORTING.start(2), If())[0].code == "is_odd"
    assert b"has_tens" in draw(SORTING, guards=True)


def test_every_question_has_an_answer():
    with pytest.raises(DefinitionError, match="parity must end with OTHERWISE"):
        Decisions("sorting", int, steps=["keep"], questions={"parity": [(is_odd, "keep")]})
