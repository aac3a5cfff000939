"""Lets a coroutine's cancellation reach a verb that is running on a thread."""

from contextvars import ContextVar
from threading import Event

CANCELLED: ContextVar[Event | None] = ContextVar("cancelled", default=None)


class Cancelled(BaseException):
    """Ends a verb between two commands. Nobody is waiting for it any more."""


def stop_if_cancelled() -> None:
    if (cancelled := CANCELLED.get()) and cancelled.is_set():
        raise Cancelled
