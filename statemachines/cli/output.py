"""What every command shares: `--json`, files as input, and how results and refusals are shown."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from itertools import pairwise, zip_longest
from typing import Any, NoReturn

import click
from click.exceptions import NoArgsIsHelpError

from statemachines.kernel import codec, documents
from statemachines.kernel.crashes import crashed
from statemachines.kernel.errors import Failure, InvalidInput, Reason, as_failure
from statemachines.operations import clients
from statemachines.operations.declaration import Caller, Progress, refuse_placeholder

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
SECONDS_BETWEEN_LINES = 10


class Command(click.Command):
    """A command that takes `--json`, says who may call it, and names all its missing options at once."""

    def __init__(
        self, *args: Any, caller: Caller = Caller.HOST, for_a_person: tuple[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._caller, self._for_a_person = caller, for_a_person
        if caller is Caller.PERSON:
            self.help = f"(operator) {self.help}"
        self.params.append(click.Option(["--json"], is_flag=True, expose_value=False, help="Print one JSON object."))

    def get_short_help_str(self, limit: int = 45) -> str:
        """The whole first sentence, which a list of commands then wraps. Click would cut it to fit one line."""
        return super().get_short_help_str(len(self.help or ""))

    def caller_with(self, words: Sequence[str]) -> Caller:
        """Who may call it with these words, however they are spelt."""
        if self._for_a_person:
            name, value = self._for_a_person
            (option,) = (param.opts[0] for param in self.params if param.name == name)
            typed = [word.lower() for word in words]
            if (
                f"{option}={value}" in typed
                or (option, value) in pairwise(typed)
                or (value == "true" and option in typed)
            ):
                return Caller.PERSON
        return self._caller

    def invoke(self, ctx: click.Context) -> Any:
        if self._caller is Caller.PERSON or self._for_a_person in [*ctx.params.items()]:
            clients.require_a_person(ctx.command_path.partition(" ")[2])
        for option in (param for param in self.params if isinstance(param, click.Option) and param.metavar):
            refuse_placeholder(option.opts[0], option.metavar or "", ctx.params.get(option.name or ""))
        return super().invoke(ctx)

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
        return None if ctx and ctx.resilient_parsing else self.read(value, param, ctx, float)  # a Tab reads no input

    def read(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None, fraction: Callable[[str], object]
    ) -> Any:
        with click.File("rb").convert(value, param, ctx) as file:
            source = "standard input" if value == "-" else value
            return documents.parse(file.read(documents.MAX_BYTES + 1), source, fraction)


DOCUMENT = DocumentFile()


def wants_json() -> bool:
    return bool(click.get_current_context().obj)


def prints_aside() -> AbstractContextManager[object]:
    """Under `--json`, what a user's own code prints goes to standard error."""
    return redirect_stdout(sys.stderr) if wants_json() else nullcontext()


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
    """Reasons in a row that have the same way forward show it once, after the last of them."""
    listed = list(reasons)
    width = max((len(reason.code) for reason in listed), default=0)
    lines = []
    for reason, following in zip_longest(listed, listed[1:]):
        is_repeated = following and f"{following.fix}\n".startswith(f"{reason.fix}\n")
        first, *rest = [*reason.message.splitlines(), *([] if is_repeated else reason.fix.splitlines())] or [""]
        lines += [f"  {reason.code:{width}}   {first}", *(f"  {'':{width}}   {line}" for line in rest)]
    return "\n".join(lines)


def columns(rows: Iterable[Sequence[object]]) -> str:
    """Each cell stays on its line, so that nobody's text can pass for a row of ours."""
    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


@contextmanager
def progress() -> Iterator[Progress]:
    """Shows a running check on standard error: on a terminal one line that updates, elsewhere a line now and then."""
    live, shown = sys.stderr.isatty(), 0.0

    def on_progress(check: str, seconds: float, line: str) -> None:
        nonlocal shown
        status = f"{check} has run for {seconds:.0f} s  {' '.join(line.split())}"
        if live:
            print(f"\r\x1b[K{printable(status)[:78]}", end="", file=sys.stderr, flush=True)
        elif seconds < shown or seconds >= (shown + SECONDS_BETWEEN_LINES if shown else 2):
            say(status[:200], err=True)
        else:
            return
        shown = seconds

    try:
        yield on_progress
    finally:
        if live and shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def report_failure(error: BaseException, as_json: bool) -> int:
    """Show a failure and give its exit code. A note added to it becomes the heading."""
    if isinstance(error, NoArgsIsHelpError) and not as_json:
        error.show()
        return InvalidInput.exit_code
    failure = _as_failure(error)
    if as_json:
        reasons = [
            {**documents.dump(r), "message": r.message.encode(errors="replace").decode()} for r in failure.reasons
        ]
        click.echo(codec.dumps({**failure.details, "reasons": reasons}))
    else:
        default = {1: "Refused", 2: "Invalid input", 3: "Cannot go on"}[failure.exit_code]
        heading = getattr(failure, "__notes__", [default])[-1]
        say(f"{heading}:\n{format_reasons(failure.reasons)}", err=True)
    return failure.exit_code


def _as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure | OSError):
        return as_failure(error)
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        message = "a command is required" if isinstance(error, NoArgsIsHelpError) else error.format_message()
        return InvalidInput.of(message, fix=f"see {context.command_path} --help" if context else "")
    return crashed(error)
