"""Ways forward, as commands that work when pasted."""

from collections.abc import Iterable

from statemachines.kernel.errors import Blank, Command

FILE = Blank("FILE")


def tag(dispatch: str) -> str:
    """What a worker's prompt begins with."""
    return f"[NCCGS-DISPATCH:{dispatch}]"


def task_command(task: str, verb: str, *arguments: object) -> Command:
    return Command.of("task", verb, "--id", task, *arguments)


def operator_command(task: str, verb: str, *arguments: object) -> Command:
    return Command.of("task", verb, "--id", task, *arguments, by="person")


def dispatch_command(dispatch: str, verb: str, *arguments: object) -> Command:
    return Command.of("dispatch", verb, "--dispatch", dispatch, *arguments, by="person")


def advance(task: str) -> Command:
    return task_command(task, "advance")


def run(task: str) -> Command:
    return task_command(task, "run")


def reserve(task: str, *arguments: object) -> Command:
    return task_command(task, "reserve", *arguments)


def repair(task: str) -> Command:
    return reserve(task, "--purpose", "repair")


def review_with_evidence(task: str) -> Command:
    return reserve(task, "--kind", "review", "--cite", FILE)


def name_paths(task: str) -> Command:
    return reserve(task, "--write", Blank("PATH"))


def widen(task: str, paths: Iterable[str]) -> Command:
    return task_command(task, "widen", *writing(paths))


def writing(paths: Iterable[str]) -> tuple[str, ...]:
    """Spelled so that none can be taken for an option, or for a placeholder."""
    spelled = [f"./{path}" if path.startswith("-") or path.isupper() else path for path in paths]
    return ("--write", *spelled) if spelled else ()


def claim(dispatch: str) -> Command:
    return dispatch_command(dispatch, "claim", "--session", "by-hand", "--tool-use", dispatch)


def reject(task: str) -> Command:
    return operator_command(task, "reject", "--statement", Blank("TEXT"))


def accept(task: str, subject: str) -> Command:
    """It names the work, which may change between the reading and the pasting."""
    named = ("--snapshot", subject[:12]) if subject else ()
    return operator_command(task, "accept", *named, "--statement", Blank("TEXT"))


def recover(task: str) -> Command:
    return operator_command(task, "recover", "--reason", "the worker is no longer running")


def cancel(task: str) -> Command:
    return operator_command(task, "cancel", "--reason", "it cannot be finished")


def wait_or_recover(task: str) -> tuple[str, Command]:
    return "wait for it to end; if its worker is gone,", recover(task)


def tolerate(task: str) -> Command:
    return operator_command(task, "tolerate", "--reason", "it was failing before this task")


def skip_baseline(task: str) -> Command:
    return operator_command(task, "skip-baseline", "--reason", "the check cannot run on the starting source")


def adopt_settings(task: str) -> Command:
    return operator_command(task, "adopt-settings")
