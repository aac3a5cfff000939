"""`statemachines worker`."""

import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from inspect import isfunction

import click

from statemachines.cli.output import Command, printable, prints_aside, show
from statemachines.kernel.errors import DefinitionError, InvalidInput
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.operations import catalogue
from statemachines.operations.machines import stored
from statemachines.operations.project import Project
from statemachines.runtime.worker import Worker

_SIGNALS = signal.SIGINT, signal.SIGTERM


@click.command(cls=Command)
@click.argument("references", metavar="MODULE:ATTRIBUTE", nargs=-1, required=True)
@click.option("--drain", is_flag=True, help="Do all that is due, and then exit.")
@click.option("--verbose", is_flag=True, help="Log each timer and effect, not only trouble.")
def worker(references: tuple[str, ...], drain: bool, verbose: bool) -> None:
    """Run your machines' timers and effects until stopped.

    Name a `Worker`, or a function that returns one, as module:attribute. You can instead name machines that need no
    handlers, such as TOML files. Those run on this project's journal.

    On Ctrl-C or SIGTERM it lets the running handlers finish. A second signal ends it at once.
    """
    with prints_aside(), ExitStack() as stack:
        found = _worker(references, stack)
        if not logging.getLogger().hasHandlers():  # unless the module has set logging up
            (handler := logging.StreamHandler()).setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
            logging.getLogger().addHandler(handler)
        logging.getLogger("statemachines").setLevel(logging.DEBUG if verbose else logging.INFO)
        _work(found, drain)
    show({"machines": [*found.machines]}, "The worker has stopped.")


def _worker(references: Sequence[str], stack: ExitStack) -> Worker:
    found = [*map(_named, references)]
    if machines := [stored(each) for each in found if isinstance(each, Lifecycle)]:
        if len(machines) == len(found):
            try:
                return Worker(stack.enter_context(Project.open()).ensure(), machines)
            except DefinitionError as error:
                fix = "build a Worker with its handlers in Python, and name that, as in service:worker"
                raise DefinitionError.of(*(reason.message for reason in error.reasons), fix=fix) from None
    elif len(found) == 1 and isinstance(found[0], Worker):
        return found[0]
    raise InvalidInput.of("MODULE:ATTRIBUTE: must be one Worker, or only machines")


def _named(reference: str) -> object:
    if catalogue.is_file(reference):
        return catalogue.lifecycle(reference)
    if ":" not in reference:
        raise InvalidInput.of(f"{reference}: is not MODULE:ATTRIBUTE", fix="name a Worker, as in shop:worker")
    found = catalogue.imported(reference, "a Worker", for_good=True)
    if not isinstance(found := found() if isfunction(found) else found, Worker | Lifecycle):
        raise InvalidInput.of(f"{reference}: is a {type(found).__name__}, not a Worker or a function that gives one")
    return found


def _work(found: Worker, drain: bool) -> None:
    def stop(*_: object) -> None:
        found.stop()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        (found.drain if drain else found.run)()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
