"""A record as a JSON object, through the functions that cattrs generates for it.

Every field is written, also at its default, so that changing a default cannot change what is stored. Nothing is
generated before it is needed, so a command pays only for the records that it meets.
"""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import attrs
from cattrs import Converter
from cattrs.errors import AttributeValidationNote
from cattrs.gen import make_dict_structure_fn_from_attrs, make_dict_unstructure_fn_from_attrs

from statemachines.kernel import codec
from statemachines.kernel.storing.defaults import finishing_validators, hooks_of, is_steady, names_in
from statemachines.kernel.storing.kinds import Field, class_of, fields_of, is_model
from statemachines.kernel.storing.leaves import expect
from statemachines.kernel.storing.likeness import difference

Reader = Callable[[Any], Any]

# What a pydantic model holds besides its fields.
_UNSET, _EXTRA = "$unset", "$extra"


def writer(kind: Any, converter: Converter, *, notes_unset: bool) -> Callable[[Any], Any]:
    generated = cache(
        lambda: make_dict_unstructure_fn_from_attrs(
            _attributes(fields_of(kind)), object, converter, _cattrs_use_linecache=False
        )
    )

    def write_model(model: Any) -> object:
        unset = [name for name in kind.model_fields if name not in model.model_fields_set]
        more = {_UNSET: notes_unset and unset, _EXTRA: model.model_extra}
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
                generated = _record_reader(class_of(kind), fields, converter, stored)
            by_keys[keys] = _with_steady_defaults(kind, generated, plain) if stored else generated
        return by_keys[keys](plain)

    return read


def _record_reader(record: Any, fields: list[Field], converter: Converter, stored: bool) -> Reader:
    taken = [field for field in fields if field.parameter]
    if hooks_of(record) or hasattr(record, "__pydantic_validator__"):
        construct = _converting_reader(record, taken, converter, stored)
    else:
        construct = _generate(record, taken, converter)
    if not (late := [field for field in fields if not field.parameter]):
        return construct
    read_late = _generate(dict, late, converter)

    def read(plain: Any) -> object:
        built = construct(plain)
        for name, value in read_late(plain).items():
            object.__setattr__(built, name, value)  # cattrs would assign, which a frozen record refuses
        return built

    return read


def _converting_reader(record: Any, fields: list[Field], converter: Converter, stored: bool) -> Reader:
    """For a constructor with code of its own, which must leave stored values as they are."""
    read_fields = _generate(dict, fields, converter)
    aliased = any(field.validation_alias for field in getattr(record, "__pydantic_fields__", {}).values())

    def read(plain: Any) -> object:
        given = read_fields(plain)
        if aliased:
            built = record.__pydantic_validator__.validate_python(given, by_name=True, by_alias=False)
        else:
            built = record(**given)
        for field in fields if stored else ():
            if (value := given[field.parameter]) is not (held := getattr(built, field.name)):
                write = converter.get_unstructure_hook(field.kind)
                if difference(value, held) and codec.digest(write(value)) != codec.digest(write(held)):
                    raise ValueError(f"{record.__name__}'s constructor would change its {field.name}")
        return built

    return read


def _model_reader(model: Any, read_fields: Reader, stored: bool) -> Reader:
    """A stored model is not validated again: its validators may change a value, or look at the clock."""
    declared = {*model.model_fields, *(field.alias for field in model.model_fields.values())}
    derivers = [each for each in finishing_validators(model) if names_in(each) & model.__private_attributes__.keys()]

    def read(plain: Any) -> object:
        given = read_fields(plain) | (extra := plain.get(_EXTRA, {}))
        if not stored:
            return _validated(model, given)
        for name in extra:
            if name in declared or model.model_config.get("extra") != "allow":
                raise ValueError(f"{name} was stored as an extra field, and is one no longer")
        built = model.model_construct(_fields_set=given.keys() - plain.get(_UNSET, ()), **given)
        for derive in derivers:  # on a copy, for the private attributes alone
            derive(twin := built.model_copy(deep=True), *[None] * (derive.__code__.co_argcount - 1))
            built.__pydantic_private__.update(twin.__pydantic_private__)
        return built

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


def _with_steady_defaults(kind: Any, read: Reader, plain: dict[str, Any]) -> Reader:
    """A field that was added since must be the same at every read."""
    if not (added := [field for field in fields_of(kind) if field.name not in plain]):
        return read
    first, second = read(plain), read(plain)
    for name, _, _, _, factory, _ in added:
        if not is_steady(factory) or difference(getattr(first, name, None), getattr(second, name, None)):
            raise _unsteady(name)
    return read if is_steady(hooks_of(class_of(kind))) else partial(_left_at_defaults, added, read)


def _left_at_defaults(added: list[Field], read: Reader, plain: object) -> object:
    built = read(plain)
    for field in added:
        default = field.factory() if field.factory and not _takes_record(field.factory) else field.default
        if difference(default, getattr(built, field.name, default)):
            raise _unsteady(field.name)
    return built


def _takes_record(factory: object) -> bool:
    return isinstance(factory, FunctionType) and factory.__code__.co_argcount > len(factory.__defaults__ or ())


def _unsteady(name: str) -> ValueError:
    return ValueError(f"{name} is not stored, and its default may differ at each read")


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
