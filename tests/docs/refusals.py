"""Writes docs/refusals.md from the guards: `python -m tests.docs.refusals`."""

import ast
from collections import defaultdict

from tests.docs.blocks import ROOT

PAGE = ROOT / "docs/refusals.md"
INTRO = """# Refusal codes

Every failure is a list of reasons. Each has a `code`, a `message` with the fact, a `fix`, and `retryable`, which says
whether waiting can clear it. Its `commands` are those that the fix names, as data: each has its `argv`, whether it is
run `by` an `agent` or a `person`, and in `fill` the words that must be replaced first. Python raises `Refused`
(exit 1), `InvalidInput` (exit 2, always `invalid-input`) or `Unavailable` (exit 3).

`python -m tests.docs.refusals` generates this page from the guards.
"""
AREAS = {
    "Runs and their agents": (
        "statemachines/operations/tasks/running",
        "statemachines/operations/agents",
        "statemachines/cli/attending",
        "adapters/statemachines_claude/headless",
        "adapters/statemachines_codex/agent",
        "adapters/statemachines_codex/sandbox",
    ),
    "Tasks and dispatches": (
        "statemachines/tasks",
        "statemachines/operations/task",
    ),
    "Checks, paths and settings": ("statemachines/evidence", "statemachines/operations/checks"),
    "CER": ("statemachines/cer", "statemachines/operations/batch", "statemachines/operations/cycle"),
    "The Claude Code guard": ("adapters/statemachines_claude",),
    "The Codex controller": ("adapters/statemachines_codex",),
    "The Temporal adapter": ("adapters/statemachines_temporal",),
    "The journal": ("statemachines/journal", "statemachines/operations/history"),
    "Any machine or project": ("statemachines",),
}


def codes_in(node, rule=None):
    """Each literal code given to `Reason`, with the docstring of the nearest function around it that has one."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (docstring := ast.get_docstring(node)):
        rule = " ".join(docstring.split("\n\n")[0].split())
    match node:
        case ast.Call(
            ast.Name("Reason" | "Asked") | ast.Attribute(ast.Name("Reason"), "mended_by"), [ast.Constant(code), *_]
        ) if code != "invalid-input":
            yield code, rule
    for child in ast.iter_child_nodes(node):
        yield from codes_in(child, rule)


def rules():
    found = {area: defaultdict(dict) for area in AREAS}
    for file in sorted([*ROOT.glob("statemachines/**/*.py"), *ROOT.glob("adapters/**/*.py")]):
        path = file.relative_to(ROOT).as_posix()
        area = next(area for area, prefixes in AREAS.items() if path.startswith(prefixes))
        for code, rule in codes_in(ast.parse(file.read_text(encoding="utf-8"))):
            assert rule, f"{path}: the function that gives {code} needs a docstring saying what must be true"
            found[area][code][rule] = None
    return found


def page():
    parts = [INTRO]
    for area, codes in rules().items():
        rows = (f"| `{code}` | {' '.join(codes[code]).replace('|', '&#124;')} |\n" for code in sorted(codes))
        parts.append(f"## {area}\n\n| Code | What must be true |\n|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
