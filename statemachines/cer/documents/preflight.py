"""What a controller settles before it creates a role: the five preflight items, and the outcome anchor."""

from collections.abc import Iterator
from enum import Enum
from typing import Annotated

import attrs
from attrs import evolve, frozen

from statemachines.cer.documents.listing import Listing
from statemachines.cer.documents.packet import TruthSource
from statemachines.kernel import codec
from statemachines.kernel.documents import Text, between
from statemachines.kernel.errors import Reason

MAX_QUESTIONS = 3


class Mark(Enum):
    CONFIRMED = "confirmed"
    SAFE_INFERENCE = "safe inference"
    CRITICAL_MISSING = "critical missing"


@frozen
class Item:
    mark: Mark = Mark.CRITICAL_MISSING
    statement: str = ""
    source: str = ""
    counterfactual: str = ""
    """Why the opposite assumption would change nothing that matters."""
    question: str = ""

    @property
    def settled(self) -> bool:
        support = {Mark.CONFIRMED: self.source, Mark.SAFE_INFERENCE: self.counterfactual}.get(self.mark, "")
        return bool(self.statement.strip() and support.strip())


@frozen(kw_only=True)
class Condition(TruthSource):
    condition: Text


@frozen
class Question:
    text: str
    topic: str = ""
    """The part of the preflight that its answer fills in, if any."""
    reason: Reason | None = None
    """How it is put to the user, if its controller has commands of its own for the answers."""

    @property
    def id(self) -> str:
        """It follows from the words, so an answer that was meant for one question never reaches another."""
        return f"q-{codec.digest([self.text, self.topic])[:6]}"


_ITEM_QUESTIONS = {
    "endpoint": "What will be observably true at the end, and what is out of scope?",
    "sources": "What must be read to judge whether the work is complete?",
    "boundary": "What is the smallest batch that would be acceptable?",
    "permissions": "What may be done without asking, and where must the work stop?",
    "acceptance": "What evidence would show that the work is wrong?",
}
_CONDITION_QUESTIONS = {
    "owner": "Who or what decides {!r}?",
    "consumer": "Who or what relies on {!r}?",
    "effect": "How does {!r} change the work or its acceptance?",
    "counterexample": "What would disprove {!r}?",
}


@frozen
class Preflight:
    endpoint: Item = Item()
    sources: Item = Item()
    boundary: Item = Item()
    permissions: Item = Item()
    acceptance: Item = Item()
    conditions: tuple[Condition, ...] = ()

    def items(self) -> Iterator[tuple[str, Item]]:
        return ((name, getattr(self, name)) for name in _ITEM_QUESTIONS)

    def gaps(self) -> Iterator[Question]:
        for name, item in self.items():
            if not item.settled:
                yield Question(item.question or _ITEM_QUESTIONS[name], name)
        for position, condition in enumerate(self.conditions):
            for name, question in _CONDITION_QUESTIONS.items():
                if not getattr(condition, name).strip():
                    yield Question(question.format(condition.condition), f"{name} {position}")

    def answered(self, topic: str, answer: str) -> "Preflight":
        name, _, position = topic.partition(" ")
        if not position:
            return evolve(self, **{name: Item(Mark.CONFIRMED, answer, "the user's answer")})  # type: ignore[arg-type]
        conditions = list(self.conditions)
        conditions[int(position)] = Condition(**attrs.asdict(conditions[int(position)]) | {name: answer})
        return evolve(self, conditions=tuple(conditions))


@frozen
class Anchor:
    """The outcome that the user asked for. It is replaced with their authority, never edited."""

    outcome: Text
    conditions: tuple[Text, ...] = ()
    sources: tuple[Text, ...] = ()
    substitutes: tuple[Text, ...] = ()
    """Outcomes that would not do instead."""
    exclusions: tuple[Text, ...] = ()
    authority: str = ""
    difference: str = ""

    @property
    def goals(self) -> tuple[str, ...]:
        return self.conditions or (self.outcome,)

    @property
    def aim(self) -> object:
        """What its conditions serve. One that was met for another aim is not met for this."""
        return self.outcome, self.sources, self.substitutes, self.exclusions


@frozen
class Handshake:
    """The ids of the two messages that make a remote thread the controller, as each was read back."""

    c_ready: str = ""
    c_accepted: str = ""


@frozen(kw_only=True)
class Charter:
    """What a cycle starts from."""

    name: Text
    controller: Text
    """The controller's thread, to which every role reports."""
    listing: Listing
    anchor: Anchor
    preflight: Preflight = Preflight()
    target_root: Text | None = None
    multi_batch: bool = False
    high_risk: bool = False
    repair_budget: Annotated[int, between(0, 100)] = 2
    remote: Handshake | None = None
