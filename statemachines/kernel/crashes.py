"""An exception that nobody expected, as a failure that says where to look."""

from itertools import dropwhile
from traceback import walk_tb
from types import CodeType, FrameType

from statemachines.kernel.errors import Reason, Unavailable

_STEPPING = tuple(f"{__package__}.{name}" for name in ("lifecycle", "table", "charts.statechart"))
_ADOPTING = f"{__package__}.adopting", "transitions."


def crashed(error: BaseException) -> Unavailable:
    """The failure to show for `error`, which names the line at fault."""
    stack = [*walk_tb(error.__traceback__)]
    frames = [(frame.f_code, line) for frame, line in stack]
    # The line of the rule itself tells more than one in a library that it called.
    from_step = dropwhile(lambda frame: not _is_in(frame, _STEPPING), (frame for frame, _ in stack))
    if rule := next((frame.f_code for frame in from_step if not _is_in(frame, _STEPPING + _ADOPTING)), None):
        frames = [(code, line) for code, line in frames if code.co_filename == rule.co_filename]
    return Unavailable(_raised(error, *frames[-1]))


def _is_in(frame: FrameType, modules: tuple[str, ...]) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(modules)


def _raised(error: BaseException, code: CodeType, line: int) -> Reason:
    """No guard, reducer or other code raises an exception."""
    message = f"{code.co_name} raised {type(error).__name__} at {code.co_filename}, line {line}: {error}"
    return Reason("crash", message, "mend that code; the transaction that it was part of changed nothing")
