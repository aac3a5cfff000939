"""An outline says which type each part of a stored value had, where its JSON does not: "5.00" may be a `Decimal`.

It is a list of nodes, the whole value's first. A node is a name, the places of its parts in the list by their labels,
and then a record's class or a named tuple's fields. Parts that are plain JSON are left out.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from functools import cache
from types import NoneType
from typing import Any, NamedTuple, get_args, get_type_hints

from statemachines.kernel import codec
from statemachines.kernel.storing.kinds import (
    bare,
    class_of,
    fields_of,
    is_marker,
    is_record,
    item_kinds,
    members_of,
    tagged,
)
from statemachines.kernel.storing.leaves import leaf_of

_JSON, _UNION, _RECORD, _NAMED_TUPLE, _EACH = "plain JSON", "union", "record", "named tuple", "*"


class Node(NamedTuple):
    name: str
    parts: Mapping[str, Any] = {}
    spelling: str = ""


_PLAIN = Node(_JSON)


@cache
def outline_of(kind: Any) -> str:
    kinds, nodes = [kind], []
    places = {kind: 0}
    for each in kinds:
        name, parts, spelling = _node(each)
        parts = {label: part for label, part in parts.items() if _node(part) != _PLAIN}
        for part in parts.values():
            if places.setdefault(part, len(kinds)) == len(kinds):
                kinds.append(part)
        node = [name, {label: places[part] for label, part in parts.items()}]
        nodes.append([*node, spelling] if spelling else node)
    return codec.dumps(nodes).decode()


def check(plain: object, outline: str, kind: Any) -> None:
    """Raises `TypeError` if any part of a value that was stored with `outline` would be read as another type."""
    if outline == outline_of(kind):
        return
    before, after = _nodes(outline), _nodes(outline_of(kind))

    def walk(plain: Any, was: Node, now: Node, path: str) -> None:
        if plain is None:
            return
        if not isinstance(plain, dict | list):
            was, now = (_PLAIN if node.name == _UNION else node for node in (was, now))
        elif (was.name, now.name) == (_RECORD, _UNION) and was.spelling in now.parts:
            now = _part(after, now, was.spelling)
        if was.name != now.name:
            raise _changed(path, was.name, now.name)
        if was.name == _NAMED_TUPLE and not f"{now.spelling}, ".startswith(f"{was.spelling}, "):
            raise _changed(path, f"({was.spelling})", f"({now.spelling})")
        for label, item in _items(plain, was).items() if was.parts or now.parts else ():
            walk(item, _part(before, was, label), _part(after, now, label), f"{path}.{label}")

    walk(plain, before[0], after[0], "data")


def check_upgraded(stored: object, upgraded: object, outline: str, kind: Any) -> None:
    """Raises `TypeError` if the upgrades left a part alone that they had to convert.

    Not every change of type needs that: text that becomes a `Decimal` has the same JSON before and after.
    """
    if outline == outline_of(kind):
        return
    before, after = _nodes(outline), _nodes(outline_of(kind))

    def walk(old: Any, new: Any, was: Node, now: Node, path: str) -> None:
        if old is None or type(old) is not type(new):
            return
        if not isinstance(old, dict | list):
            members = {after[place].name for place in now.parts.values()} - {_JSON} if now.name == _UNION else ()
            is_garbled = old and (was.name == "bytes") != (now.name == "bytes")
            if old == new and (was.name in members or is_garbled):
                raise _changed(path, was.name, _JSON if now.name == _UNION else now.name)
            return
        if was.name == now.name == _NAMED_TUPLE and old == new:
            held, read = (dict(zip(node.spelling.split(", "), old, strict=False)) for node in (was, now))
            if any(name in held and held[name] != item for name, item in read.items()):
                raise _changed(path, f"({was.spelling})", f"({now.spelling})")
        if (was.name, now.name) == (_RECORD, _UNION):
            now = _part(after, now, was.spelling)
        items = _items(new, now)
        for label, item in _items(old, was).items():
            walk(item, items.get(label), _part(before, was, label), _part(after, now, label), f"{path}.{label}")

    walk(stored, upgraded, before[0], after[0], "data")


def _changed(path: str, was: str, now: str) -> TypeError:
    return TypeError(f"{path} was stored as {was}, and would be read as {now}")


def _nodes(outline: str) -> list[Node]:
    return [Node(*node) for node in codec.loads(outline)]


def _items(plain: Any, node: Node) -> dict[Any, Any]:
    if isinstance(plain, dict) and (wrapper := {"deque": "items", "tuple": "list"}.get(node.name)) in plain:
        plain = plain[wrapper]  # a bounded deque, or a list where any sequence will do
    return plain if isinstance(plain, dict) else dict(enumerate(plain))


def _part(nodes: list[Node], node: Node, label: object) -> Node:
    place = node.parts.get(str(label), node.parts.get(_EACH))
    return _PLAIN if place is None else nodes[place]


@cache
def _node(declared: Any) -> Node:
    """With types in place of places."""
    kind = bare(declared)
    cls, arguments = class_of(kind), get_args(kind)
    if leaf := leaf_of(cls):
        return Node(leaf.name)
    if members := [member for member in members_of(kind) if member is not NoneType]:
        return _node(members[0]) if len(members) == 1 else Node(_UNION, tagged(members))
    if not isinstance(cls, type) or cls is Any:
        return _PLAIN
    if is_record(cls):
        with suppress(NameError):  # of a record that can never be stored
            return Node(_RECORD, {field.name: field.kind for field in fields_of(kind)}, cls.__name__)
    if hasattr(cls, "__total__"):  # a TypedDict
        return Node(_JSON, get_type_hints(cls))
    if hasattr(cls, "_fields"):
        return Node(
            _NAMED_TUPLE, {str(place): part for place, part in enumerate(item_kinds(cls))}, ", ".join(cls._fields)
        )
    if issubclass(cls, Mapping):
        key, value = (*arguments, int if cls is Counter else Any, Any)[:2]
        by = "int" if bare(key) is int else _node(key).name
        name = _JSON if cls is dict or cls.__module__ == "collections.abc" else cls.__name__
        return Node(name if by == _JSON else f"{name} by {by}", {_EACH: value})
    if cls is tuple and ... not in arguments:
        return Node("tuple", {str(place): part for place, part in enumerate(arguments)})
    if issubclass(cls, Sequence | AbstractSet) and cls is not str:
        name = {"list": _JSON, "MutableSequence": _JSON, "Sequence": "tuple"}.get(cls.__name__, cls.__name__)
        return Node(name, {_EACH: arguments[0] if arguments else Any})
    return Node(_RECORD) if is_marker(cls) else _PLAIN


def forget() -> None:
    outline_of.cache_clear()
    _node.cache_clear()
