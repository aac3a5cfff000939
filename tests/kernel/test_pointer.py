import pytest
from hypothesis import given
from hypothesis import strategies as st

from statemachines import InvalidInput
from statemachines.kernel import documents
from statemachines.kernel.pointer import Op, Pointer, mismatch
from tests.kernel.strategies import JSON

DOCUMENT = {"coverage": 80, "ok": True, "none": None, "list": [1, {"deep": [True]}], "a/b": 1, "~1": 2, "": 3, "s": "9"}


@pytest.mark.parametrize(
    ("pointer", "op", "expected", "fact"),
    [
        ("/coverage", Op.GTE, 80, None),
        ("/coverage", Op.GTE, 90, "/coverage is 80, not >= 90"),
        ("/coverage", Op.LTE, 80.0, None),
        ("/coverage", Op.LTE, 79.9, "/coverage is 80, not <= 79.9"),
        ("/coverage", Op.EQ, 80.0, None),
        ("/ok", Op.EQ, 1, "/ok is true, not 1"),
        ("/ok", Op.GTE, 1, "/ok is true, not >= 1"),
        ("/s", Op.GTE, 1, '/s is "9", not >= 1'),
        ("/list/1", Op.EQ, {"deep": [True]}, None),
        ("/list/1", Op.EQ, {"deep": [1]}, '/list/1 is {"deep":[true]}, not {"deep":[1]}'),
        ("/none", Op.EQ, None, None),
        ("/absent", Op.EQ, None, "/absent is missing, not null"),
        ("/a~1b", Op.EQ, 1, None),
        ("/~01", Op.EQ, 2, None),
        ("/", Op.EQ, 3, None),
        ("", Op.EQ, DOCUMENT, None),
    ],
)
def test_an_assertion_holds_or_gives_the_fact(pointer, op, expected, fact):
    assert mismatch(DOCUMENT, pointer, op, expected) == fact


@pytest.mark.parametrize("pointer", ["/list/2", "/list/-", "/list/-2", "/list/00", "/list/\u0660", "/s/0", "/list/0 "])
def test_only_a_plain_index_in_range_finds_an_item(pointer):
    assert mismatch(DOCUMENT, pointer, Op.EQ, 1) == f"{pointer} is missing, not 1"


def test_nan_meets_no_bound():
    assert all(mismatch(float("nan"), "", op, 0) for op in Op)


@pytest.mark.parametrize("text", ["coverage", "/a~", "/a~2", "#/a"])
def test_a_malformed_pointer_is_invalid_input(text):
    with pytest.raises(InvalidInput, match="must be a JSON pointer"):
        documents.load(Pointer, text, "f")


def places(value, pointer=""):
    yield pointer, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from places(child, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")


@given(JSON)
def test_every_value_is_found_at_its_own_pointer(document):
    for pointer, value in places(document):
        assert mismatch(document, documents.load(Pointer, pointer, "f"), Op.EQ, value) is None
        assert mismatch(document, pointer, Op.EQ, [value]) is not None


@given(JSON, st.text("/~01a-", max_size=6), st.sampled_from(Op), JSON)
def test_nothing_holds_at_any_other_pointer(document, pointer, op, expected):
    fact = mismatch(document, pointer, op, expected)
    if pointer not in dict(places(document)):
        assert " is missing, not " in fact
