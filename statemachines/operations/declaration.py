"""A verb is declared once, as a method. The command line, MCP, asyncio and the guards all derive from that."""

import inspect
import os
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, wraps
from types import MethodType
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from attrs import frozen

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, Reason
from statemachines.operations.context import Context

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M")
"""`Blocking` or `Awaited`."""

Document: TypeAlias = Mapping[str, Any]
"""A JSON object in the protocol's spelling."""
Progress: TypeAlias = Callable[[str, float, str], None]
"""Called now and then with a check's name, the seconds that it has run, and the last line of its log."""
OnStep: TypeAlias = Callable[[str], object]
"""Takes a line on what has just happened."""
OnQuestion: TypeAlias = Callable[[Sequence[Reason]], bool]
"""Puts a stop to a person, and says whether they have done something about it."""


class Caller(Enum):
    """Who may call a verb."""

    READER = auto()
    """Anyone, since it only reads."""
    AGENT = auto()
    HOST = auto()
    """Whoever runs the agents, which may itself be one. A guard denies it to the agents that it holds."""
    PERSON = auto()
    """It refuses to run in an agent's session."""


class Form(Enum):
    """How an argument is written on the command line."""

    OPTION = auto()
    POSITIONAL = auto()
    PATHS = auto()
    """One option that takes several paths in a row."""
    DOCUMENT = auto()
    """A JSON file, which the verb gets as plain values."""
    PINNED_DOCUMENT = auto()
    """The same, but the verb gets the file's path if it has one."""
    JSON = auto()
    PAIRS = auto()
    """NAME=VALUE, any number of times."""


class Arg(NamedTuple):
    """Makes a parameter an argument of the command and of the tool. The others are for Python alone."""

    metavar: str = ""
    help: str = ""
    form: Form = Form.OPTION
    flag: str = ""
    """Its option, where that is not its name."""
    takes: Any = None
    """The type that fronts offer and that each value is checked against, where that is not the parameter's own."""
    sample: str = ""
    otherwise: Callable[[Context], object] | None = None
    """Finds a value when the command line gives none."""


Why = Annotated[Text, Arg("TEXT", "Your reason, which is kept in the history.")]


def document(
    help: str = "A JSON file like the sample below, or - for standard input.", sample: str = "", flag: str = ""
) -> Arg:
    return Arg("FILE", help, Form.DOCUMENT, flag, sample=sample)


class Parameter(NamedTuple):
    name: str
    arg: Arg
    takes: Any
    default: Any
    """`inspect.Parameter.empty` if it is required."""
    is_variadic: bool


class Blocking:
    """Marks a service whose verbs return their results."""


class Awaited:
    """Marks a service whose verbs are coroutines."""


class Service(Generic[M]):
    def __init__(self, context: Context, run: Callable[[Callable[[], Any]], Awaitable[Any]] | None = None) -> None:
        """With `run`, each verb is a coroutine that hands its work to that."""
        self._context, self._run = context, run


@frozen
class Declared:
    caller: Caller
    name: str | None = ""
    """Its command, where that is not the method's name. None if it has none."""
    key: str = ""
    """Where fronts put a result that is not a record, if not under `result`."""
    unmet: Callable[[Any], Iterable[Reason]] | None = None
    """The bad news in a result, for which the command exits 1."""
    for_a_person: tuple[str, str] | None = None
    """An argument and the value of it that makes the call a person's."""
    takes_up: bool = False
    """A session that calls it is then working on the task."""
    is_a_decision: bool = True
    """An agent may put a person's verb to that person. Not so one that attests what a worker did."""
    tool: str = ""
    """What a model is told of it. Without this it is no MCP tool."""
    not_for_models: tuple[str, ...] = ()
    tool_adds: Callable[[Context, Any], Document] | None = None

    def __call__(self, method: Callable[Concatenate[Any, P], R]) -> "Verb[P, R]":
        return Verb(method, self)


verb = Declared
"""Declares the method that it decorates."""
method = Declared(Caller.HOST, name=None)
"""Declares a method that is for Python alone."""


