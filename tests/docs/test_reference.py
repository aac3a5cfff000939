"""The generated reference leaves nothing out, and nothing in it is unexplained."""

import inspect
import re

import click

import statemachines
from statemachines.cli.main import root
from tests.docs.blocks import ROOT


def commands(command=root, path="statemachines"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def test_each_public_name_is_in_the_reference():
    page = (ROOT / "docs/reference/python.rst").read_text(encoding="utf-8")
    assert set(statemachines.__all__) - set(re.findall(r"^\.\. auto\w+:: (?:\w+\.)*(\w+)", page, re.MULTILINE)) == set()


def test_each_method_of_a_journal_a_worker_and_a_project_has_a_docstring():
    classes = statemachines.Journal, statemachines.Worker, statemachines.Project
    methods = (method for each in classes for _, method in inspect.getmembers(each, inspect.isfunction))
    assert [each.__qualname__ for each in methods if not each.__name__.startswith("_") and not each.__doc__] == []


def test_each_command_and_option_has_help():
    assert [path for path, command in commands() if not command.help] == []
    options = ((path, param) for path, command in commands() for param in command.params)
    assert [
        f"{path} {param.opts[0]}"
        for path, param in options
        if isinstance(param, click.Option) and not (param.help or param.hidden)
    ] == []


def test_a_list_of_commands_has_each_summary_in_full():
    group = dict(commands())["statemachines task"]
    listed = " ".join(group.get_help(click.Context(group, terminal_width=60)).split())
    assert "Show a task's state, its budget, what it still needs and what to do next." in listed
