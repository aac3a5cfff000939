"""The detached process that runs one check. It waits for its order on standard input.

The caller waits for all that happens before the command starts, so this imports almost nothing until then. What
it needs afterwards loads while the command runs.
"""

import ctypes
import marshal
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING

from statemachines.workspace.order import LOG, PID, STOP, Order
from statemachines.workspace.stamps import note_left_over

if TYPE_CHECKING:
    from psutil import Process

_PR_SET_CHILD_SUBREAPER = 36
_TICK_SECONDS = 0.05
GRACE_SECONDS = 2.0
"""How long what a check left running may go on, unless the check measures something."""


class ProcessTree:
    """A command and all its descendants, whose output goes to the log."""

    def __init__(self, folder: str, order: Order, adopts_orphans: bool) -> None:
        self.exit_code: int | None = None
        self.log_hash = sha256()
        self._folder, self._order, self._adopts_orphans = folder, order, adopts_orphans
        self._stop_asked = False
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stop_asked", True))

    def start(self) -> None:
        order = self._order
        if order["objection"]:
            raise ValueError(order["objection"])
        self._log = open(f"{self._folder}/{LOG}", "wb")  # noqa: SIM115
        # A pipe and not the log itself, which `> /dev/stderr` in a script would empty.
        self._output, sink = os.pipe()
        self._leader = subprocess.Popen(
            order["launch"]["command"],
            cwd=order["cwd"],
            env={**order["launch"]["environment"], "PWD": order["cwd"]},
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        self._pid = self._leader.pid
        os.close(sink)
        self._watched = [self._output, self._signals]

    def finish(self) -> tuple[str, str]:
        """Wait until no process is left, or the grace for stragglers is over. Gives the ending and its detail."""
        limit = self._order["timeout_ms"]
        deadline, grace_ends = time.monotonic() + limit / 1000, None
        try:
            with open(f"{self._folder}/{PID}", "w") as file:
                file.write(str(self._pid))
            while self._reap():
                if self._stop_asked or os.path.exists(f"{self._folder}/{STOP}"):
                    return "stopped", "it was asked to stop"
                if self._log.tell() > (most := self._order["max_log_bytes"]):
                    return "stopped", f"its output passed the limit of {most:,} bytes"
                if self.exit_code is not None and not self._order["measurements"]:
                    grace_ends = grace_ends or min(deadline, time.monotonic() + GRACE_SECONDS)
                    if time.monotonic() >= grace_ends:
                        break
                    self._copy_output(_TICK_SECONDS)
                    continue
                if (left := deadline - time.monotonic()) <= 0:
                    who = "it was" if self.exit_code is None else "it exited, but processes that it started were"
                    return "timed-out", f"{who} still running after {limit:,} ms"
                self._copy_output(min(left, _TICK_SECONDS))
        finally:
            if self._reap():
                from statemachines.workspace.processes import end_all

                end_all(self._processes)
                self._reap()
            for _ in range(64):  # all that a pipe can hold, and no more: a server outside the tree may have its end
                self._copy_output(0)
            os.fsync(self._log)
        assert self.exit_code is not None
        return "exited", f"it was ended by signal {-self.exit_code}" if self.exit_code < 0 else ""

    def _copy_output(self, timeout: float) -> None:
        for ready in select.select(self._watched, [], [], timeout)[0]:
            if not (block := os.read(ready, 2**16)):
                self._watched.remove(ready)
            elif ready == self._output:
                self._log.write(block)
                self._log.flush()
                self.log_hash.update(block)

    def _reap(self) -> bool:
        """Collect the processes that have ended, and say whether any is left."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self.exit_code is None:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])
            return True
        return not self._adopts_orphans and bool(self._processes())

    def _processes(self) -> "set[Process]":
        from statemachines.workspace import processes

        return processes.descendants() if self._adopts_orphans else processes.of_job(self._order["marker"], self._pid)


def _adopt_orphans() -> bool:
    """Have Linux make us the parent of every descendant whose own parent ends, so that none can slip away."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def supervise(folder: str, lock: int) -> None:
    os.set_inheritable(lock, False)
    adopts_orphans = _adopt_orphans()
    try:
        order: Order | None = marshal.load(sys.stdin.buffer)
    except (EOFError, ValueError):
        order = None
    if order:
        left_over = note_left_over(order["measurements"])
        tree, began = ProcessTree(folder, order, adopts_orphans), time.monotonic()
        ending, detail = _run(tree, order)
        duration_ms = round((time.monotonic() - began) * 1000)

    from statemachines.workspace.outcome import conclude
    from statemachines.workspace.publishing import publish

    if not order:
        publish(folder, "not-started", None, "its caller ended before starting it")
        return
    conclude(folder, order, left_over, ending, tree.exit_code, detail, duration_ms, tree.log_hash.hexdigest())
    os.close(lock)
    if order["afterwards"]:
        os.chdir(order["root"])
        os.execvp(order["afterwards"][0], order["afterwards"])


def _run(tree: ProcessTree, order: Order) -> tuple[str, str]:
    try:
        tree.start()
    except (OSError, ValueError) as error:
        return "not-started", _why_not_started(order, error)
    threading.Thread(target=_load_what_comes_after).start()
    return tree.finish()


def _load_what_comes_after() -> None:
    import_module("statemachines.workspace.outcome")
    import_module("statemachines.workspace.source.inventory")


def _why_not_started(order: Order, error: Exception) -> str:
    program = order["launch"]["command"][0]
    if order["objection"]:
        return order["objection"]
    if not os.path.isdir(order["checkout"]):
        return f"the checkout {order['checkout']} is not there"
    if not os.path.isdir(order["cwd"]):
        return f"its folder {order['cwd']} is not there"
    if isinstance(error, FileNotFoundError):
        hint = "; there is no shell, so give each word as an argument of its own" if " " in program else ""
        return f"the program {program!r}, or the interpreter on its first line, was not found{hint}"
    return f"the program {program!r} cannot run: {getattr(error, 'strerror', error)}"


def main() -> None:
    if os.fork():  # no longer the caller's child, for it to wait for or to take down with its own tree
        os._exit(0)
    supervise(sys.argv[1], int(sys.argv[2]))
