"""Calls on statemachines itself, from a shell or through our MCP tools, and which of them agents may make."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import dropwhile, pairwise, takewhile
from typing import Any

from attrs import frozen

from statemachines.adapter import Caller, fronts
from statemachines_claude import shell
from statemachines_claude.events import Event, text_at

PROGRAM = SERVER = "statemachines"
HOOK_MODULE = "statemachines_claude"
TOOL_PREFIX = f"mcp__{SERVER}__"

_SHELL_TOOLS = {"Bash", "Monitor", "PowerShell"}
_KEYWORDS = {"!", "{", "do", "elif", "else", "if", "then", "until", "while"}
_LAUNCHERS = {"command", "conda", "env", "eval", "exec", "hatch", "nice", "nohup", "pdm", "pipenv", "pipx", "poetry"}
_LAUNCHERS |= {"setsid", "sudo", "time", "timeout", "uv", "uvx", "watch", "xargs"}
_NOT_RUNNING_US = {"add", "install", "mypy", "pip", "pytest", "remove", "ruff", "uninstall"}
_PYTHON = re.compile(r"py(thon[\d.]*)?")


@frozen
class Call:
    arguments: tuple[str, ...]
    """What follows the program's name, less any command that it hands on."""

    @cached_property
    def name(self) -> str:
        """Such as `task start`; empty when no command is named."""
        words = [word for word in self.arguments if word != "--json"]
        path = list(takewhile(lambda word: not word.startswith("-"), words))
        return " ".join(path[: 2 if path and fronts.is_group(path[0]) else 1])

    @cached_property
    def caller(self) -> Caller:
        """Who may make it, by the verb's own declaration. Anyone may ask for help."""
        rest = set(self.arguments) - {*self.name.split(), "--json"}
        asks_for_help = rest <= {"-h", "--help", "--version"} and (rest or not self.name or fronts.is_group(self.name))
        return Caller.READER if asks_for_help else fronts.caller_of(self.arguments)

    @cached_property
    def verb(self) -> "fronts.AboutVerb | None":
        return fronts.verb_of(self.arguments)

    @property
    def takes_up(self) -> bool:
        return self.caller is Caller.AGENT and self.verb is not None and self.verb.declared.takes_up

    @property
    def is_a_decision(self) -> bool:
        """A person's, and all there to be seen in its words. A file could say anything, and change once approved."""
        if self.caller is not Caller.PERSON or self.verb is None or not self.verb.declared.is_a_decision:
            return False
        options = {word.partition("=")[0] for word in self.arguments}
        return not options & self.verb.file_options and all(map(str.isprintable, self.arguments))

    @property
    def may_run_checks(self) -> bool:
        return self.verb is not None and self.verb.may_run_checks

    @property
    def creates(self) -> bool:
        return self.name in ("task init", "task start")

    @property
    def outputs(self) -> list[str]:
        return [path for path in self.values("--out") if path != "-"]

    def values(self, option: str) -> list[str]:
        """All that could be read as a value of `option`."""
        following = pairwise(self.arguments)
        joined = [word.partition("=")[2] for word in self.arguments if word.startswith(f"{option}=")]
        return [value for word, value in following if word == option] + joined


def calls_in(event: Event) -> list[Call]:
    """Every call that a tool use makes, as far as can be seen."""
    if event.tool_name.startswith(TOOL_PREFIX):
        return list(_of_tool(event.tool_name.removeprefix(TOOL_PREFIX), event.tool_input))
    line = event.argument("command")
    if event.tool_name not in _SHELL_TOOLS or PROGRAM not in re.sub(r"""['"\\]""", "", line).lower():
        return []
    return [call for words in shell.commands(line) for call in _of_command(words)]


def call_by(words: list[str]) -> Call | None:
    """The call that these words make, if their program is certainly our own."""
    first, *rest = words
    as_module = rest[:2] == ["-m", PROGRAM] or rest[:3] == ["-P", "-m", PROGRAM]
    is_our_python = first == sys.executable or any(_is_ours(first, name) for name in ("python", "python3"))
    if _is_ours(first, PROGRAM):
        return Call(tuple(rest))
    return Call(tuple(rest[rest.index(PROGRAM) + 1 :])) if as_module and is_our_python else None


def own_program() -> list[str]:
    """The words that run this installation, whatever is on a shell's PATH."""
    script = shutil.which(PROGRAM, path=os.path.dirname(sys.executable))
    return [script] if script else [sys.executable, "-P", "-m", PROGRAM]


def _is_ours(word: str, name: str) -> bool:
    beside_python = os.path.realpath(os.path.join(os.path.dirname(sys.executable), name))
    return word == name or (os.path.isabs(word) and os.path.realpath(word).removesuffix(".exe") == beside_python)


def _of_tool(tool: str, arguments: Mapping[str, Any]) -> Iterator[Call]:
    """The command that the tool stands for: `task_job_wait` is `task job-wait`."""
    keys = ("id", "parent", "stage", "out", "checkout")
    options = [f"--{key}={text_at(arguments, key)}" for key in keys if arguments.get(key)]
    if isinstance(paths := arguments.get("write"), list):
        options += [f"--write={path}" for path in paths]
    options += ["--from-diff"] if arguments.get("fromDiff") else []
    group, _, verb = tool.partition("_")
    yield Call((group, verb.replace("_", "-"), *options))
    if isinstance(command := arguments.get("command"), list):
        yield from _of_command([str(word) for word in command])


def _of_command(words: list[str]) -> Iterator[Call]:
    """The call that a simple command makes, then any that it hands to `task verify` after `--`."""
    while arguments := _our_arguments(words):
        # The root and the groups take `--` too, before the command's name.
        group = next((word for word in arguments if word not in ("--", "--json")), "")
        named = list(takewhile({"--", "--json", *filter(fronts.is_group, [group])}.__contains__, arguments))
        own = arguments[len(named) :]
        if own[:1] == ["verify"]:  # there `--` ends our own words, unless it is an option's value
            options = fronts.options_with_values("task", "verify")
            ends = (i for i, word in enumerate(own) if word == "--" and own[i - 1] not in options)
            own = own[: next(ends, None)]
        yield Call((*(word for word in named if word != "--"), *own))
        words = arguments[len(named) + len(own) + 1 :]


def _our_arguments(words: list[str]) -> list[str]:
    words = list(dropwhile(lambda word: word in _KEYWORDS or re.match(r"\w+=", word), words))
    first = shell.program(words[0]) if words else ""
    if first == PROGRAM:
        return words[1:]
    if first in _LAUNCHERS or _PYTHON.fullmatch(first):
        if ("-m", HOOK_MODULE) in pairwise(words) or f"-m{HOOK_MODULE}" in words:
            return ["claude", "hook"]
        for index, word in enumerate(takewhile(lambda word: word not in _NOT_RUNNING_US, words[:-1]), 1):
            # After a launcher our name may be a mere folder, as in `uv run pytest statemachines tests`.
            is_named = shell.program(word).removeprefix("-m") == PROGRAM
            if is_named and (words[index] == "--json" or fronts.is_command(words[index])):
                return words[index:]
    return []
