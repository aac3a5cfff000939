"""Writes diagrams/ from the built-in tables and the sample charts: python -m tests.drawing.gallery"""

from pathlib import Path

from statemachines.drawing.diagram import draw
from statemachines.kernel.decisions import Decisions
from statemachines.operations.catalogue import builtin_machines, lifecycle
from tests.charts.samples import FILES

FOLDER = Path(__file__).parents[2] / "diagrams"
BUSY = ("task", "cycle")
INTRODUCTION = """\
# The built-in machines

`python -m tests.drawing.gallery` generates this folder from the tables.
[The manual](../docs/diagrams.md) explains how to read the pictures.
"""


def files():
    found, page = {}, [INTRODUCTION]
    for name, machine in builtin_machines().items():
        guards = isinstance(machine, Decisions)  # its conditions are all that it has to show
        found[f"{name}.mmd"], found[f"{name}.svg"] = draw(machine, guards=guards), draw(machine, "svg", guards=guards)
        page.append(f"## {name}\n")
        if name in BUSY:
            found[f"{name}-overview.mmd"] = draw(machine, overview=True)
            found[f"{name}-overview.svg"] = draw(machine, "svg", overview=True)
            page.append(f"![The {name} machine in outline]({name}-overview.svg)\n\nWith every event:\n")
        page.append(f"![The {name} machine]({name}.svg)\n\n[Mermaid source]({name}.mmd)\n")
    page.append("# Sample statecharts\n\n[The manual](../docs/statecharts.md) says what each one shows.\n")
    for file in FILES:
        found[f"chart-{file.stem}.svg"] = draw(lifecycle(str(file)), "svg", guards=True)
        picture = f"![The {file.stem} chart](chart-{file.stem}.svg)"
        page.append(f"## {file.stem}\n\n{picture}\n\n[Definition](../docs/charts/{file.name})\n")
    return found | {"README.md": "\n".join(page).encode()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    fresh = files()
    for old in FOLDER.iterdir():
        old.unlink()
    for name, content in fresh.items():
        (FOLDER / name).write_bytes(content)
