"""Finds where the rules reach a file, a clock or anything else outside their arguments: `python -m tests.purity`."""

import ast
import sys
from pathlib import Path, PurePath

ROOT = Path(__file__).parents[1]
PURE = ("kernel", "evidence", "tasks", "cer")
MODULES = {
    *("os", "shutil", "glob", "tempfile", "fileinput", "sqlite3", "subprocess", "socket", "urllib", "http"),
    *("time", "random", "secrets", "uuid", "asyncio", "threading", "importlib", "psutil", "filelock", "click"),
}
FUNCTIONS = {"open", "input", "print", "__import__"}
# A pure path has none of these. They are found by name, since a path that is passed in needs no import.
METHODS = {name for name in set(dir(Path)) - set(dir(PurePath)) if not name.startswith("_")}
METHODS -= {"replace", "group", "walk"}  # str, re and ast have these too
METHODS |= {"now", "utcnow", "today"}


def impurities(source):
    """Each line's number, and the name at fault."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                found = [each.name for each in names if each.name.partition(".")[0] in {*MODULES, "pathlib"}]
            case ast.ImportFrom("pathlib", names):
                found = [each.name for each in names if not each.name.startswith("Pure")]
            case ast.ImportFrom(str(module)) if module.partition(".")[0] in MODULES:
                found = [module]
            case ast.Call(ast.Name(name)) if name in FUNCTIONS:
                found = [name]
            case ast.Call(ast.Attribute(_, name)) if name in METHODS:
                found = [name]
            case _:
                found = []
        yield from ((node.lineno, name) for name in found)


def report(root=ROOT):
    files = sorted(file for package in PURE for file in (root / "statemachines" / package).rglob("*.py"))
    return "\n".join(
        f"{file.relative_to(root).as_posix()}:{line}: {name} is not pure; gather the fact in an operation"
        for file in files
        for line, name in impurities(file.read_text(encoding="utf-8"))
    )


if __name__ == "__main__":
    sys.exit(report() or 0)
