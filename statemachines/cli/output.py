"""What every command shares: `--json`, files as input, and how results and refusals are shown."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import click
from click.exceptions import NoArgsIsHelpError

from statemachines.kernel import codec, documents
from statemachines.kernel.crashes import crashed
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused, as_failure

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Command(click.Command):
    """A command that takes `--json`, and names all its missing options at once."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(click.Option(["--json"], is_flag=True, expose_value=False, help="Print one JSON object."))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if garbled := [word for word in args if not word.isascii() and re.search("[\ud800-\udfff]", word)]:
            raise InvalidInput.of(*(f"{word!a}: is not valid Unicode text" for word in garbled))
        try:
            return super().parse_args(ctx, list(args))
        except click.MissingParameter:
            given = self.make_parser(ctx).parse_args(list(args))[2]
            absent = [p for p in self.params if p.required and isinstance(p, click.Option) and p not in given]
            if len(absent) < 2:
                raise
            problems = (f"{option.opts[0]}: is required" for option in absent)
            raise InvalidInput.of(*problems, fix=f"see {ctx.command_path} --help") from None


class Group(click.Group):
    command_class = Command

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(click.Option(["--json"], is_flag=True, expose_value=False, hidden=True))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as written, which is the order of use


class DocumentFile(click.ParamType):  # type: ignore[type-arg]
    """A JSON file, or `-` for standard input, as plain values."""

    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with click.File("rb").convert(value, param, ctx) as file:
            source = "standard input" if value == "-" else value
            return documents.parse(file.read(documents.MAX_BYTES + 1), source)


DOCUMENT = DocumentFile()


def wants_json() -> bool:
    return bool(click.get_current_context().obj)


def show(result: object, text: str | Callable[[], str]) -> None:
    """Print `result` (a record or a dict) under `--json`, and otherwise `text`."""
    if wants_json():
        click.echo(codec.dumps(documents.dump(result)))
    else:
        say(text if isinstance(text, str) else text())


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def printable(text: str) -> str:
    """Text may hold other people's words, which must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def show_unmet(result: object, text: str, reasons: Iterable[Reason]) -> NoReturn:
    """Print a result that is bad news, such as a failed check, and exit 1."""
    unmet = tuple(reasons)
    show({**documents.dump(result), "reasons": unmet}, f"{text}\n{format_reasons(unmet)}")
    raise click.exceptions.Exit(1)


def format_reasons(reasons: Iterable[Reason]) -> str:
    listed = list(reasons)
    width = max((len(reason.code) for reason in listed), default=0)
    lines = []
    for reason in listed:
        first, *rest = [*reason.message.splitlines(), *reason.fix.splitlines()] or [""]
        lines += [f"  {reason.code:{width}}   {first}", *(f"  {'':{width}}   {line}" for line in rest)]
    return "\n".join(lines)


def operator_only(command: str) -> None:
    """A person runs this command, outside any agent's session."""
    if os.environ.get("CLAUDECODE"):
        fix = "ask the user to run it in a terminal of their own"
        raise Refused(Reason("operator-only", f"{command} is for an operator, and this is an agent's session", fix))


def report_failure(error: Exception, as_json: bool) -> int:
    """Show a failure and give its exit code. A note added to it becomes the heading."""
    if isinstance(error, NoArgsIsHelpError) and not as_json:
        error.show()
        return InvalidInput.exit_code
    failure = _as_failure(error)
    if as_json:
        reasons = [
            {**documents.dump(r), "message": r.message.encode(errors="replace").decode()} for r in failure.reasons
        ]
        click.echo(codec.dumps({"reasons": reasons}))
    else:
        default = {1: "Refused", 2: "Invalid input", 3: "Cannot go on"}[failure.exit_code]
        heading = getattr(failure, "__notes__", [default])[-1]
        say(f"{heading}:\n{format_reasons(failure.reasons)}", err=True)
    return failure.exit_code


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure | OSError):
        return as_failure(error)
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        message = "a command is required" if isinstance(error, NoArgsIsHelpError) else error.format_message()
        return InvalidInput.of(message, fix=f"see {context.command_path} --help" if context else "")
    return crashed(error)
