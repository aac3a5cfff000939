"""The Fontconfig inside pygraphviz is older than most systems' own, and warns of each setting that is new to it."""

import os
import sys
from functools import cache
from tempfile import TemporaryFile
from typing import Any

_STDERR = 2


@cache
def load(graph_type: Any) -> None:
    """Have Graphviz read the font settings now. All else that is written to stderr meanwhile is passed on."""
    if sys.stderr is None:  # as under pythonw
        return
    with TemporaryFile() as heard, open(os.dup(_STDERR), "wb") as stderr:
        os.dup2(heard.fileno(), _STDERR)
        try:
            with graph_type(string="digraph { text }") as graph:
                graph.draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), _STDERR)
            heard.seek(0)
            stderr.writelines(line for line in heard if not line.startswith(b"Fontconfig warning"))
