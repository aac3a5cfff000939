"""The three ways an operation fails. Each carries every reason, so that one attempt teaches all there is to fix."""

import shlex
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, NamedTuple, Self

from attrs import evolve, frozen


class Blank(str):
    """A word of a command that whoever runs it must replace, such as FILE."""


class Command(NamedTuple):
    """A command line that helps to clear a `Reason`. `str(command)` is ready to paste into a shell."""

    argv: tuple[str, ...]
    """The words of the command, starting with `statemachines`."""
    by: Literal["agent", "person"] = "agent"
    """Whether an agent may run it, or only a person."""
    fill: tuple[str, ...] = ()
    """The placeholders in `argv`, such as FILE, that must be replaced before it is run."""

    @classmethod
    def of(cls, *words: object, by: Literal["agent", "person"] = "agent") -> Self:
        return cls(
            ("statemachines", *map(str, words)), by, tuple(str(word) for word in words if isinstance(word, Blank))
        )

    def __str__(self) -> str:
        return shlex.join(self.argv)


@frozen
class Reason:
    """One thing that stands in the way. A guard returns a reason to refuse an event.

    For example: `Reason("too-short", "120 of 300 words", fix="write more")`.
    """

    code: str
    """A short, stable name for programs to match on, such as "too-short"."""
    message: str
    """What is wrong, for a person to read."""
    fix: str = ""
    """What to do about it."""
    retryable: bool = False
    """Whether the same request may succeed later, with nothing done but waiting."""
    commands: tuple[Command, ...] = ()
    """The commands that `fix` mentions, as data and in the same order."""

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
    """The base class of every expected error. It lists all its causes, so that one attempt shows all there is to fix.

    The command line prints a failure without a traceback.

    Attributes:
        reasons: The causes, as a tuple of `Reason` values.
    """

    exit_code: ClassVar[int]
    """The status with which the command line exits."""
    details: Mapping[str, object] = {}
    """Anything else that a command's JSON output includes beside the reasons."""

    def __init__(self, *reasons: Reason) -> None:
        super().__init__(*reasons)
        self.reasons = tuple(dict.fromkeys(reasons))

    @property
    def codes(self) -> tuple[str, ...]:
        """The code of each reason, without repeats."""
        return tuple(dict.fromkeys(reason.code for reason in self.reasons))

    @property
    def retryable(self) -> bool:
        """Whether waiting can clear every one of the reasons."""
        return all(reason.retryable for reason in self.reasons)

    def __str__(self) -> str:
        return "\n".join(f"{r.code}: {r.message}" + (f" ({r.fix})" if r.fix else "") for r in self.reasons)


class Refused(Failure):
    """A rule refused the request, such as a guard or a state that does not take the event. The exit status is 1."""

    exit_code = 1


class InvalidInput(Failure):
    """An argument or a document is malformed. Each problem is a reason of its own. The exit status is 2."""

    exit_code = 2

    @classmethod
    def of(cls, *problems: str, fix: str | Command = "") -> Self:
        """Each problem starts with the path of the value at fault."""
        return cls(*(Reason.mended_by("invalid-input", problem, fix) for problem in problems))


class Unavailable(Failure):
    """The journal or the environment failed, as when a disk is full or a server is down. The exit status is 3."""

    exit_code = 3


class DefinitionError(InvalidInput, ValueError):
    """A machine is defined wrongly. This is raised where the machine or its `Worker` is built."""


def require(reasons: Iterable[Reason]) -> None:
    """Refuse if there is any reason to."""
    if unmet := tuple(reasons):
        raise Refused(*unmet)


def missing_extra(extra: str) -> Unavailable:
    """The optional dependencies (the pip extra) that this feature needs are installed."""
    fix = f'pip install "./statemachines[{extra}]" (the path of your clone)'
    return Unavailable(Reason("extra-missing", f"this needs the {extra} extra", fix))


def as_failure(error: Failure | OSError) -> Failure:
    return error if isinstance(error, Failure) else _io_error(error)


def _io_error(error: OSError) -> Unavailable:
    """The operating system lets the command read and write what it needs."""
    fix = "check the path, its permissions and the free space, then repeat the command"
    return Unavailable(Reason("io-error", str(error), fix))
