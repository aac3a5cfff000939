"""A cattrs converter that coerces nothing, so a changed type is noticed. Later releases must read what it writes."""

from collections import deque
from collections.abc import Callable, Mapping, MutableSet, Sequence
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
from statemachines.kernel.storing.kinds import SCALARS, bare, class_of, is_marker, is_record, item_kinds, members_of
from statemachines.kernel.storing.leaves import Leaf, expect, leaf_of

_IntKey = NewType("_IntKey", int)
_ALSO_TAKES: dict[type, type] = {float: int, int: bool}


class Shape(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any, Any], Any]


class Shapes(Converter):
    """For stored values. Every part of a value comes back here, so that a type has one shape wherever it stands."""

    def __init__(self, *, stored: bool = True, detailed: bool = False) -> None:
        """What is not `stored` was typed in, and may hold a `Decimal` for any number with a point."""
        self._stored = stored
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
            return Shape(records.writer(kind, self), records.reader(kind, self, stored=self._stored))
        if isinstance(cls, type) and issubclass(cls, Mapping | Sequence | AbstractSet):
            return self._collection(kind)
        if is_marker(kind):
            return Shape(lambda _: {}, lambda plain, _: kind(**expect(plain, dict)))
        return _unknown(kind)

    def _leaf(self, leaf: Leaf) -> Shape:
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
            keys = [_IntKey if key is int else key for key in arguments[:1]]
            return self._by_cattrs(
                cls[*keys, *arguments[1:]] if keys else dict[str, object] if cls is dict else cls, dict
            )
        if hasattr(cls, "_fields"):
            return _named_tuple(cls, self._by_cattrs(GenericAlias(tuple, item_kinds(cls)), list))
        if cls is tuple and arguments and ... not in arguments:
            return self._by_cattrs(GenericAlias(tuple, (*arguments,)), list)
        sequence = Sequence if cls in (tuple, Sequence) else list  # cattrs reads the former as a tuple
        items = self._by_cattrs(GenericAlias(sequence, arguments[0] if arguments else object), list)
        if issubclass(cls, AbstractSet):
            return _set(set if issubclass(cls, MutableSet) else frozenset, items)
        return _deque(items) if cls is deque else items

    def _by_cattrs(self, kind: Any, json_type: type) -> Shape:
        """Found on first use: it may hold itself, or never be needed."""
        writer = cache(lambda: Converter.get_unstructure_hook(self, kind))
        reader = cache(lambda: Converter.get_structure_hook(self, kind))
        return Shape(lambda value: writer()(value), lambda plain, _: reader()(expect(plain, json_type), kind))

    def _union(self, members: list[Any]) -> Shape:
        """JSON's own scalars stand for themselves; anything else stands under its class's name."""
        if len(members) == 2 and NoneType in members:
            return _optional(self.of(next(member for member in members if member is not NoneType)))
        named = {class_of(member).__name__: member for member in members}
        wanted = " | ".join(named).replace("NoneType", "None")
        plain_members = [member for member in members if class_of(member) in (*SCALARS, NoneType, Any, Literal)]
        unnamed = plain_members if self._stored else [*plain_members, *members]

        def write(value: object) -> object:
            if value is None or type(value) in SCALARS:
                return value
            for name in (cls.__name__ for cls in type(value).__mro__):
                if name in named:
                    return {name: self.of(named[name]).write(value)}
            raise TypeError(f"{value!r:.60} is not {wanted}")

        def read(plain: Any, _: object) -> object:
            if type(plain) is dict and len(plain) == 1 and (name := next(iter(plain))) in named:
                return self.of(named[name]).read(plain[name], named[name])
            for member in () if isinstance(plain, dict | list) else unnamed:
                with suppress(TypeError, ValueError, KeyError, ArithmeticError):
                    return self.of(member).read(plain, member)
            raise TypeError(f'{plain!r:.60} is not {wanted}; all but scalars stand under a name, as in {{"NAME": ...}}')

        return Shape(write, read)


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


def _named_tuple(build: type, items: Shape) -> Shape:
    return Shape(items.write, lambda plain, kind: build(*items.read(plain, kind)))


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


def _is_number(plain: object) -> bool:
    return type(plain).__name__ in ("int", "float", "Decimal")


def _with_floats(plain: Any) -> Any:
    if type(plain) is dict:
        return {key: _with_floats(item) for key, item in plain.items()}
    if type(plain) is list:
        return [*map(_with_floats, plain)]
    return float(plain) if type(plain).__name__ == "Decimal" else plain
