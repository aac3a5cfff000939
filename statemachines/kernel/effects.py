"""An effect is something that a state wants done outside the machine. The table says what, and a handler does it."""

from collections.abc import Callable, Hashable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

from attrs import frozen

from statemachines.kernel import makers
from statemachines.kernel.errors import DefinitionError
from statemachines.kernel.table import Addressed, Duty, state_name
from statemachines.kernel.timers import is_span

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")

_MAX_ERROR_CHARACTERS = 1000


@frozen
class GaveUp(Addressed):
    """The event that a machine gets when the last attempt at an effect has failed."""

    effect: str = ""
    """The name of the effect's class."""
    attempts: int = 0
    """How many attempts failed."""
    error: str = ""
    """The class and message of the last attempt's exception."""
    state: str = ""
    """The name of the state that asked for the effect."""


@frozen
class Retry:
    """How often an effect's handler is tried, and how long to pause between attempts. Pass it to `during`.

    Raises:
        DefinitionError: A value is out of range.
    """

    attempts: int = 5
    """How many calls may fail, the first included, before the machine gets `GaveUp`."""
    first: timedelta = timedelta(seconds=1)
    """The pause after the first failure."""
    factor: float = 2
    """Each pause is this many times as long as the one before."""
    longest: timedelta | None = None
    """The longest pause. By default it is an hour, or `first` if that is longer."""
    unless: tuple[type[BaseException], ...] = ()
    """Exception classes at which to give up at once, because trying again cannot help."""

    def __attrs_post_init__(self) -> None:
        if problems := [f"Retry: {problem}" for problem in self._problems()]:
            raise DefinitionError.of(*problems)

    @property
    def ceiling(self) -> timedelta:
        return max(self.first, timedelta(hours=1)) if self.longest is None else self.longest

    def pause(self, failures: int, error: BaseException) -> timedelta | None:
        """Before the next attempt, or None if there is to be none."""
        if failures >= self.attempts or isinstance(error, self.unless):
            return None
        try:
            return min(self.ceiling, self.first * float(self.factor) ** (failures - 1))
        except OverflowError:
            return self.ceiling if self.first else self.first

    def _problems(self) -> Iterator[str]:
        if not isinstance(self.attempts, int) or not 1 <= self.attempts < 2**31:
            yield f"attempts must be a whole number from 1 to {2**31 - 1:,}, not {self.attempts!r}"
        if not is_span(self.first):
            yield f"first must be a timedelta from zero to 100 years, not {self.first!r}"
        elif not is_span(self.ceiling) or self.ceiling < self.first:
            yield f"longest must be a timedelta from first to 100 years, not {self.longest!r}"
        if not isinstance(self.factor, int | float) or not self.factor >= 1:
            yield f"factor must be at least 1, not {self.factor!r}"
        if not isinstance(self.unless, tuple) or not all(isinstance(each, type) for each in self.unless):
            yield f"unless must be a tuple of exception classes, not {self.unless!r}"


@frozen
class Effect(Duty):
    """One `during` row."""

    state: Any
    make: Callable[[Any], object]
    retry: Retry

    @property
    def outcomes(self) -> tuple[type[Addressed], ...]:
        return (GaveUp,)

    @property
    def label(self) -> str:
        return " or ".join(self.declared() or self.apparent()) or getattr(self.make, "__name__", "an effect").strip(
            "<>"
        )

    def declared(self) -> list[str]:
        """The names of the classes that `make` is annotated to give. There are none if it does not say."""
        return makers.declared(self.make)

    def apparent(self) -> list[str]:
        """With no annotation: the names of the records in its code, if it names nothing else that could make one."""
        return makers.apparent(self.make)

    def __str__(self) -> str:
        return f"during({state_name(self.state)})"


def during(state: S, make: Callable[[D], object], *, retry: Retry = Retry()) -> Effect:
    """Return an effect row: each time an instance enters `state`, something is to be done outside the machine.

    A `Worker` passes the effect to the handler for its class, and sends the machine the event that the handler returns.
    The state also needs a row for `GaveUp`, which arrives if every attempt fails.

    Args:
        state: The state that asks for the effect. Leaving it cancels an effect that has not begun.
        make: A pure function of the instance's data. It returns the effect: a value that describes what to do, such as
            `Charge(cents=700)`.
        retry: How often to try a handler that raises.
    """
    if not makers.takes(make, 1):
        fix = "give a function that returns the effect, and pass its handler to the Worker"
        raise DefinitionError.of(f"during: has {make!r} where a function of the data belongs", fix=fix)
    if not isinstance(retry, Retry):
        raise DefinitionError.of(f"during: has {retry!r} where a Retry belongs")
    return Effect(state, make, retry)


def described(error: BaseException) -> str:
    """Short enough to store, and with nothing that a store would refuse."""
    try:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        text = type(error).__name__
    return text[:_MAX_ERROR_CHARACTERS].encode(errors="replace").decode().replace("\0", "?")
