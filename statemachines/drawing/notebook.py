"""Importing this has a notebook show each machine as its picture."""

from typing import Any

from statemachines.drawing.diagram import Format, draw
from statemachines.kernel.errors import Unavailable
from statemachines.kernel.lifecycle import Lifecycle


def mime_bundle(machine: Lifecycle[Any, Any, Any], **_: object) -> dict[str, str]:
    """SVG, or without the svg extra Mermaid, which JupyterLab draws itself."""
    try:
        return {"image/svg+xml": draw(machine, Format.SVG).decode()}
    except Unavailable:
        return {"text/markdown": f"```mermaid\n{draw(machine).decode()}```\n"}


Lifecycle._repr_mimebundle_ = mime_bundle  # type: ignore[attr-defined]
