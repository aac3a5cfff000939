"""Ways forward, as commands that work when pasted."""

from shlex import join


def task_command(task: str, verb: str, *arguments: object) -> str:
    return join(["statemachines", "task", verb, "--id", task, *map(str, arguments)])


def dispatch_command(dispatch: str, verb: str, *arguments: object) -> str:
    return join(["statemachines", "dispatch", verb, "--dispatch", dispatch, *map(str, arguments)])


def advance(task: str) -> str:
    return task_command(task, "advance")


def claim(dispatch: str) -> str:
    return dispatch_command(dispatch, "claim", "--session", "by-hand", "--tool-use", dispatch)


def accept(task: str) -> str:
    return f"the Product Owner runs: {task_command(task, 'accept', '--statement', 'I tried it and accept it')}"


def recover(task: str) -> str:
    return task_command(task, "recover", "--reason", "the worker is no longer running")


def cancel(task: str) -> str:
    return task_command(task, "cancel", "--reason", "it cannot be finished")


def wait_or_recover(task: str) -> str:
    return f"wait for it to end; if its worker is gone, an operator runs: {recover(task)}"
