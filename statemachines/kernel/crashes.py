"""An exception that nobody expected, as a failure that says where to look."""

from statemachines.kernel.errors import Reason, Unavailable
from statemachines.kernel.lifecycle import Lifecycle


def crashed(error: BaseException) -> Unavailable:
    """No guard, reducer or other code raises an exception."""
    from traceback import walk_tb

    frames = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    codes = [code for code, _ in frames]
    # The line of the rule itself tells more than one in a library that it called.
    if Lifecycle.step.__code__ in codes[:-1]:
        rule = codes[codes.index(Lifecycle.step.__code__) + 1]
        frames = [(code, line) for code, line in frames if code.co_filename == rule.co_filename]
    code, line = frames[-1]
    message = f"{code.co_name} raised {type(error).__name__} at {code.co_filename}, line {line}: {error}"
    return Unavailable(Reason("crash", message, "mend that code; the transaction that it was part of changed nothing"))
