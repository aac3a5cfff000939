"""A person at a long command: each step as it happens, a question when there is a terminal, and stopping."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from statemachines.cli.output import format_reasons, printable, say, show, wants_json
from statemachines.kernel.errors import Command, Reason
from statemachines.operations import clients


def show_step(line: str) -> None:
    click.echo("\r\x1b[K" * sys.stderr.isatty() + printable(" ".join(line.split())[:400]), err=True)


def put_question(reasons: Sequence[Reason]) -> bool:
    """Only a command that is chosen by its number is a decision. Gives whether one was carried out."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()) or clients.surrounding():
        return False
    offered = (command for reason in reasons for command in reason.commands)
    choices = list(dict.fromkeys(command for command in offered if command.argv[1:3] != ("task", "run")))
    if not choices:
        return False
    listed = (f"  {number}  {command}" for number, command in enumerate(choices, 1))
    say("\n".join(["", "A person must decide:", format_reasons(reasons), "", "  0  stop here", *listed]), err=True)
    while number := click.prompt("Which", 0, type=click.IntRange(0, len(choices)), err=True):
        program = [sys.executable, "-P", "-m", "statemachines"]
        if subprocess.run([*program, *_filled(choices[number - 1])], stdout=subprocess.DEVNULL).returncode == 0:
            return True
    return False


def _filled(command: Command) -> list[str]:
    given = {blank: click.prompt(blank, err=True) for blank in command.fill}
    return [given.get(word, word) for word in command.argv[1:]]


def _interrupted() -> Reason:
    """The command runs to its end, and is not stopped by Ctrl-C or a signal."""
    return Reason("interrupted", "it was stopped, and so was its agent", "resume it with its --id")


@contextmanager
def attended() -> Iterator[dict[str, object]]:
    """Gives a verb's callbacks. `kill` and a closed terminal act as Ctrl-C does, unless they are ignored."""
    ending = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in ending if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield {"on_step": show_step, "on_question": put_question}
    except (KeyboardInterrupt, click.Abort):
        if wants_json():
            show({"reasons": [_interrupted()]}, "")
        raise
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
