"""The `statemachines` command: finds the subcommand, and turns every expected failure into an exit code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from statemachines import __version__
from statemachines.deferring import deferred
from statemachines.operations.clients import entry_points

if TYPE_CHECKING:
    from statemachines.cli import output
else:
    globals().update(deferred(__package__, "output"))

# Each is defined under its own name in the module given. Summaries stand here so that `--help` imports none of them.
COMMANDS = {
    "demo": ("demo", "Watch a small example task go through its checks and review."),
    "init": ("setup", "Set up this project, or give a fresh clone its journal."),
    "task": ("task", "Take a piece of work through its checks and an independent review."),
    "verify": ("verify", "Confirm that commits were checked and reviewed as they claim."),
    "checks": ("checks", "List, change and run the tests and linters that work must pass."),
    "dispatch": ("dispatch", "Report on agents that your own program launches."),
    "batch": ("batch", "Receive work from a controlling agent, and never run it twice."),
    "cycle": ("cycle", "Hand out a long job to agents in batches, and judge each result."),
    "machine": ("machine", "Run and check state machines of your own."),
    "worker": ("worker", "Run your machines' timers and effects until stopped."),
    "diagram": ("diagram", "Draw a machine or an instance's history."),
    "explore": ("explore", "Search every reachable state for a broken promise."),
    "journal": ("journal", "Read, audit, back up and restore the stored history."),
    "prune": ("setup", "Free the disk space that finished work no longer needs."),
    "migrate-execution": ("setup", "Switch the project to another policy for its tasks."),
    "board": ("board", "Serve a live web page of every task and cycle."),
    "mcp": ("mcp", "Offer the task commands to an agent as MCP tools."),
}


class Root(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return _adapters()[cmd_name].load() if cmd_name in _adapters() else None
        module = import_module(f"statemachines.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """A verb that is typed without its group is shown with each group that has it."""
        verb = args[0]
        if not ctx.resilient_parsing and self.get_command(ctx, verb) is None:
            groups = ((name, self.get_command(ctx, name)) for name in COMMANDS)
            having = (name for name, each in groups if isinstance(each, click.Group) and each.get_command(ctx, verb))
            if meant := [f"`{ctx.command_path} {name} {verb}`" for name in having]:
                ctx.fail(f"No such command {verb!r}. Did you mean {' or '.join(meant)}?")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *_adapters()]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])
        with formatter.section("Adapters"):
            formatter.write_dl([(name, f"See `statemachines {name} --help`.") for name in _adapters()])


def _adapters() -> dict[str, Any]:
    return {point.name: point for point in entry_points(group="statemachines.commands")}


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="statemachines")
@click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object, also on failure.")
def root() -> None:
    """Explicit, durable state machines for agent work.

    \b
    Exit codes: 0 done; 1 a rule refused or a check failed;
    2 bad usage or input; 3 the journal or environment is at fault.
    """


def run(arguments: list[str]) -> int:
    """Run one command line and give its exit code."""
    as_json = "--json" in (arguments[: arguments.index("--")] if "--" in arguments else arguments)
    try:
        return int(root.main(arguments, "statemachines", standalone_mode=False, obj=as_json) or 0)
    except click.Abort:
        return 130
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a rule may raise `CancelledError`, say
        return output.report_failure(error, as_json)
