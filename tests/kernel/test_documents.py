import json
from enum import StrEnum
from typing import Annotated, Any, Literal

import pytest
from attrs import field, frozen
from hypothesis import given
from hypothesis import strategies as st

from statemachines import InvalidInput
from statemachines.kernel import documents
from statemachines.kernel.documents import MAX_BYTES, MAX_DEPTH, MAX_VALUES, Name, Text, between, spelt
from tests.kernel.strategies import JSON


class Size(StrEnum):
    SMALL = "small"
    LARGE = "large"


@frozen
class Line:
    item_name: Text
    count: Annotated[int, between(1, 9)] = 1


@frozen
class Order:
    schema_version: Literal[1]
    lines: tuple[Line, ...] = ()
    size: Size | None = None
    rush: bool = field(default=False, metadata=spelt("is_rush"))
    prices: dict[str, float] | None = None
    tags: str | tuple[str, ...] = ()
    extra: Any = None

    def problems(self):
        if self.rush and not self.lines:
            yield "lines", "must not be empty in a rush"


def problems(function, *arguments):
    with pytest.raises(InvalidInput) as raised:
        function(*arguments, "f")
    assert raised.value.codes == ("invalid-input",)
    return [reason.message.removeprefix("f: ") for reason in raised.value.reasons]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_any_encoding_that_editors_save_reads_the_same(encoding):
    assert documents.parse('{\r\n"café": "日本 🙂"\r\n}\r\n'.encode(encoding), "f") == {"café": "日本 🙂"}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"a": "café"}'.encode("cp1252"), "is not UTF-8 or UTF-16 text"),
        (b'{\n"a": 1,\n}', "is not JSON at line"),
        (b"", "is not JSON at line 1"),
        (b'{"a": [{"b": 1, "b": 2}]}', "a[0].b is given twice"),
        (b'{"a": NaN}', "a must be a finite number"),
        (b'{"a": [1e999]}', "a[0] must be a finite number"),
        (b'{"a": 9223372036854775808}', "a is too large a number"),
        pytest.param(b"1" * 5000, "holds a number with too many digits", id="digits"),
        (b'{"a": "\\ud800"}', "a is not valid Unicode text"),
        (b'{"\\ud800": 1}', "has a key that is not text"),
        pytest.param(b"[" * 100_000, "is nested deeper than the limit", id="nesting"),
    ],
)
def test_what_cannot_be_kept_unchanged_is_refused_with_its_cause(content, problem):
    (found,) = problems(documents.parse, content)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("document", "limit"),
    [
        (lambda n: "[" * n + "]" * n, MAX_DEPTH),
        (lambda n: json.dumps([0] * n), MAX_VALUES),
        (lambda n: "[]".ljust(n), MAX_BYTES),
    ],
)
def test_each_limit_is_exact(document, limit):
    assert isinstance(documents.parse(document(limit), "f"), list)
    assert "limit" in problems(documents.parse, document(limit + 1))[0]


def test_a_record_comes_back_from_its_document():
    order = Order(1, (Line("tea", 9),), Size.SMALL, True, {"tea": 2}, ("hot",), {"any": [None]})
    document = documents.dump(order)
    assert (document["lines"], document["is_rush"]) == ([{"itemName": "tea", "count": 9}], True)
    assert documents.load(Order, document, "f") == documents.load(Order, order, "f") == order


def test_every_problem_is_listed_with_its_path():
    document = {"lines": [{"itemName": " ", "count": 10}, {"itemname": "tea"}], "size": "SMALL", "prices": {"a": "1"}}
    assert sorted(problems(documents.load, Order, document)) == [
        "lines[0].count must be from 1 to 9",
        "lines[0].itemName must not be blank",
        "lines[1].itemName is required",
        "lines[1].itemname is not a known key; did you mean itemName?",
        'prices.a must be a number, not "1"',
        "schemaVersion is required",
        'size must be one of small, large, not "SMALL"',
    ]


@pytest.mark.parametrize(
    "change",
    [{"schemaVersion": True}, {"is_rush": 0}, {"lines": "ab"}, {"lines": {}}, {"tags": 1}, {"prices": {"a": True}}],
)
def test_nothing_is_coerced(change):
    (found,) = problems(documents.load, Order, {"schemaVersion": 1, **change})
    assert found.startswith(next(iter(change)))


def test_a_record_is_checked_like_its_document():
    assert problems(documents.load, Order, Order(1, rush=True)) == ["lines must not be empty in a rush"]


def test_a_flood_of_problems_is_cut_short():
    found = problems(documents.load, Order, {"schemaVersion": 1, "lines": [0] * 150})
    assert found[documents.MAX_PROBLEMS :] == ["has 50 more problems"]


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a\\b", "-a", "a.", "a b", "a\n", "a" * 81])
def test_a_name_cannot_leave_a_folder_or_pass_for_an_option(name):
    assert problems(documents.load, Name, name)
    assert documents.load(Name, "é.1-" + "a" * 75, "f")


KEYS = st.sampled_from(["lines", "size", "is_rush", "prices", "tags", "extra"])


@given(st.dictionaries(KEYS, JSON, max_size=2))
def test_any_document_loads_unchanged_or_is_invalid_input(fields):
    try:
        order = documents.load(Order, {"schemaVersion": 1, **fields}, "f")
    except InvalidInput:
        return
    assert {key: documents.dump(order)[key] for key in fields} == fields


def test_a_mapping_is_checked_whatever_was_loaded_before():
    assert documents.load(dict[str, Any], {}, "first") == documents.load(dict[str, int], {}, "second")
    with pytest.raises(InvalidInput, match="must be an object"):
        documents.load(dict[str, Any], 3, "third")
