"""A record as a JSON object, through the functions that cattrs generates for it.

Every field is written, also at its default, so that changing a default cannot change what is stored. Nothing is
generated before it is needed, so a command pays only for the records that it meets.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import attrs
from cattrs import Converter
from cattrs.errors import AttributeValidationNote
from cattrs.gen import make_dict_structure_fn_from_attrs, make_dict_unstructure_fn_from_attrs

from statemachines.kernel.storing.defaults import is_steady
from statemachines.kernel.storing.kinds import Field, class_of, fields_of, is_model
from statemachines.kernel.storing.leaves import expect
from statemachines.kernel.storing.likeness import difference

Reader = Callable[[Any], Any]

# What a pydantic model holds besides its fields.
_UNSET, _EXTRA = "$unset", "$extra"


def writer(kind: Any, converter: Converter) -> Callable[[Any], Any]:
    generated = cache(
        lambda: make_dict_unstructure_fn_from_attrs(
            _attributes(fields_of(kind)), object, converter, _cattrs_use_linecache=False
        )
    )

    def write_model(model: Any) -> object:
        unset = [name for name in kind.model_fields if name not in model.model_fields_set]
        more = {_UNSET: unset, _EXTRA: model.model_extra}
        return generated()(model) | {key: content for key, content in more.items() if content}

    return write_model if is_model(kind) else lambda record: generated()(record)


def reader(kind: Any, converter: Converter, *, stored: bool) -> Callable[[Any, Any], Any]:
    """What is not `stored` is new input, for which any default will do, and which a model validates."""
    by_keys: dict[tuple[str, ...], Reader] = {}

    def read(plain: Any, _: object) -> object:
        keys = tuple(plain if type(plain) is dict else expect(plain, dict))
        if keys not in by_keys:
            fields = _present(kind, plain, converter)
            if is_model(kind):
                generated = _model_reader(kind, _generate(dict, fields, converter), stored)
            else:
                generated = _record_reader(class_of(kind), fields, converter)
            if stored:
                _check_defaults(kind, generated, plain)
            by_keys[keys] = generated
        return by_keys[keys](plain)

    return read


def _record_reader(record: type, fields: list[Field], converter: Converter) -> Reader:
    construct = _generate(record, [field for field in fields if field.parameter], converter)
    if not (late := [field for field in fields if not field.parameter]):
        return construct
    read_late = _generate(dict, late, converter)

    def read(plain: Any) -> object:
        built = construct(plain)
        for name, value in read_late(plain).items():
            object.__setattr__(built, name, value)  # cattrs would assign, which a frozen record refuses
        return built

    return read


def _model_reader(model: Any, read_fields: Reader, stored: bool) -> Reader:
    """A stored model is not validated again: its validators may change a value, or look at the clock."""

    def read(plain: Any) -> object:
        given = read_fields(plain) | plain.get(_EXTRA, {})
        if stored:
            return model.model_construct(_fields_set=given.keys() - plain.get(_UNSET, ()), **given)
        return _validated(model, given)

    return read


def _validated(model: Any, given: dict[str, Any]) -> object:
    from pydantic import ValidationError

    try:
        return model.model_validate(given, by_name=True)
    except ValidationError as error:
        problems = []
        for found in error.errors():
            problems.append(problem := ValueError(found["msg"]))
            for name in found["loc"]:
                problem.add_note(AttributeValidationNote("", str(name), Any))
        raise ExceptionGroup(model.__name__, problems) from None


def _present(kind: Any, plain: dict[str, Any], converter: Converter) -> list[Field]:
    """The fields that `plain` holds. Raises every problem if it holds too many or too few."""
    name, fields = class_of(kind).__name__, fields_of(kind)
    names, present = [field.name for field in fields], [field for field in fields if field.name in plain]
    known = [*names, _UNSET, _EXTRA] if is_model(kind) else names
    complaints = [
        *(
            f"{key} is not a field of {name}, which has {', '.join(names) or 'none'}"
            for key in plain
            if key not in known
        ),
        *(f"{f.name} is required" for f in fields if f.parameter and not f.has_default and f.name not in plain),
    ]
    if not (problems := list[Exception](map(ValueError, complaints))):
        return present
    try:
        _generate(dict, present, converter)(plain)
    except Exception as error:
        problems.append(error)
    raise ExceptionGroup(name, problems)


def _check_defaults(kind: Any, read: Reader, plain: dict[str, Any]) -> None:
    """A field that was added since must be the same at every read."""
    added = [field for field in fields_of(kind) if field.name not in plain and (field.factory or not field.parameter)]
    if added:
        first, second = read(plain), read(plain)
        for name, _, _, _, factory in added:
            if not is_steady(factory) or difference(getattr(first, name, None), getattr(second, name, None)):
                raise ValueError(f"{name} is not stored, and its default may differ at each read")


def _generate(build: type, fields: list[Field], converter: Converter) -> Reader:
    arguments = {parameter.__name__: Any for parameter in getattr(build, "__parameters__", ())}
    generated: Any = make_dict_structure_fn_from_attrs(
        _attributes(fields), build, converter, arguments, _cattrs_forbid_extra_keys=False, _cattrs_use_linecache=False
    )
    return generated  # type: ignore[no-any-return]


def _attributes(fields: list[Field]) -> list["attrs.Attribute[Any]"]:
    """As cattrs takes them. All are required, which makes for the least code to compile."""
    return [_REQUIRED.evolve(name=field.name, alias=field.parameter or field.name, type=field.kind) for field in fields]


(_REQUIRED,) = attrs.fields(
    attrs.make_class("Required", {"field": attrs.field(kw_only=True)}, init=False, repr=False, eq=False)
)
