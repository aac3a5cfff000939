"""The platform's own list of threads, and the titles by which people and controllers find roles in it."""

import re
from collections.abc import Iterator

from attrs import frozen

from statemachines.cer.documents.spelling import root_key
from statemachines.kernel.documents import Text

CONTROLLER = "C"
_TITLE = re.compile(r"(?:🚀 (?P<controller>C)|[ER][0-9]+):(?P<number>[0-9]{2,9})(?P<tick>✓)?｜")


@frozen
class Listed:
    thread_id: Text
    target_root: Text
    title: str = ""
    tag: str = ""
    """The tag of the create that made it, where the platform keeps one."""
    closed: bool = False
    """For a controller: it was read back as closed or handed off."""

    @property
    def cycle(self) -> int:
        parts = _TITLE.match(self.title)
        return int(parts["number"]) if parts else 0

    @property
    def controls(self) -> bool:
        parts = _TITLE.match(self.title)
        return bool(parts and parts["controller"] and not parts["tick"] and not self.closed)


@frozen
class Listing:
    complete: bool
    """Whether it was read to its last page."""
    threads: tuple[Listed, ...] = ()
    unreadable_hosts: tuple[Text, ...] = ()

    @property
    def gap(self) -> str | None:
        """Why it proves no absence."""
        if self.unreadable_hosts:
            return f"the listing lacks {', '.join(self.unreadable_hosts)}"
        return None if self.complete else "the listing was cut off"

    def at(self, root: str) -> Iterator[Listed]:
        return (thread for thread in self.threads if root_key(thread.target_root) == root)

    def highest_cycle(self, root: str) -> int:
        return max((thread.cycle for thread in self.at(root)), default=0)


def label(number: int) -> str:
    """A cycle's number as titles show it, which is also its id."""
    return f"{number:02}"


def title(role: str, number: int, name: str, *, ticked: bool = False) -> str:
    return f"{'🚀 ' * (role == CONTROLLER)}{role}:{label(number)}{'✓' * ticked}｜{' '.join(name.split())}"
