"""The three ways an operation fails. Each carries every reason, so that one attempt teaches all there is to fix."""

import shlex
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, NamedTuple, Self

from attrs import evolve, frozen


class Blank(str):
    """A word of a command that whoever runs it must replace, such as FILE."""


class Command(NamedTuple):
    """A command line that gets past a reason."""

    argv: tuple[str, ...]
    by: Literal["agent", "person"] = "agent"
    fill: tuple[str, ...] = ()
    """The words in `argv` that must be replaced."""

    @classmethod
    def of(cls, *words: object, by: Literal["agent", "person"] = "agent") -> Self:
        return cls(
            ("statemachines", *map(str, words)), by, tuple(str(word) for word in words if isinstance(word, Blank))
        )

    def __str__(self) -> str:
        return shlex.join(self.argv)


@frozen
class Reason:
    """One unmet condition: a stable code, the fact, and the way forward."""

    code: str
    message: str
    fix: str = ""
    retryable: bool = False
    """Whether waiting can clear it."""
    commands: tuple[Command, ...] = ()
    """The commands that `fix` names, in its order."""

    @classmethod
    def mended_by(cls, code: str, message: str, *way: str | Command, retryable: bool = False) -> Self:
        """A reason whose `fix` is these words and commands. A command ends its line, so that it can be copied."""
        fix = ""
        for part in way:
            if isinstance(part, Command):
                fix += f"{'an operator runs: ' if part.by == 'person' else ''}{part}\n"
            else:
                fix += f"{part} "
        return cls(code, message, fix.strip(), retryable, tuple(part for part in way if isinstance(part, Command)))

    def led_by(self, command: Command) -> "Reason":
        """With `command` ahead of its own way forward."""
        first = self.mended_by(self.code, self.message, command).fix
        return evolve(self, fix=f"{first}\n{self.fix}".strip(), commands=(command, *self.commands))


class Failure(Exception):
    """An expected failure. It changed nothing, and fronts show it without a traceback."""

    exit_code: ClassVar[int]
    details: Mapping[str, object] = {}
    """What a command's JSON holds beside the reasons."""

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
    def of(cls, *problems: str, fix: str | Command = "") -> Self:
        """Each problem starts with the path of the value at fault."""
        return cls(*(Reason.mended_by("invalid-input", problem, fix) for problem in problems))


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
    return error if isinstance(error, Failure) else _io_error(error)


def _io_error(error: OSError) -> Unavailable:
    """The operating system lets the command read and write what it needs."""
    fix = "check the path, its permissions and the free space, then repeat the command"
    return Unavailable(Reason("io-error", str(error), fix))
