"""`statemachines worker`."""

import logging
import signal

import click

from statemachines.cli.output import Command, printable, prints_aside, show
from statemachines.kernel.errors import InvalidInput
from statemachines.operations import catalogue
from statemachines.runtime.worker import Worker

_SIGNALS = signal.SIGINT, signal.SIGTERM


@click.command(cls=Command)
@click.argument("reference", metavar="MODULE:ATTRIBUTE")
@click.option("--drain", is_flag=True, help="Do all that is due, and then exit.")
@click.option("--verbose", is_flag=True, help="Log each timer and effect, not only trouble.")
def worker(reference: str, drain: bool, verbose: bool) -> None:
    """Run a Worker, or the one that a function gives, until Ctrl-C or SIGTERM.

    It then lets the handlers under way finish. A second signal ends it at once.
    """
    with prints_aside():
        found = _worker(reference)
        if not logging.getLogger().hasHandlers():  # unless the module has set logging up
            (handler := logging.StreamHandler()).setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
            logging.getLogger().addHandler(handler)
        logging.getLogger("statemachines").setLevel(logging.DEBUG if verbose else logging.INFO)
        _work(found, drain)
    show({"machines": [*found.machines]}, "The worker has stopped.")


def _worker(reference: str) -> Worker:
    if ":" not in reference:
        raise InvalidInput.of(f"{reference}: is not MODULE:ATTRIBUTE", fix="name a Worker, as in shop:worker")
    found = catalogue.imported(reference, "a Worker", for_good=True)
    if not isinstance(found := found() if callable(found) else found, Worker):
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
