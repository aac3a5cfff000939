"""The dependencies that a manifest's edit asks for, in the ecosystems where running the tests installs nothing."""

import posixpath
import re
from collections.abc import Callable, Iterator

from statemachines.evidence.formats import MAX_BYTES, Document, dig, document_of, strings, table, text_of
from statemachines.evidence.results import Edit

_NODE_KINDS = ("dependencies", "devDependencies", "optionalDependencies")


def new_dependencies(edit: Edit) -> tuple[str, ...]:
    """Those added or changed, as `attrs>=25` or `jest@^30`. A manifest that cannot be read gives its own path."""
    read = next((read for name, read in _READERS.items() if re.search(f"(^|/)({name})$", edit.path)), None)
    if read is None or edit.new is None or edit.old == edit.new:
        return ()
    if len(edit.new) > MAX_BYTES or (after := read(edit.path, edit.new)) is None:
        return (edit.path,)
    before = {_unspaced(each) for each in read(edit.path, (edit.old or b"")[:MAX_BYTES] or None) or ()}
    return tuple(dict.fromkeys(each for each in after if _unspaced(each) not in before))


def is_node_manifest(path: str) -> bool:
    return posixpath.basename(path) == "package.json"


Reader = Callable[[str, bytes | None], list[str] | None]


def _unspaced(requirement: str) -> str:
    return "".join(requirement.lower().replace("'", '"').split())


def _parsed(read: Callable[[Document], Iterator[str]]) -> Reader:
    return lambda path, content: None if (document := document_of(path, content)) is None else list(read(document))


def _package(package: Document) -> Iterator[str]:
    return (f"{name}@{wanted}" for kind in _NODE_KINDS for name, wanted in table(package, kind).items())


def _pyproject(project: Document) -> Iterator[str]:
    yield from strings(project, "project", "dependencies")
    yield from strings(project, "tool", "uv", "dev-dependencies")
    for place in (("project", "optional-dependencies"), ("dependency-groups",), ("tool", "pdm", "dev-dependencies")):
        for group in table(project, *place).values():
            yield from strings(group)
    poetry = table(project, "tool", "poetry")
    for group in (poetry, *table(poetry, "group").values()):
        yield from _by_name(table(group, "dependencies") | table(group, "dev-dependencies"))


def _pipfile(pipfile: Document) -> Iterator[str]:
    return _by_name(table(pipfile, "packages") | table(pipfile, "dev-packages"))


def _by_name(wanted: Document) -> Iterator[str]:
    for name, value in wanted.items():
        version = str(dig(value, "version") or value)
        extras = f"[{','.join(listed)}]" if (listed := strings(value, "extras")) else ""
        if name != "python":
            yield f"{name}{extras}{'' if version == '*' else '==' * version[:1].isdigit() + version}"


def _setup_cfg(setup: Document) -> Iterator[str]:
    for listed in (dig(setup, "options", "install_requires"), *table(setup, "options.extras_require").values()):
        yield from _lines(listed or "")


def _setup_py(_: str, content: bytes | None) -> list[str]:
    lists = re.findall(r"(?i)(?:require|deps)\w{0,40}\s*=\s*(\{[^}]*|\[(?:[^\[\]]|\[[\w, -]*\])*)", text_of(content))
    return [found[2] for listed in lists for found in re.finditer(r"""(["'])(.*?)\1(\s*:)?""", listed) if not found[3]]


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*|\s--hash\S*", "", line).strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("--")]


_READERS: dict[str, Reader] = {
    r"package\.json": _parsed(_package),
    r"pyproject\.toml": _parsed(_pyproject),
    r"Pipfile": _parsed(_pipfile),
    r"setup\.cfg": _parsed(_setup_cfg),
    r"setup\.py": _setup_py,
    r"[\w.-]*requirements([\w.-]*|/[\w.-]+)\.(txt|in)": lambda _, content: _lines(text_of(content)),
}
