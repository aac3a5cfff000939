"""Small things that several of the protocol's files share."""

import posixpath
from typing import Any

from attrs import Attribute

from statemachines.kernel.documents import spelt
from statemachines.kernel.errors import Reason


def snake_keys(_: type, fields: "list[Attribute[Any]]") -> "list[Attribute[Any]]":
    """A field transformer for the documents that CER spells in snake_case."""
    return [field if field.metadata else field.evolve(metadata=spelt(field.name)) for field in fields]


def only_if(holds: object) -> Reason | None:
    """The machine's current state takes this event.

    For a guard that picks between rows. The last row takes the rest, so nobody is shown this reason.
    """
    return None if holds else Reason("wrong-state", "another row applies")


def root_key(root: str) -> str:
    """One spelling of a root, which may be on another host and so is never looked up."""
    return posixpath.normpath(root.replace("\\", "/"))
