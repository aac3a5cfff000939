"""The suites that a project has gained since its checks were saved, and that none of them runs."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from statemachines.evidence.checks import TESTS, CheckSettings, is_test_suite, plain
from statemachines.evidence.invoked import named_by, package_scripts, recipes
from statemachines.workspace.detection import free_name, suites_in
from statemachines.workspace.detection.tree import Suite, Tree, is_within
from statemachines.workspace.interpreters import NATIVE_TOOLS, NODE_TOOLS, PYTHON_TOOLS, tool_of

Ran = Sequence[tuple[CheckSettings, Callable[[], Iterable[str]]]]
"""Checks that ran, each with a way to list the files of its tests."""


def unrun_suites(root: Path, saved: Mapping[str, CheckSettings], ran: Ran, changed: Collection[str]) -> Iterator[str]:
    """Those with a changed file in their folder, each with the command that makes a check of it."""
    tree, checks = Tree(root), {name: check for name, check in saved.items() if check.command}
    left = [each for each in suites_in(tree) if each.has_tests and not any(_runs(tree, each, checks.values(), ran))]
    # A script of the project's own may run anything, so it is taken to run one suite of its folder.
    scripts = [_folder(check) for name, check in checks.items() if is_test_suite(name) and not _family(check.command)]
    for suite in left:
        if suite.folder in scripts:
            scripts.remove(suite.folder)
        elif any(is_within(path, suite.folder) for path in changed):
            checks[name := free_name(suite, checks) if TESTS in checks else TESTS] = CheckSettings()
            yield f"{suite.folder or 'the root'} (`{_adding(name, suite)}`)"


def _runs(tree: Tree, suite: Suite, checks: Iterable[CheckSettings], ran: Ran) -> Iterator[bool]:
    """For each check in its folder or around it, whether that evidently runs it."""
    family = _family(suite.command)
    for check, files in (*((check, tuple) for check in checks), *ran):
        is_akin = family in (None, _family(check.command))
        if _folder(check) == suite.folder:
            yield is_akin
        elif is_within(suite.folder, _folder(check)):
            yield _mentions(tree, check, suite) or (is_akin and any(is_within(file, suite.folder) for file in files()))


def _mentions(tree: Tree, check: CheckSettings, suite: Suite) -> bool:
    """Whether its command, or a script that this runs, names the suite's folder."""

    def read(path: str) -> bytes:
        return tree.text(path).encode()

    scripts = (tree.text(path) for path in named_by(check) if tree.has("", path))
    lines = (*(check.command or ()), *recipes(check, read), *package_scripts(check, read).values(), *scripts)
    folder = suite.folder.removeprefix(_folder(check)).lstrip("/")
    return any(re.search(rf"(?<![\w-]){re.escape(folder)}(?![\w.-])", line) for line in lines)


def _folder(check: CheckSettings) -> str:
    return "" if (folder := plain(check.cwd or ".")) == "." else folder


def _family(command: Sequence[str] | None) -> str | None:
    """The ecosystem whose tests it runs, if its program tells."""
    if (tool := tool_of(command)) in NATIVE_TOOLS:
        return tool.removesuffix("w")
    if tool in ("bundle", "rspec"):
        return "ruby"
    return "node" if tool in NODE_TOOLS else "python" if PYTHON_TOOLS.fullmatch(tool) else None


def _adding(name: str, suite: Suite) -> str:
    options = ["--cwd", suite.folder] if suite.folder else []
    options += [word for variable, value in suite.env for word in ("--env", f"{variable}={value}")]
    return shlex.join(["statemachines", "checks", "add", name, *options, "--", *suite.command])
