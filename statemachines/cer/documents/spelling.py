"""How CER's documents spell their keys and their roots."""

import posixpath
from typing import Any

from attrs import Attribute

from statemachines.kernel.documents import spelt


def snake_keys(_: type, fields: "list[Attribute[Any]]") -> "list[Attribute[Any]]":
    """A field transformer for the documents that CER spells in snake_case."""
    return [field if field.metadata else field.evolve(metadata=spelt(field.name)) for field in fields]


def root_key(root: str) -> str:
    """One spelling of a root, which may be on another host and so is never looked up."""
    return posixpath.normpath(root.replace("\\", "/"))
