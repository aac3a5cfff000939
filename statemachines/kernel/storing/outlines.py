"""An outline says which type each part of a stored value had, where its JSON does not: "5.00" may be a `Decimal`.

It is a list of nodes, the whole value's first. A node is a name, and the places of its parts in the list, by their
labels. Parts that are plain JSON are left out.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from functools import cache
from types import NoneType
from typing import Any, get_args, get_type_hints

from statemachines.kernel import codec
from statemachines.kernel.storing.kinds import bare, class_of, fields_of, is_marker, is_record, item_kinds, members_of
from statemachines.kernel.storing.leaves import leaf_of

Node = tuple[str, dict[str, Any]]

_JSON, _UNION, _EACH = "plain JSON", "union", "*"
_PLAIN: Node = (_JSON, {})


@cache
def outline_of(kind: Any) -> str:
    kinds, nodes = [kind], []
    places = {kind: 0}
    for each in kinds:
        name, parts = _node(each)
        parts = {label: part for label, part in parts.items() if _node(part) != _PLAIN}
        for part in parts.values():
            if places.setdefault(part, len(kinds)) == len(kinds):
                kinds.append(part)
        nodes.append((name, {label: places[part] for label, part in parts.items()}))
    return codec.dumps(nodes).decode()


def check(plain: object, outline: str, kind: Any) -> None:
    """Raises `TypeError` if any part of a value that was stored with `outline` would be read as another type."""
    if outline == outline_of(kind):
        return
    before, after = codec.loads(outline), codec.loads(outline_of(kind))

    def walk(plain: Any, was: Node, now: Node, path: str) -> None:
        if plain is None:
            return
        if not isinstance(plain, dict | list):
            was, now = (_PLAIN if node[0] == _UNION else node for node in (was, now))
        if was[0] != now[0]:
            raise TypeError(f"{path} was stored as {was[0]}, and would be read as {now[0]}")
        if was[1] or now[1]:
            for label, item in plain.items() if isinstance(plain, dict) else enumerate(plain):
                if was[0] == "deque" and isinstance(plain, dict):  # a bounded one
                    walk(plain["items"], was, now, path)
                    break
                walk(item, _part(before, was, label), _part(after, now, label), f"{path}.{label}")

    walk(plain, before[0], after[0], "data")


def _part(nodes: list[Node], node: Node, label: object) -> Node:
    place = node[1].get(str(label), node[1].get(_EACH))
    return _PLAIN if place is None else nodes[place]


@cache
def _node(declared: Any) -> Node:
    """With types in place of places."""
    kind = bare(declared)
    cls, arguments = class_of(kind), get_args(kind)
    if leaf := leaf_of(cls):
        return leaf.name, {}
    if members := [member for member in members_of(kind) if member is not NoneType]:
        return _node(members[0]) if len(members) == 1 else (_UNION, {class_of(each).__name__: each for each in members})
    if not isinstance(cls, type) or cls is Any:
        return _PLAIN
    if is_record(cls):
        with suppress(NameError):  # of a record that can never be stored
            return "record", {field.name: field.kind for field in fields_of(kind)}
    if hasattr(cls, "__total__"):  # a TypedDict
        return _JSON, get_type_hints(cls)
    if hasattr(cls, "_fields"):
        return "named tuple", {str(place): part for place, part in enumerate(item_kinds(cls))}
    if issubclass(cls, Mapping):
        key, value = (*arguments, int if cls is Counter else Any, Any)[:2]
        by = "int" if key is int else _node(key)[0]
        name = _JSON if cls is dict or cls.__module__ == "collections.abc" else cls.__name__
        return name if by == _JSON else f"{name} by {by}", {_EACH: value}
    if cls is tuple and ... not in arguments:
        return "tuple", {str(place): part for place, part in enumerate(arguments)}
    if issubclass(cls, Sequence | AbstractSet) and cls is not str:
        name = {"list": _JSON, "MutableSequence": _JSON, "Sequence": "tuple"}.get(cls.__name__, cls.__name__)
        return name, {_EACH: arguments[0] if arguments else Any}
    return ("record", {}) if is_marker(cls) else _PLAIN


def forget() -> None:
    outline_of.cache_clear()
    _node.cache_clear()
