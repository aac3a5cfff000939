"""Makes commands of the verbs' declarations."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from decimal import Decimal
from enum import Enum
from pathlib import Path
from textwrap import indent
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import click

from statemachines.cli.output import DOCUMENT, Command, Group, prints_aside, progress, show, show_unmet
from statemachines.deferring import deferred
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Failure, InvalidInput, Refused
from statemachines.operations.declaration import Form, Parameter, Service, Verb, verbs_of
from statemachines.operations.project import Project

if TYPE_CHECKING:
    from statemachines.cli import attending
else:
    globals().update(deferred(__package__, "attending"))

Texts = Mapping[object, Callable[[Any], str]]
"""How a result reads, by its verb's name, by its key or by its type. Any other is shown as JSON."""
Completers = Mapping[str, Callable[..., Any]]
"""What a shell offers for a parameter, by its name."""

_NONE: Completers = {}
_NAME_FILES = (Form.PATHS, Form.DOCUMENT, Form.PINNED_DOCUMENT, Form.JSON)


class Verbs(Group):
    """A service's verbs. Each becomes a command only when it is asked for."""

    def __init__(self, name: str, service: type[Service[Any]], texts: Texts, completers: Completers = _NONE) -> None:
        super().__init__(name, help=inspect.getdoc(service))
        self._service, self._texts, self._completers = service, texts, {"id": self._ids, **completers}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(verbs_of(self._service))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        verb = verbs_of(self._service).get(cmd_name)
        return VerbCommand(verb, self._service, self._texts, self._completers) if verb else None

    def _ids(self, _: click.Context, __: click.Parameter, typed: str) -> list[str]:
        """For a shell to offer: those of the machine that has this group's name."""
        with suppress(Failure), Project.open() as project:
            return [id for id, *_ in project.context.journal.tips(str(self.name)) if id.startswith(typed)]
        return []


class VerbCommand(Command):
    allow_extra_args = True  # `parse_args` refuses them, with better advice than Click's

    def __init__(
        self, verb: Verb[..., Any], service: type[Service[Any]], texts: Texts, completers: Completers = _NONE
    ) -> None:
        declared, samples = verb.declared, (each for each in verb.parameters if each.arg.sample)
        super().__init__(
            verb.name,
            params=[_parameter(each, completers.get(each.name)) for each in verb.parameters],
            callback=self._perform,
            help=inspect.getdoc(verb.call),
            epilog="\n\n".join(f"\b\nA sample for {flag_of(one)}:\n{indent(one.arg.sample, '  ')}" for one in samples),
            caller=declared.caller,
            for_a_person=declared.for_a_person,
        )
        self.verb, self._service, self._texts = verb, service, texts

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Lets an option take several paths in a row, as a shell's wildcard gives them."""
        flags = [flag_of(each) for each in self.verb.parameters if each.arg.form is Form.PATHS]
        spread: list[str] = []
        for word in args:
            follows_a_path = len(spread) > 1 and spread[-2] in flags and not word.startswith("-")
            spread += [spread[-2], word] if follows_a_path else [word]
        try:
            extra = super().parse_args(ctx, spread)
        except click.MissingParameter:  # the last word was an argument of its own
            extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            fix = f"put quotes around a text of several words, such as an objective; see {ctx.command_path} --help"
            raise InvalidInput.of(f"{ctx.command_path} did not expect: {' '.join(extra)}", fix=fix)
        return extra

    def _perform(self, **typed: Any) -> None:
        verb, source = self.verb, click.get_current_context().get_parameter_source
        given = {name: value for name, value in typed.items() if source(name) is not click.core.ParameterSource.DEFAULT}
        if empty := [
            each for each in verb.parameters if given.get(each.name, ()) is None and each.arg.form is not Form.JSON
        ]:
            raise InvalidInput.of(*(f"{each.name}: must be an object, not null" for each in empty))
        attended: AbstractContextManager[dict[str, object]]
        attended = attending.attended() if "on_question" in verb.signature.parameters else nullcontext({})
        with Project.open() as project, progress() as on_progress, attended as callbacks, prints_aside():
            offered = {"cwd": Path.cwd(), "on_progress": on_progress, **callbacks}
            missing = (each for each in verb.parameters if each.name not in given)
            given |= {each.name: each.arg.otherwise(project.context) for each in missing if each.arg.otherwise}
            try:
                result = verb.perform(self._service(project.context), given, **offered)
            except Refused as refusal:
                if not refusal.details:
                    refusal.add_note(
                        f"Cannot {'create' if verb.name == 'new' else verb.name} {given.get('id', '')}".rstrip()
                    )
                raise
        answer, ways = verb.answer(result, given), (verb.name, verb.declared.key, type(result))
        describe = next(filter(None, map(self._texts.get, ways)), lambda _: codec.pretty(answer))
        if verb.declared.unmet and (reasons := tuple(verb.declared.unmet(result))):
            show_unmet(answer, describe(result), reasons)
        show(answer, lambda: describe(result))


def flag_of(parameter: Parameter) -> str:
    return parameter.arg.flag or f"--{parameter.name.replace('_', '-')}"


def _parameter(parameter: Parameter, completer: Callable[..., Any] | None) -> click.Parameter:
    arg, kind = parameter.arg, _bare(parameter.takes)
    required = parameter.default is inspect.Parameter.empty and not arg.otherwise
    many = get_origin(kind) is tuple
    if arg.form is Form.POSITIONAL:
        return click.Argument(
            [parameter.name], required=required, nargs=-1 if many else 1, metavar=arg.metavar, shell_complete=completer
        )
    is_choice = get_origin(kind) is Literal or (isinstance(kind, type) and issubclass(kind, Enum))
    choices = click.Choice(documents.dump(get_args(kind) or list(kind))) if is_choice else None
    return click.Option(
        [flag_of(parameter), parameter.name],
        type=DOCUMENT if arg.form is Form.DOCUMENT else choices or (kind if kind in (int, float, bool) else str),
        callback=_READERS.get(arg.form),
        is_flag=kind is bool or None,
        multiple=many or arg.form is Form.PAIRS,
        required=required,
        metavar=arg.metavar or None,
        help=arg.help,
        shell_complete=completer or (click.Path().shell_complete if arg.form in _NAME_FILES else None),
    )


def _bare(kind: Any) -> Any:
    """Without its rules, and without None."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _bare(next(member for member in get_args(kind) if member is not NoneType))
    return kind


def read_json(context: click.Context, option: click.Parameter, text: str | None) -> object:
    """JSON itself, or else the name of a file, which may have curl's @ before it."""
    if text is None or context.resilient_parsing:
        return None
    try:
        return documents.parse(text, option.opts[0], Decimal)
    except InvalidInput:
        if not (text == "-" or text.startswith("@") or os.path.exists(text)):
            raise
    return DOCUMENT.read(text if os.path.exists(text) else text.removeprefix("@"), option, context, Decimal)


def _pairs(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise InvalidInput.of(*(f"{option.opts[0]}: {pair} is not NAME=VALUE" for pair in malformed))
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _pinned(_: click.Context, option: click.Parameter, name: str) -> object:
    if name != "-" and os.path.isfile(name) and not name.startswith("/dev/"):
        return Path(name)
    if isinstance(given := DOCUMENT.convert(name, None, None), str):
        raise InvalidInput.of(f"{option.name}: must be an object, not text")
    return given


_READERS: dict[Form, Callable[..., object]] = {Form.JSON: read_json, Form.PAIRS: _pairs, Form.PINNED_DOCUMENT: _pinned}
