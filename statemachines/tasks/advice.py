"""Ways forward, as commands that work when pasted."""

from statemachines.evidence.wording import command


def task_command(task: str, verb: str, *arguments: object) -> str:
    return command("task", verb, "--id", task, *arguments)


def dispatch_command(dispatch: str, verb: str, *arguments: object) -> str:
    return command("dispatch", verb, "--dispatch", dispatch, *arguments)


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


def tolerate(task: str) -> str:
    return task_command(task, "tolerate", "--reason", "it was failing before this task")


def skip_baseline(task: str) -> str:
    return task_command(task, "skip-baseline", "--reason", "the check cannot run on the starting source")


def adopt_settings(task: str) -> str:
    return task_command(task, "adopt-settings")
