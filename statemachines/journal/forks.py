"""A forked child inherits its parent's connections, and must give them up before it opens any of its own.

It can do that only with connections that no thread was inside at the fork, so a fork waits for calls under way.
"""

import os
import threading
from typing import Any, Protocol
from weakref import WeakSet


class Inherited(Protocol):
    def disown(self) -> None:
        """Let go, in a child, with no effect on the parent."""


class Writer(Protocol):
    def suspend(self) -> None:
        """Leave no transaction that a child would have to roll back."""


_writers: WeakSet[Writer] = WeakSet()
_held: WeakSet[Inherited] = WeakSet()
_locks: WeakSet[Any] = WeakSet()
_forking = threading.RLock()
_taken: list[Any] = []


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.no_fork = threading.RLock()
        """While it is held, no other thread forks."""
        with _forking:
            _locks.add(self.no_fork)


thread = _ThisThread()


def disown_in_children(resource: Inherited) -> None:
    _held.add(resource)


def suspend_before_forks(writer: Writer) -> None:
    _writers.add(writer)


def _before() -> None:
    _forking.acquire()
    _taken[:] = _locks
    for lock in _taken:
        lock.acquire()
    for writer in _writers:
        writer.suspend()


def _after() -> None:
    while _taken:
        _taken.pop().release()
    _forking.release()


def _in_child() -> None:
    _after()
    for resource in [*_held]:
        resource.disown()
    _held.clear()
    _writers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
