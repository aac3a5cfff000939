"""The tool that keeps a Python project's environment, and the words that run a program in it."""

import re

from statemachines.evidence.formats import Document, dig, strings, table
from statemachines.workspace.detection.tree import Command, Tree, is_listed, lineage

_LOCKS = {"poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
_PYTEST = re.compile(r"""['"]pytest(?!-stubs)""")
_BEST_FIRST = ("test", "tests", "testing", "dev")


def launcher(tree: Tree, folder: str, *, needs_pytest: bool) -> Command:
    """Nothing where the project leaves its environment to the user."""
    project = tree.document(folder, "pyproject.toml")
    home = _uv_workspace(tree, folder)
    if tree.has(folder if home is None else home, "uv.lock"):
        return _uv(tree, folder, home, "--frozen", needs_pytest)
    if tool := next((tool for lock, tool in _LOCKS.items() if tree.has(folder, lock)), None):
        return (tool, "run")
    if home is not None or ("project" in project and (table(project, "tool", "uv") or _locks_aside(tree, folder))):
        return _uv(tree, folder, home, "--isolated", needs_pytest)  # which writes no lock file
    if table(project, "tool", "poetry", "dependencies"):
        return ("poetry", "run")
    environments = table(project, "tool", "hatch", "envs") | table(tree.document(folder, "hatch.toml"), "envs")
    if name := _with_pytest({name: each for name, each in environments.items() if not dig(each, "matrix")}):
        return ("hatch", "-e", name, "run")
    return ()


def _locks_aside(tree: Tree, folder: str) -> bool:
    """Whether there is a uv.lock that git ignores, which a fresh clone will lack."""
    return (tree.root / folder / "uv.lock").is_file()


def _uv_workspace(tree: Tree, folder: str) -> str | None:
    for outer in lineage(folder):
        workspace = table(tree.document(outer, "pyproject.toml"), "tool", "uv", "workspace")
        listed, excluded = (is_listed(folder, outer, strings(workspace, key)) for key in ("members", "exclude"))
        if workspace and (outer == folder or (listed and not excluded)):
            return outer
    return None


def _uv(tree: Tree, folder: str, home: str | None, locking: str, needs_pytest: bool) -> Command:
    projects = [tree.document(each, "pyproject.toml") for each in (folder, home) if each is not None]
    start = ("uv", "run", locking, *(("--all-packages",) * (home is not None)))
    for project in projects:
        if (option := _test_dependencies(project)) is not None:
            return (*start, *option)
    return (*start, "--with", "pytest") if needs_pytest else start


def _test_dependencies(project: Document) -> Command | None:
    """The options that install them, or None if the project does not declare pytest."""
    groups, extras = table(project, "dependency-groups"), table(project, "project", "optional-dependencies")
    options: list[str] = []
    for option, choices in (("--group", groups), ("--extra", extras)):
        if name := next((name for name in _BEST_FIRST[:-1] if name in choices), None):
            options += [option, name]
    chosen = [
        dig(groups if option == "--group" else extras, name)
        for option, name in zip(options[::2], options[1::2], strict=True)
    ]
    by_default = [dig(project, "project", "dependencies"), dig(project, "tool", "uv", "dev-dependencies")]
    by_default += [groups.get(name) for name in strings(project, "tool", "uv", "default-groups") or ["dev"]]
    if _PYTEST.search(str([chosen, by_default])):
        return tuple(options)
    for option, choices in (("--group", groups), ("--extra", extras)):
        if name := _with_pytest(choices):
            return (*options, option, name)
    return None


def _with_pytest(choices: Document) -> str | None:
    names = [name for name in (*_BEST_FIRST, "default", *choices) if _PYTEST.search(str(choices.get(name)))]
    return names[0] if names else None