class Verb(Generic[P, R]):
    def __init__(self, method: Callable[Concatenate[Any, P], R], declared: Declared) -> None:
        self.declared, self._method = declared, method
        self.name = method.__name__.replace("_", "-") if declared.name == "" else declared.name

        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> R:
            bound = self.signature.bind(*args, **kwargs)
            for parameter in self.parameters:
                if parameter.name in bound.arguments:
                    bound.arguments[parameter.name] = _checked(parameter, bound.arguments[parameter.name])
            return method(*bound.args, **bound.kwargs)

        @wraps(method)
        async def call_later(service: Service[Awaited], *args: Any, **kwargs: Any) -> Any:
            assert service._run
            return await service._run(lambda: call(service, *args, **kwargs))

        self.call, self._call_later = call, call_later

    @overload
    def __get__(self, service: None, owner: type) -> Callable[Concatenate[Any, P], R]: ...
    @overload
    def __get__(self, service: Service[Blocking], owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, service: Service[Awaited], owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, service: Service[Any] | None, owner: type) -> Callable[..., Any]:
        return self.call if service is None else MethodType(self._call_later if service._run else self.call, service)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._method)

    @cached_property
    def parameters(self) -> list[Parameter]:
        found = []
        for each in self.signature.parameters.values():
            *rules, arg = getattr(each.annotation, "__metadata__", [None])
            if isinstance(arg, Arg):
                own = Annotated[each.annotation.__origin__, *rules] if rules else each.annotation.__origin__
                takes, is_variadic = arg.takes or own, each.kind is each.VAR_POSITIONAL
                if is_variadic or get_origin(takes) is Sequence:
                    takes = tuple[takes if is_variadic else get_args(takes)[0], ...]  # type: ignore[misc]
                found.append(Parameter(each.name, arg, takes, each.default, is_variadic))
        return found

    def perform(self, service: Service[Blocking], given: Mapping[str, Any], **offered: object) -> R:
        """Call it for a front. Of what the front has `offered`, it gets only what it has a parameter for."""
        bound = self.signature.bind_partial(service)
        bound.arguments.update({name: offered[name] for name in offered.keys() & self.signature.parameters}, **given)
        return self.call(*bound.args, **bound.kwargs)

    def answer(self, result: R, given: Mapping[str, Any]) -> Any:
        """The result as the one JSON object that fronts give."""
        about, plain = {"id": given["id"]} if "id" in given else {}, documents.dump(result)
        is_record = isinstance(plain, dict) and not self.declared.key
        return plain if is_record else {**about, self.declared.key or "result": plain}


def verbs_of(service: type[Service[Any]]) -> dict[str, Verb[..., Any]]:
    """Those that have a command, by its name, in the order of their declaration."""
    return {each.name: each for each in vars(service).values() if isinstance(each, Verb) and each.name}


def _checked(parameter: Parameter, value: Any) -> Any:
    """A document is left to its verb, which knows the record that it must be."""
    form = parameter.arg.form
    if form in (Form.DOCUMENT, Form.PINNED_DOCUMENT, Form.JSON) or parameter.takes is Any or value is parameter.default:
        return value
    if form is Form.PATHS and isinstance(value, str | os.PathLike):
        value = [value]
    if value is None and parameter.default in (False, ()):
        return parameter.default
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    plain = [_text(each) for each in value] if is_many else _text(value)
    refuse_placeholder(
        documents.camel(parameter.name), parameter.arg.metavar, plain, is_positional=form is Form.POSITIONAL
    )
    return documents.load(parameter.takes, plain, documents.camel(parameter.name))


def refuse_placeholder(name: str, metavar: str, given: object, *, is_positional: bool = False) -> None:
    """The word that stands for a value in help and in printed commands is never meant as one, bare or in brackets."""
    placeholder, values = re.search("[A-Z]{2,}", metavar), given if isinstance(given, list | tuple) else [given]
    for value in map(_text, values[:1] if is_positional else values):
        if placeholder and isinstance(value, str) and value.strip("<>[]{} ").removesuffix("...") == placeholder[0]:
            raise InvalidInput.of(f"{name}: {value} is a placeholder; put what you mean in its place")


def _text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
