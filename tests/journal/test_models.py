"""Pydantic's models are records like any other."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Generic
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import BaseModel, Field

from statemachines import NOW, InvalidInput, Journal, Lifecycle, Project, Refused, Unavailable, on
from tests.journal.samples import Dog, Size, T, machine_of


class Line(BaseModel, frozen=True, extra="allow"):
    price: Decimal = Field(gt=0, alias="unitPrice")
    size: Size = Size.BIG


class Order(BaseModel, frozen=True):
    due: pydantic.AwareDatetime
    lines: tuple[Line, ...] = ()
    link: pydantic.HttpUrl | None = None
    pet: Dog | str = "none"
    title: str = ""

    @pydantic.field_validator("title")
    @classmethod
    def exclaim(cls, title):
        return f"{title}!"


class Patch(BaseModel):
    title: str | None = None
    pet: str | None = None
    at: datetime = NOW


def patch(order, event):
    return order.model_copy(update=event.model_dump(exclude_unset=True, exclude={"at"}))


ORDER = Lifecycle("order", Order, initial="open", transitions=[on(Patch, "open", None, apply=patch)])
DUE = "2030-01-01T00:00:00+02:00"


@pytest.fixture
def journal():
    with Journal.open(":memory:") as opened:
        yield opened


@pytest.mark.parametrize("due", [DUE, "2030-01-01T00:00:00Z", datetime(2030, 7, 1, tzinfo=ZoneInfo("Asia/Tokyo"))])
def test_a_model_comes_back_as_it_was(journal, due):
    lines = [{"unitPrice": "19.90", "colour": ["red"]}]
    order = Order(due=due, lines=lines, link="https://example.com", pet=Dog("a"), title="Tea")
    journal.create(ORDER, "o", order)
    stored = journal.get(ORDER, "o").data
    assert (stored, stored.due.tzinfo.utcoffset(order.due)) == (order, order.due.utcoffset())
    assert repr(stored.lines) == repr(order.lines)
    assert stored.lines[0].model_fields_set == {"price", "colour"}


class Page(BaseModel, Generic[T], use_enum_values=True):
    items: list[Annotated[T, Field(description="any")]]
    size: Size | None = None
    count: pydantic.PositiveInt | None = None
    meta: dict[str, pydantic.JsonValue] = {}


@pytest.mark.parametrize(
    "value",
    [Page[Decimal](items=["1.5"], size="l", count=1, meta={"a": [1]}), pydantic.RootModel[list[UUID]]([uuid4()])],
)
def test_so_do_generic_and_root_models(journal, value):
    machine, box = machine_of(type(value))
    assert repr(journal.create(machine, "a", box(value)).data.value) == repr(value)


class Rates(BaseModel, use_enum_values=True):
    usual: Size = Size.BIG
    by_size: dict[Size, Decimal] = {}


class Doubled(BaseModel):
    n: int
    _twice: int = 0

    @pydantic.model_validator(mode="after")
    def derive(self):
        self._twice = self.n * 2
        return self


@pydantic.dataclasses.dataclass
class Person:
    first_name: str = Field(alias="firstName")


@pytest.mark.parametrize("value", [Rates(), Rates(usual="l", by_size={"l": 1}), Doubled(n=2), Person(firstName="a")])
def test_and_those_with_enum_values_derived_attributes_or_aliases(journal, value):
    machine, box = machine_of(type(value))
    journal.create(machine, "a", box(value))
    assert journal.get(machine, "a").data.value == value


def test_an_extra_field_that_is_one_no_longer_is_a_mismatch(journal):
    journal.create(Lifecycle("line", Line, initial="s", transitions=[]), "l", Line(unitPrice=1, due="2030-01-01"))
    promoted = pydantic.create_model("Line", __base__=Line, due=(date | None, None))
    for kind in promoted, pydantic.create_model("Line", price=(Decimal, ...), size=(Size, ...)):
        with pytest.raises(Unavailable, match="due was stored as an extra field"):
            journal.get(Lifecycle("line", kind, initial="s", transitions=[]), "l")


def test_a_retry_may_spell_out_a_default_or_come_through_json(journal):
    journal.create(ORDER, "o", Order(due=DUE))
    journal.send(ORDER, "o", Patch.model_validate_json(Patch(title="Tea").model_dump_json(exclude={"pet"})), key="k")
    assert not journal.history(ORDER, "o")[-1].body["at"].startswith("1970")
    assert journal.send(ORDER, "o", Patch(title="Tea"), key="k").repeated
    with pytest.raises(Refused, match="key-conflict"):
        journal.send(ORDER, "o", Patch(title="Tea", pet="cat"), key="k")


def test_an_event_replays_with_the_fields_that_were_set_and_is_stamped(journal):
    journal.create(ORDER, "o", Order(due=DUE))
    answers = [journal.send(ORDER, "o", Patch(title="Tea"), key="k") for _ in range(2)]
    assert [(each.data.title, each.data.pet, each.repeated) for each in answers] == [
        ("Tea", "none", False),
        ("Tea", "none", True),
    ]
    assert journal.verify([ORDER]).problems == ()


def test_a_parsed_time_can_stand_in_any_record(journal):
    machine, box = machine_of(datetime)
    assert journal.create(machine, "a", box(Order(due=DUE).due)).data.value.utcoffset() == timedelta(hours=2)


class Login(BaseModel):
    password: pydantic.SecretStr | None = None
    _tries: int = 0


def test_what_a_model_would_lose_is_refused_by_name(journal):
    machine, box = machine_of(Login)
    (tried := Login())._tries = 1
    for login, name in (Login(password="s3cret"), "password"), (tried, "_tries"):
        with pytest.raises(InvalidInput, match=rf"Box\.value\..*{name}") as raised:
            journal.create(machine, "a", box(login))
        assert "s3cret" not in str(raised.value)


def test_a_models_new_field_needs_a_default_that_is_always_the_same(journal):
    def read_with(kind, factory):
        wider = pydantic.create_model("Wider", __base__=Order, more=(kind, Field(default_factory=factory)))
        return journal.get(Lifecycle("order", wider, initial="open", transitions=[]), "o").data.more

    journal.create(ORDER, "o", Order(due=DUE))
    assert read_with(list[str], list) == []
    with pytest.raises(Unavailable, match="more is not stored"):
        read_with(UUID, uuid4)


def test_what_is_typed_in_is_validated(repo):
    with Project.open() as project:
        with pytest.raises(InvalidInput, match=r"data: lines\[0\]\.price: .*greater than 0"):
            project.machines.new(ORDER, "o", {"due": DUE, "lines": [{"price": -1}]})
        view = project.machines.new(ORDER, "o", {"due": DUE, "lines": [{"price": 19.99}], "title": "Tea"})
    assert (view.data["lines"][0]["price"], view.data["title"]) == ("19.99", "Tea!")


def test_nothing_else_needs_pydantic():
    code = "import sys; sys.modules['pydantic'] = None; from tests.journal.machines import fill; import statemachines"
    subprocess.run([sys.executable, "-c", f"{code}; fill(statemachines.Journal.open(':memory:'))"], check=True)
