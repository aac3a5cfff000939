"""Whether code always gives the same, so that a field which was added with it as its default can be read."""

import builtins
import dis
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MappingProxyType, ModuleType, NoneType
from typing import Any

import attrs

from statemachines.kernel.storing.kinds import SCALARS, class_of, fields_of, is_record

_COLLECTIONS = (list, tuple, set, frozenset, deque)
_VALUES = (*SCALARS, *_COLLECTIONS, NoneType, bytes, Enum, date, time, timedelta, tzinfo, Mapping, Exception)
_PURE = (len, sum, min, max, sorted, range, abs, round, any, all, zip, enumerate, isinstance, object)
_PURE_MODULES = ("collections", "datetime", "decimal", "fractions", "math")
_CLOCKS = {"now", "utcnow", "today"}


def is_steady(source: object, seen: frozenset[int] = frozenset()) -> bool:
    """By all that it can reach: two calls that agree prove nothing, because `date.today` passes that test."""
    if id(source) in seen:
        return True
    steady = partial(is_steady, seen=seen | {id(source)})
    if isinstance(source, partial):
        return all(map(steady, [source.func, *source.args, *source.keywords.values()]))
    if isinstance(source, FunctionType):
        named = (step for step in _steps(source.__code__) if step.opcode in dis.hasname)
        looks_out = any(step.opname == "IMPORT_NAME" or step.argval in _CLOCKS for step in named)
        return not looks_out and all(map(steady, _reached(source)))
    if isinstance(source, ModuleType):
        return source.__name__ in _PURE_MODULES
    if isinstance(source, Mapping):  # not `os.environ`, say
        return isinstance(source, dict | MappingProxyType) and all(map(steady, source.values()))
    if isinstance(source, _COLLECTIONS):
        return all(map(steady, source))
    made = class_of(source)
    kind = made if isinstance(made, type) else type(source)
    if is_record(kind):
        return kind is not made or all(map(steady, [*(field.factory for field in fields_of(kind)), *hooks_of(kind)]))
    return issubclass(kind, _VALUES) or kind.__module__ in _PURE_MODULES or any(source is pure for pure in _PURE)


def hooks_of(record: Any) -> list[Any]:
    """The code that may change a record's fields while it is built, with the methods that it names."""
    hooks = [getattr(record, name, None) for name in ("__post_init__", "__attrs_post_init__", "model_post_init")]
    hooks += [field.converter for field in attrs.fields(record)] if attrs.has(record) else []
    hooks = [inspect.unwrap(hook) for hook in hooks if hook] + finishing_validators(record)
    hooks = [hook for hook in hooks if not str(getattr(hook, "__module__", "")).startswith("pydantic.")]
    for hook in hooks:
        for name in names_in(hook):
            found = inspect.getattr_static(record, name, None)
            method = getattr(found, "fget", None) or getattr(found, "__func__", found)
            if isinstance(method, FunctionType) and not name.startswith("__") and method not in hooks:
                hooks.append(method)
    return hooks


def finishing_validators(record: Any) -> list[Any]:
    """Those of pydantic's that are given the whole model."""
    declared = getattr(getattr(record, "__pydantic_decorators__", None), "model_validators", {})
    return [each.func for each in declared.values() if each.info.mode == "after"]


def names_in(function: object) -> set[str]:
    """Every name and text in its code."""
    steps = _steps(function.__code__) if isinstance(function, FunctionType) else ()
    return {step.argval for step in steps if isinstance(step.argval, str)}


def _reached(function: FunctionType) -> Iterator[object]:
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for step in _steps(function.__code__):
        if step.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(step.argval, getattr(builtins, step.argval, None))


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """Also of the comprehensions and functions inside it."""
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]
