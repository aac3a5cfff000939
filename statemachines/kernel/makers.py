"""What a function takes and which classes it gives, as far as that shows without calling it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import partial
from inspect import getclosurevars, isfunction, ismodule, signature
from numbers import Number
from typing import Any, get_type_hints

from statemachines.kernel.storing.kinds import bare, class_of, is_record, members_of

_SCALARS = str, bytes, Number, Enum, date, timedelta, type(None)


def takes(function: Any, arguments: int) -> bool:
    """Whether it can be called with that many."""
    try:
        with suppress(ValueError):  # some built-in functions do not say what they take
            signature(function, follow_wrapped=False).bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def declared(make: Callable[..., object]) -> list[str]:
    if isinstance(make, type):
        return [make.__name__]
    try:
        kind = signature(make).return_annotation
        kind = get_type_hints(make)["return"] if isinstance(kind, str) else kind
    except NameError:  # a quoted class that is local to a function
        return re.findall(r"(\w+) *(?:\||$)", kind.strip("'\""))
    except Exception:  # a quoted annotation is any code
        return []
    kinds = [class_of(each) for each in members_of(bare(kind)) or [bare(kind)]]
    return (
        []
        if Any in kinds or kind is signature(make).empty
        else [getattr(each, "__name__", str(each)) for each in kinds]
    )


def apparent(make: Callable[..., object]) -> list[str]:
    try:
        return sorted({*_records(make, set())})
    except (TypeError, ValueError):
        return []


def _records(named: object, seen: set[int]) -> Iterator[str]:
    """Follows the functions that it calls. Raises `TypeError` at anything that could hide another record."""
    if id(named) in seen or issubclass(named if isinstance(named, type) else type(named), _SCALARS):
        return
    seen.add(id(named))
    if isinstance(named, type) and is_record(named):
        yield named.__name__
        return
    for each in _named_in(named):
        yield from _records(each, seen)


def _named_in(function: object) -> Iterator[object]:
    if isinstance(function, partial):
        yield from (function.func, *function.args, *function.keywords.values())
    elif isfunction(function):
        reached = getclosurevars(function)
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for each in (*reached.nonlocals.values(), *reached.globals.values()):
            members = vars(each) if ismodule(each) else None
            yield from [members[name] for name in function.__code__.co_names if name in members] if members else [each]
    else:
        raise TypeError(function)
