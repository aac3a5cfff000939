"""A question for the user. It is decided by one of its options, and never by free text."""

from enum import StrEnum

from attrs import field, frozen

from statemachines import Reason
from statemachines.adapter import Command
from statemachines.adapter.cer import Question
from statemachines_codex import advice


class Option(StrEnum):
    GO_ON = "go-on"
    REPAIR = "repair"
    TOLERATE = "tolerate"
    WAIVE = "waive"
    CONFIRM = "confirm"
    WIDEN = "widen"
    MORE_TIME = "more-time"
    ALLOW_CREATE = "allow-create"


@frozen(kw_only=True)
class Asked:
    code: str = field(kw_only=False)
    text: str = field(kw_only=False)
    options: tuple[tuple[Option, str], ...] = field(kw_only=False)
    """Each with what it is for. The likeliest comes first."""
    needs_words: bool = False
    """Whether another attempt must be told what to do differently."""
    resends: bool = False
    """Whether going on means a new batch for the executor."""
    faults: tuple[str, ...] = ()
    """With the next two, all that a decision reaches."""
    paths: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    from_before: bool = False
    """Whether it is about those checks' failures from the start, and not their new ones."""
    falls_short: bool = False
    """Whether a waiver leaves the objective unproven."""

    @property
    def id(self) -> str:
        return Question(self.text).id

    def takes_words(self, option: Option) -> bool:
        return self.needs_words and option in (Option.GO_ON, Option.REPAIR)

    @property
    def reason(self) -> Reason:
        ways: list[str | Command] = []
        for option, purpose in self.options:
            words = ("--answer", advice.TEXT) if self.takes_words(option) else ()
            ways += f"{purpose},", advice.decide(self.id, f"--{option}", *words)
        return Reason.mended_by(self.code, self.text, *ways, "to end the cycle:", advice.STOP)
