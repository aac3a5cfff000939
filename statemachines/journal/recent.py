"""The long tuples in the large instances that this process has just read or written.

A task's dispatches and a cycle's batches grow without bound, and a step changes one of them. So the others are not
read, written and checked again. Nothing here can be stale, because it is found by the whole of the stored text. Only
frozen items are shared: the rest of the data is read afresh for each caller, who may do as they like with it.
"""

from functools import cache
from typing import Any, NamedTuple, get_args

import attrs

from statemachines.kernel import codec
from statemachines.kernel.storing import values
from statemachines.kernel.storing.defaults import hooks_of
from statemachines.kernel.storing.frozen import is_frozen
from statemachines.kernel.storing.kinds import bare, class_of, fields_of

LARGE = 4_000
"""Characters of JSON. With fewer there is nothing to gain."""
_LONG = 8
_INSTANCES = 8


class _Written(NamedTuple):
    item: object
    json: bytes


class Recent(NamedTuple):
    kind: Any
    text: str
    rest: bytes | str
    """The same JSON with the tuples empty."""
    tuples: dict[str, Any]
    written: dict[str, dict[int, _Written]]
    """For each tuple, by their identities, the items that this process has written."""

    def decode(self) -> Any:
        return attrs.evolve(values.decode(self.kind, codec.loads(self.rest)), **self.tuples)

    def encode(self, data: Any) -> tuple[str, Any]:
        """Just what `values.encode` gives for `data`, which a step has made of this."""
        kinds = _tuple_kinds(self.kind)
        if type(data) is not self.kind or any(type(getattr(data, name)) is not tuple for name in self.tuples):
            return values.encode(self.kind, data)
        rest, read_back = values.encode(self.kind, attrs.evolve(data, **dict.fromkeys(self.tuples, ())))
        plain, tuples, written, may_share = codec.loads(rest), {}, {}, True
        for name in self.tuples:
            items, known = getattr(data, name), self.written.get(name, {})
            unknown = tuple([item for item in items if id(item) not in known])
            text, new = values.encode(kinds[name], unknown)
            fresh = map(_Written, new, map(codec.dumps, codec.loads(text)))
            every = [known.get(id(item)) or next(fresh) for item in items]
            plain[name] = codec.array_of([each.json for each in every])
            tuples[name] = tuple([each.item for each in every])
            written[name] = dict(zip(map(id, tuples[name]), every, strict=True))
            may_share &= is_frozen(new)
        text = codec.dumps(plain).decode()
        if may_share:
            _keep(Recent(self.kind, text, rest, tuples, written), replacing=self)
        return text, attrs.evolve(read_back, **tuples)


_recent: list[Recent] = []


def find(kind: Any, text: str) -> Recent | None:
    return next((each for each in _recent if each.kind is kind and each.text == text), None)


def remember(kind: Any, text: str, plain: Any, data: object) -> None:
    """`text` holds `plain`, which has just been read as `data`."""
    held = {name: getattr(data, name) for name in _tuple_kinds(kind)}
    tuples = {name: items for name, items in held.items() if len(items) >= _LONG and is_frozen(items)}
    if tuples and len(plain) == len(fields_of(kind)):  # a missing field's default might depend on a tuple
        _keep(Recent(kind, text, codec.dumps(plain | dict.fromkeys(tuples, ())), tuples, {}))


def _keep(new: Recent, replacing: Recent | None = None) -> None:
    """In one assignment, so that a thread which races this one can at worst forget something."""
    _recent[:] = [new, *(each for each in _recent if each is not replacing)][:_INSTANCES]


@cache
def _tuple_kinds(kind: Any) -> dict[str, Any]:
    """None but of a record that is no more than its fields, since it is taken apart and put together here."""
    if not (isinstance(kind, type) and attrs.has(kind)) or kind.__dictoffset__:
        return {}
    has_code = hooks_of(kind) or hasattr(kind, "__attrs_init__") or hasattr(kind, "__attrs_pre_init__")
    if has_code or any(field.validator or not field.init or field.alias != field.name for field in attrs.fields(kind)):
        return {}
    declared = {field.name: bare(field.kind) for field in fields_of(kind)}
    return {name: each for name, each in declared.items() if class_of(each) is tuple and ... in get_args(each)}
