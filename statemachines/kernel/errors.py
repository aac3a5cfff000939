"""The three ways an operation fails. Each carries every reason, so that one attempt teaches all there is to fix."""

from collections.abc import Iterable
from typing import ClassVar, Self

from attrs import frozen


@frozen
class Reason:
    """One unmet condition: a stable code, the fact, and the way forward."""

    code: str
    message: str
    fix: str = ""
    retryable: bool = False
    """Whether waiting can clear it."""


class Failure(Exception):
    """An expected failure. It changed nothing, and fronts show it without a traceback."""

    exit_code: ClassVar[int]

    def __init__(self, *reasons: Reason) -> None:
        super().__init__(*reasons)
        self.reasons = tuple(dict.fromkeys(reasons))

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reason.code for reason in self.reasons))

    @property
    def retryable(self) -> bool:
        return all(reason.retryable for reason in self.reasons)

    def __str__(self) -> str:
        return "\n".join(f"{r.code}: {r.message}" + (f" ({r.fix})" if r.fix else "") for r in self.reasons)


class Refused(Failure):
    """A rule said no."""

    exit_code = 1


class InvalidInput(Failure):
    """The caller's input is malformed."""

    exit_code = 2

    @classmethod
    def of(cls, *problems: str, fix: str = "") -> Self:
        """Each problem starts with the path of the value at fault."""
        return cls(*(Reason("invalid-input", problem, fix) for problem in problems))


class Unavailable(Failure):
    """The journal or the environment is at fault."""

    exit_code = 3


class DefinitionError(InvalidInput, ValueError):
    """A machine's table is wrong."""


def require(reasons: Iterable[Reason]) -> None:
    """Refuse if there is any reason to."""
    if unmet := tuple(reasons):
        raise Refused(*unmet)


def missing_extra(extra: str) -> Unavailable:
    """An optional feature has its extra installed."""
    fix = f'pip install "./statemachines[{extra}]" (the path of your clone)'
    return Unavailable(Reason("extra-missing", f"this needs the {extra} extra", fix))


def as_failure(error: Failure | OSError) -> Failure:
    """The operating system lets the command read and write what it needs."""
    if isinstance(error, Failure):
        return error
    fix = "check the path, its permissions and the free space, then repeat the command"
    return Unavailable(Reason("io-error", str(error), fix))
