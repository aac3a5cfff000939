"""The statements of a Python file that take effect on tests which never asked for them."""

import ast
import re
import warnings
from collections import defaultdict

_SETTING = re.compile(r"pytest_\w+|pytestmark|collect_ignore(_glob)?|load_tests|__test__")
_PATCHES = re.compile(
    r"\b(setattr|patch|_?exit|exec|eval|skip|importorskip|modules|environ\.(update|setdefault|pop)|path\.(insert|append))\b"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def conftest_hooks(source: str) -> list[str] | None:
    """Hooks, autouse fixtures and whatever runs at import, with all that they mention. None if it does not parse."""
    if (body := _statements(source)) is None:
        return None
    used = {name for statement in body for name in _mentions(statement)}
    return _with_mentioned(body, [statement for statement in body if _takes_effect(statement, used)])


def module_hooks(source: str) -> list[str] | None:
    """As `conftest_hooks` for a file of tests, which can reach other files' tests only by patching at import."""
    if (body := _statements(source)) is None:
        return None
    imported = {name for each in body if isinstance(each, ast.Import | ast.ImportFrom) for name in _bound(each)}
    hooks = [each for each in body if {"load_tests", "pytest_plugins"} & set(_bound(each)) or _patches(each, imported)]
    return [ast.dump(each) for each in hooks]


def _statements(source: str) -> list[ast.stmt] | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            module = ast.parse(source)
            ast.dump(module)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
    return module.body


def _bound(statement: ast.stmt) -> list[str]:
    """The names that it defines, if that is all it does."""
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    return []


def _takes_effect(statement: ast.stmt, used: set[str]) -> bool:
    names = _bound(statement)
    if any(name == "*" or _SETTING.fullmatch(name) for name in names):
        return True
    if isinstance(statement, _DEFINITIONS):
        return any(re.search("autouse|hookimpl", ast.unparse(each)) for each in statement.decorator_list)
    match statement:
        case ast.Import():
            return not used.issuperset(names)  # so it is there for what importing it does
        case ast.ImportFrom() | ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return False
    return not names or bool(_PATCHES.search(ast.unparse(statement)))


def _patches(statement: ast.stmt, imported: set[str]) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as target, *_]):
            return not imported.isdisjoint(_mentions(target))
        case ast.Expr(value=ast.Call(func=function)):
            return bool(re.search(r"^setattr$|\bpatch\b.*\.start$", ast.unparse(function)))
    return False


def _mentions(node: ast.AST) -> set[str]:
    found = ast.walk(node)
    return {
        each.id if isinstance(each, ast.Name) else each.arg for each in found if isinstance(each, ast.Name | ast.arg)
    }


def _with_mentioned(body: list[ast.stmt], hooks: list[ast.stmt]) -> list[str]:
    definitions = defaultdict(list)
    for statement in body:
        for name in _bound(statement):
            definitions[name].append(statement)
    reached, waiting = [ast.dump(hook) for hook in hooks], list(hooks)
    while waiting:
        for name in sorted(_mentions(waiting.pop())):
            for statement in definitions.pop(name, ()):
                waiting.append(statement)
                # One more name in the same import changes nothing.
                reached.append(
                    f"{statement.module} {name}" if isinstance(statement, ast.ImportFrom) else ast.dump(statement)
                )
    return reached
