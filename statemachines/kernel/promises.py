"""A promise is a function that returns whether it is kept, and has that sentence as its docstring."""

from collections.abc import Callable, Generator, Iterable, Iterator
from inspect import unwrap

from statemachines.kernel.errors import Reason

Promise = Callable[..., object]


def breach(promise: Promise, *worlds: object) -> str | None:
    """None if it is kept, and otherwise what it has to say, which may be nothing.

    An answer that is true only as any object is, such as a `Reason` or a message, must never pass for a yes.
    """
    answer = promise(*worlds)
    if isinstance(answer, Generator):
        answer = _outcome(answer)
    if answer is True:
        return None
    if answer is None:
        return " (it returned None, and only True keeps a promise)"
    if not answer:
        return ""
    answers = [*answer] if isinstance(answer, Iterable) and not isinstance(answer, str) else [answer]
    if isinstance(answer, Iterator) and not answers:
        return None
    if reasons := [each for each in answers if isinstance(each, Reason)]:
        return "".join(f" ({reason.code}: {reason.message})" for reason in reasons)
    raise TypeError(f"promise {name_of(promise)} gave {answer!r:.80}; it returns a bool or a Reason, or yields Reasons")


def _outcome(answers: Generator[object, None, object]) -> object:
    """What it yields, or else what it returns."""
    yielded = []
    try:
        while True:
            yielded.append(next(answers))
    except StopIteration as end:
        return yielded or end.value is None or end.value


def name_of(function: Promise) -> str:
    return getattr(function, "__name__", repr(function))


def sentence(function: Promise) -> str:
    """The first line of its docstring, or else its name."""
    if name_of(function) == "<lambda>" and not function.__doc__:
        return f"the lambda in line {unwrap(function).__code__.co_firstlineno}"
    return (function.__doc__ or "").strip().partition("\n")[0] or name_of(function)
