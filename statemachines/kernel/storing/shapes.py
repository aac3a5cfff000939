"""A cattrs converter that coerces nothing, so a changed type is noticed. Later releases must read what it writes."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableSet, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from enum import Enum
from functools import cache
from types import GenericAlias, NoneType
from typing import Any, Literal, NamedTuple, NewType, get_args

from cattrs import Converter
from cattrs.fns import identity

from statemachines.kernel import codec
from statemachines.kernel.storing import records
from statemachines.kernel.storing.kinds import (
    SCALARS,
    bare,
    class_of,
    is_marker,
    is_record,
    item_kinds,
    members_of,
    tagged,
)
from statemachines.kernel.storing.leaves import OFFSET_NAME, Leaf, expect, leaf_of
from statemachines.kernel.storing.likeness import difference

_IntKey = NewType("_IntKey", int)
_ALSO_TAKES: dict[type, type] = {float: int, int: bool}


class Shape(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any, Any], Any]


class Shapes(Converter):
    """For stored values. Every part of a value comes back here, so that a type has one shape wherever it stands."""

    def __init__(self, *, stored: bool = True, detailed: bool = False, loose: bool = False, gist: bool = False) -> None:
        """What is not `stored` was typed in, and may hold a `Decimal` for any number with a point.

        A `loose` union holds any scalar, as in format 1. The `gist` leaves out what a repeat need not match.
        """
        self._stored, self._loose, self._gist = stored, loose, gist
        self.of = cache(self._shape)
        super().__init__(detailed_validation=detailed, forbid_extra_keys=True)

    def get_structure_hook(self, type: Any, cache_result: bool = True) -> Callable[[Any, Any], Any]:
        return self.of(type).read

    def get_unstructure_hook(self, type: Any, cache_result: bool = True) -> Callable[[Any], Any]:
        return self.of(type).write

    def _shape(self, declared: Any) -> Shape:
        if declared is _IntKey:
            return Shape(str, lambda plain, _: int(plain))
        kind = bare(declared)
        cls = class_of(kind)
        if leaf := leaf_of(cls):
            return self._leaf(leaf)
        if kind is Any:
            return Shape(identity, lambda plain, _: plain if self._stored else _with_floats(plain))
        if kind in (*SCALARS, NoneType):
            return self._scalar(kind)
        if members := members_of(kind):
            return self._union(members)
        if cls is Literal:
            return _one_of(get_args(kind))
        if is_record(cls):
            return Shape(
                records.writer(kind, self, notes_unset=not self._gist), records.reader(kind, self, stored=self._stored)
            )
        if isinstance(cls, type) and issubclass(cls, Mapping | Sequence | AbstractSet):
            return self._collection(kind)
        if is_marker(kind):
            return Shape(lambda _: {}, lambda plain, _: kind(**expect(plain, dict)))
        return _unknown(kind)

    def _leaf(self, leaf: Leaf) -> Shape:
        if self._gist and leaf.name in ("datetime", "time"):
            return Shape(lambda moment: _without_offset_name(leaf.write(moment)), lambda plain, _: leaf.read(plain))
        if leaf.name == "Decimal" and not self._stored:
            return Shape(leaf.write, lambda plain, _: leaf.read(str(plain) if _is_number(plain) else plain))
        return Shape(leaf.write, lambda plain, _: leaf.read(plain if self._stored else _with_floats(plain)))

    def _scalar(self, kind: type) -> Shape:
        also = _ALSO_TAKES.get(kind) if self._stored or kind is float else None

        def read(plain: object, _: object) -> object:
            return plain if type(plain) is kind or type(plain) is also else expect(_with_floats(plain), kind)

        return Shape(identity, read)

    def _collection(self, kind: Any) -> Shape:
        # `object` is `Any` here, and cattrs would pass over items of the latter.
        cls, arguments = class_of(kind), [object if each is Any else each for each in get_args(kind)]
        if hasattr(cls, "__total__"):  # a TypedDict
            return self._by_cattrs(kind, dict)
        if issubclass(cls, Mapping):
            keys = [_IntKey if bare(key) is int else key for key in arguments[:1]]
            return self._by_cattrs(
                cls[*keys, *arguments[1:]] if keys else dict[str, object] if cls is dict else cls, dict
            )
        if hasattr(cls, "_fields"):
            return self._named_tuple(cls)
        if cls is tuple and arguments and ... not in arguments:
            return self._by_cattrs(GenericAlias(tuple, (*arguments,)), list)
        sequence = Sequence if cls in (tuple, Sequence) else list  # cattrs reads the former as a tuple
        items = self._by_cattrs(GenericAlias(sequence, arguments[0] if arguments else object), list)
        if issubclass(cls, AbstractSet):
            return _set(set if issubclass(cls, MutableSet) else frozenset, items)
        return _deque(items) if cls is deque else _list_or_tuple(items) if cls is Sequence else items

    def _named_tuple(self, cls: Any) -> Shape:
        kinds = item_kinds(cls)
        first = cache(lambda count: self._by_cattrs(GenericAlias(tuple, kinds[:count]), list))
        return Shape(
            first(len(kinds)).write, lambda plain, kind: cls(*first(len(expect(plain, list))).read(plain, kind))
        )

    def _by_cattrs(self, kind: Any, json_type: type) -> Shape:
        """Found on first use: it may hold itself, or never be needed."""
        writer = cache(lambda: Converter.get_unstructure_hook(self, kind))
        reader = cache(lambda: Converter.get_structure_hook(self, kind))
        return Shape(lambda value: writer()(value), lambda plain, _: reader()(expect(plain, json_type), kind))

    def _union(self, members: list[Any]) -> Shape:
        """JSON's own scalars stand for themselves; anything else stands under its class's name."""
        if len(members) == 2 and NoneType in members:
            return _optional(self.of(next(member for member in members if member is not NoneType)))
        named = tagged(members)
        wanted = " | ".join(class_of(member).__name__ for member in members).replace("NoneType", "None")
        plain_members = [member for member in members if class_of(member) in (*SCALARS, NoneType, Any, Literal)]
        unnamed = plain_members if self._stored else [*plain_members, *members]
        # A record stood under no name while it was the only member beside None.
        once_unnamed = [each for each in members if is_record(class_of(each)) and self._stored and NoneType in members]
        names_for: Callable[[type], list[str]] = cache(lambda cls: _names_for(cls, named))

        def write(value: object) -> object:
            if value is None or type(value) in SCALARS:
                return value
            names = names_for(type(value))
            for name in names:
                if name is names[-1] or self._keeps(named[name], value):
                    return {name: self.of(named[name]).write(value)}
            raise TypeError(f"{value!r:.60} is not {wanted}")

        def read(plain: Any, _: object) -> object:
            if type(plain) is dict and len(plain) == 1 and (name := next(iter(plain))) in named:
                return self.of(named[name]).read(plain[name], named[name])
            if not isinstance(plain, dict | list):
                for value in self._readings(unnamed, plain):
                    return value
                if type(plain) is int and "Decimal" in named:
                    return plain
                if self._loose and not [*self._readings(members, plain)]:  # or it may date from before the union
                    return plain
            elif len(fitting := [*self._readings(once_unnamed, plain)]) == 1:
                return fitting[0]
            raise TypeError(f'{plain!r:.60} is not {wanted}; all but scalars stand under a name, as in {{"NAME": ...}}')

        return Shape(write, read)

    def _readings(self, kinds: list[Any], plain: object) -> Iterator[object]:
        for kind in kinds:
            with suppress(TypeError, ValueError, KeyError, ArithmeticError, ExceptionGroup):
                yield self.of(kind).read(plain, kind)

    def _keeps(self, kind: Any, value: object) -> bool:
        write, read = self.of(kind)
        with suppress(Exception):
            return not difference(value, read(codec.loads(codec.dumps(write(value))), kind))
        return False


def _names_for(cls: type, named: dict[str, Any]) -> list[str]:
    """Of the members that may hold a `cls`: its own class first, then its parents, then the likes of `Mapping`."""
    classes = {name: class_of(member) for name, member in named.items() if isinstance(class_of(member), type)}
    names = [name for parent in cls.__mro__ for name, own in classes.items() if own.__name__ == parent.__name__]
    for name, own in classes.items():
        if cls is dict if hasattr(own, "__total__") else own.__module__ == "collections.abc" and issubclass(cls, own):
            names.append(name)
    return [*dict.fromkeys(names)]


def _optional(shape: Shape) -> Shape:
    write, read = shape
    return Shape(
        write if write is identity else lambda value: None if value is None else write(value),
        lambda plain, kind: None if plain is None else read(plain, kind),
    )


def _one_of(choices: tuple[object, ...]) -> Shape:
    def write(choice: object) -> object:
        return choice.value if isinstance(choice, Enum) else choice

    def read(plain: object, _: object) -> object:
        for choice in choices:
            if type(plain) is type(write(choice)) and plain == write(choice):
                return choice
        raise ValueError(f"{plain!r:.60} is not one of {choices}")

    return Shape(write, read)


def _list_or_tuple(items: Shape) -> Shape:
    def read(plain: Any, kind: object) -> object:
        is_list = type(plain) is dict and plain.keys() == {"list"}
        return [*items.read(plain["list"], kind)] if is_list else items.read(plain, kind)

    return Shape(lambda value: {"list": items.write(value)} if type(value) is list else items.write(value), read)


def _set(collect: type, items: Shape) -> Shape:
    def read(plain: Any, kind: object) -> object:
        if len(unique := collect(items.read(plain, kind))) < len(plain):
            raise ValueError(f"{plain!r:.60} holds an item twice, which a set cannot")
        return unique

    return Shape(lambda value: sorted(items.write(value), key=codec.dumps), read)


def _deque(items: Shape) -> Shape:
    def write(value: deque[Any]) -> object:
        return items.write(value) if value.maxlen is None else {"maxlen": value.maxlen, "items": items.write(value)}

    def read(plain: Any, kind: object) -> object:
        content, bound = (plain["items"], plain["maxlen"]) if type(plain) is dict else (plain, None)
        return deque(items.read(content, kind), bound)

    return Shape(write, read)


def _unknown(kind: Any) -> Shape:
    def refuse(*_: object) -> None:
        raise TypeError(f"{getattr(kind, '__name__', kind)} has no stored form; give it one with register_type")

    return Shape(refuse, refuse)


def _without_offset_name(plain: Any) -> Any:
    return plain.partition(f"[{OFFSET_NAME}")[0] if type(plain) is str else plain


def _is_number(plain: object) -> bool:
    return type(plain).__name__ in ("int", "float", "Decimal")


def _with_floats(plain: Any) -> Any:
    if type(plain) is dict:
        return {key: _with_floats(item) for key, item in plain.items()}
    if type(plain) is list:
        return [*map(_with_floats, plain)]
    return float(plain) if type(plain).__name__ == "Decimal" else plain
