"""The files that an edit of Python or JavaScript may newly import."""

import posixpath
import re

from statemachines.evidence.formats import MAX_BYTES, text_of
from statemachines.evidence.results import Edit

_PYTHON = re.compile(r"^[ \t]*(?:from (\.*)([\w.]*) import \(?(\w*)|import ([\w.]+))", re.MULTILINE)
_JAVASCRIPT = re.compile(r"""\b(?:from|import|require)[ (]+["'](\.\.?/[^"'\n]+)["']""")
_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx", ".json", "/index.js", "/index.ts")


def newly_imported(edit: Edit) -> set[str]:
    """Paths from the checkout's root. Most are only places where the module could be."""
    if max(len(edit.old or b""), len(edit.new or b"")) > MAX_BYTES:
        return set()
    places = _python if edit.path.endswith(".py") else _javascript
    folder = posixpath.dirname(edit.path)
    new = places(folder, text_of(edit.new)) - places(folder, text_of(edit.old))
    return {path for path in map(posixpath.normpath, new) if not path.startswith(("../", "/"))}


def _python(folder: str, source: str) -> set[str]:
    found = set()
    for dots, package, name, whole in _PYTHON.findall(source):
        roots = [posixpath.join(folder, "../" * (len(dots) - 1))] if dots else ["", "src", folder]
        for module in filter(None, (package, whole, f"{package}.{name}".strip("."))):
            stems = (posixpath.join(root, module.replace(".", "/")) for root in roots)
            found |= {stem + ending for stem in stems for ending in (".py", "/__init__.py")}
    return found


def _javascript(folder: str, source: str) -> set[str]:
    named = (path for path in _JAVASCRIPT.findall(source) if "node_modules" not in path)
    return {posixpath.join(folder, path) + ending for path in named for ending in _ENDINGS}
