"""An exception that nobody expected, as a failure that says where to look."""

from itertools import dropwhile
from traceback import walk_tb
from types import CodeType

from statemachines.kernel.errors import Reason, Unavailable
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import reasons_in

_CALLERS_OF_RULES = Lifecycle.step.__code__, reasons_in.__code__


def crashed(error: BaseException) -> Unavailable:
    """The failure to show for `error`, which names the line at fault."""
    frames = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    # The line of the rule itself tells more than one in a library that it called.
    from_step = dropwhile(lambda frame: frame[0] is not Lifecycle.step.__code__, frames)
    if rule := next((code for code, _ in from_step if code not in _CALLERS_OF_RULES), None):
        frames = [(code, line) for code, line in frames if code.co_filename == rule.co_filename]
    return Unavailable(_raised(error, *frames[-1]))


def _raised(error: BaseException, code: CodeType, line: int) -> Reason:
    """No guard, reducer or other code raises an exception."""
    message = f"{code.co_name} raised {type(error).__name__} at {code.co_filename}, line {line}: {error}"
    return Reason("crash", message, "mend that code; the transaction that it was part of changed nothing")
