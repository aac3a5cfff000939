"""How Sphinx builds these pages into a site."""

import inspect
from itertools import groupby
from typing import get_type_hints

from sphinx.ext.napoleon import GoogleDocstring
from sphinx.util.inspect import stringify_signature

import statemachines
from statemachines.operations.declaration import Arg
from statemachines.tasks.documents import decisions, requests, risk

project, release = "statemachines", statemachines.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_click", "sphinxcontrib.mermaid"]
html_theme, html_title = "furo", project
html_show_copyright = html_show_sourcelink = False

myst_heading_anchors = 3
myst_fence_as_directive = ["mermaid"]
default_role = "code"
smartquotes = False  # which would make a dash of an option's two hyphens

add_module_names = False
autodoc_member_order = "bysource"
autodoc_default_options = {"undoc-members": True}
python_maximum_signature_line_length = 240
toc_object_entries_show_parents = "hide"


def with_sections(app, what, name, documented, options, lines):
    """Reads `Args:` and the like. Napoleon as an extension would also take an attribute's first clause for its type."""
    if what in ("class", "exception", "function", "method"):
        lines[:] = GoogleDocstring(lines).lines()


def as_example(app, what, name, documented, options, lines):
    """A docstring marks an example with click's backspace, which keeps `--help` from wrapping it."""
    while "\b" in lines:
        start = lines.index("\b")
        end = [*lines, ""].index("", start)
        lines[start:end] = [".. code-block:: text", "", *(f"   {line}" for line in lines[start + 1 : end])]


def as_code(app, ctx, lines):
    """sphinx-click sets those examples as lines of prose, which loses their spacing."""
    blocks = [(is_example, list(block)) for is_example, block in groupby(lines, lambda line: line.startswith("| "))]
    lines.clear()
    for is_example, block in blocks:
        lines += [".. code-block:: text", "", *(f"   {line[2:]}" for line in block)] if is_example else block


def with_arguments(app, what, name, documented, options, lines):
    """A verb's arguments have the same help in Python as on the command line."""
    if lines[:1] and lines[0].startswith("Alias for field number"):  # Python's own, for a named tuple
        lines.clear()
    for argument, kind in getattr(documented, "__annotations__", {}).items() if what == "method" else ():
        for arg in (each for each in getattr(kind, "__metadata__", ()) if type(each) is Arg and each.help):
            if arg.sample:
                sample = (f"      {line}" for line in arg.sample.splitlines())
                lines += [f":param {argument}: A dict like this one.", "", "   .. code-block:: json", "", *sample, ""]
            else:
                lines.append(f":param {argument}: {arg.help}")


def with_plain_types(app, what, name, documented, options, signature, returns):
    """`Annotated` holds what the fronts need, which a reader of the signature does not."""
    if what == "method" and "Annotated" in (signature or ""):
        kinds = get_type_hints(documented, localns=vars(decisions) | vars(requests) | vars(risk))
        _self, *parameters = inspect.signature(documented).parameters.values()
        plain = inspect.Signature([each.replace(annotation=kinds[each.name]) for each in parameters])
        return stringify_signature(plain, unqualified_typehints=True), returns
    return None


def setup(app):
    app.connect("autodoc-process-signature", with_plain_types)
    app.connect("autodoc-process-docstring", with_sections)
    app.connect("autodoc-process-docstring", as_example)
    app.connect("autodoc-process-docstring", with_arguments)
    app.connect("sphinx-click-process-description", as_code)
    app.connect("sphinx-click-process-epilog", as_code)
