"""How a store can fail, each with its remedy. `where` is a path, or a URL without its password."""

from statemachines.kernel.errors import Blank, Command, Reason, Unavailable

RESTORE = Command.of("journal", "import", "--file", Blank("BACKUP"), by="person")
START_OVER = "once the journal is moved aside,", RESTORE


def missing(where: str) -> Unavailable:
    """The journal exists."""
    way = "to restore it,", RESTORE, "to start an empty one,", Command.of("init", by="person")
    return Unavailable(Reason.mended_by("journal-missing", f"there is no journal at {where}", *way))


def damaged(where: str, detail: object) -> Unavailable:
    """The journal's file is intact, and really is a journal."""
    return Unavailable(Reason.mended_by("journal-damaged", f"{where} is damaged: {detail}", *START_OVER))


def too_new(where: str, found: int) -> Unavailable:
    """The journal's format is one that this release reads."""
    message = f"{where} has format {found}, which is newer than this release reads"
    return Unavailable(Reason("journal-too-new", message, "upgrade agent-statemachines"))


def unwritable(where: str, detail: object) -> Unavailable:
    """The journal's disk has room, and this user may write there."""
    fix = "free some disk space, or give this user write access to the journal and its folder; then repeat the command"
    return Unavailable(Reason("journal-unwritable", f"cannot use {where}: {detail}", fix))


def busy(where: str) -> Unavailable:
    """No other transaction keeps the journal locked for longer than the `timeout` of a write."""
    fix = "repeat the command; if it fails again, end the program that keeps a transaction open"
    return Unavailable(Reason("journal-busy", f"another transaction is holding {where}", fix, retryable=True))


def crowded(where: str) -> Unavailable:
    """The journal's server has room for another connection."""
    fix = "repeat the command; if it fails again, raise the server's max_connections or put a pooler before it"
    return Unavailable(Reason("journal-crowded", f"{where} takes no more connections", fix, retryable=True))


def cut_off(where: str, detail: str) -> Unavailable:
    """The `-wal` and `-shm` files beside the journal stay in place, and are shared by all that have it open."""
    fix = "leave those files alone and use one path; repeat the command, after ending other programs if it fails again"
    return Unavailable(Reason("journal-cut-off", f"{where} is cut off from its log: {detail}", fix, retryable=True))


def inherited(where: str) -> Unavailable:
    """A transaction ends in the process that began it."""
    message = f"this transaction on {where} began before a fork, and is the parent's"
    return Unavailable(Reason("journal-inherited", message, "open the journal again in the child"))


def unreachable(where: str, detail: object) -> Unavailable:
    """The journal's server answers."""
    fix = "check the server and the URL, then repeat; a command with the same key takes effect only once"
    return Unavailable(Reason("journal-unreachable", f"cannot reach {where}: {detail}", fix, retryable=True))


class Closed(RuntimeError):
    """A journal was used after `close`."""


class NotBrief(BaseException):
    """A transaction that was begun as brief needs a second lock, or took so long that it was cut off. It runs again.

    It is no `Exception`, so that a guard which reads the journal cannot take it for an answer.
    """


class Deadlock(Unavailable):
    """The server undid this transaction so that another could go on."""


def deadlock(where: str) -> Deadlock:
    """Two transactions do not each wait for an instance that the other holds."""
    fix = "repeat the transaction; Journal.atomically does that for you"
    return Deadlock(Reason("journal-deadlock", f"two transactions on {where} waited for each other", fix, True))
