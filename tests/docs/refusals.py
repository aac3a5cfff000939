"""Writes docs/refusals.md from the guards: `python -m tests.docs.refusals`."""

import ast
from collections import defaultdict
from typing import NamedTuple

from tests.docs.blocks import ROOT

PAGE = ROOT / "docs/refusals.md"
INTRO = """# Refusal codes

When a command or a Python call fails, it lists every reason, and each reason has a short, stable code such as
`stale-snapshot`. Search this page for a code to learn which rule is behind it. The tables say what must be true for
the request to succeed, so getting the code means that this was not so. Where several rules share a code, the reason's
message tells you which one applied. The [glossary](glossary.md) explains the terms.

| Exit status | Python exception | Meaning |
|---|---|---|
| 1 | `Refused` | A rule refused the request, or a check failed. |
| 2 | `InvalidInput` | An argument or a document is malformed. The code is usually `invalid-input`. |
| 3 | `Unavailable` | The journal or the environment failed. |

A program finds the list under `reasons`, both in `--json` output and on the exception. Each reason has these fields:

| Field | Meaning |
|---|---|
| `code` | The name to match on. |
| `message` | What is wrong in this case. |
| `fix` | What to do about it. |
| `retryable` | Whether waiting can be enough. |
| `commands` | The commands in `fix`, as data. Each has its words in `argv`, and their placeholders in `fill`. \
Its `by` says whether an `agent` may run it, or only a `person`. |

<!-- Generated from the guards' docstrings by `python -m tests.docs.refusals`. -->
"""


class Area(NamedTuple):
    title: str
    about: str
    paths: tuple[str, ...]
    """A file belongs to the area that has the longest prefix of its path."""


AREAS = (
    Area(
        "Tasks and dispatches",
        """A [task](tasks.md) takes one piece of work through its checks and an independent review. The agents that do
and review the work are its *workers*, and each launch of one is a *dispatch*. A worker may edit only its *write paths*,
and says how its work ended in a *handoff* file. The *intake* describes the task. Together with the project's policy and
checks, it forms the task's *contract*. An *operator* is a person with authority over the project.""",
        ("statemachines/tasks", "statemachines/operations/task"),
    ),
    Area(
        "Runs and their agents",
        """A [run](running.md) is a task for which `task run` launches the agents itself, usually in a new git worktree.
These codes mean that it could not start or go on.""",
        (
            "statemachines/operations/tasks/running",
            "statemachines/operations/agents",
            "statemachines/cli/attending",
            "adapters/statemachines_claude/headless",
            "adapters/statemachines_codex/agent",
            "adapters/statemachines_codex/sandbox",
        ),
    ),
    Area(
        "Checks, paths and settings",
        """A [check](checks.md) is a command that work must pass, such as a test suite. These rules cover the checks,
the project's settings and files, and the sharing of one checkout among several workers.""",
        ("statemachines/evidence", "statemachines/operations/checks", "statemachines/workspace"),
    ),
    Area(
        "Commits and proofs",
        """`task commit` ends a commit's message with a [proof](proofs.md), which says what was checked and who
reviewed it. `statemachines verify` later compares the commit with that proof.""",
        (
            "statemachines/evidence/proof",
            "statemachines/evidence/validity",
            "statemachines/operations/proofs",
            "statemachines/operations/tasks/committing",
            "statemachines/workspace/shipping",
        ),
    ),
    Area(
        "CER",
        """[CER](cer.md) is a protocol in which a *controller* sends *batches* of work to an *executor*, and has
*reviewers* look at the results. Each role is a *thread*, which is a conversation with an agent. A *cycle* is one such
job in one folder, its *root*, and its *anchor* is the outcome to reach. A batch travels in a *packet*, whose checksum
is its *digest*. A *readback* is what the controller saw when it inspected a thread or the files.""",
        ("statemachines/cer", "statemachines/operations/batch", "statemachines/operations/cycle"),
    ),
    Area(
        "The Claude Code guard",
        """The guard is the set of hooks that makes [Claude Code](claude-code.md) follow the rules of tasks. These codes
come with a tool call that it denied, or with a problem in its installation.""",
        ("adapters/statemachines_claude",),
    ),
    Area(
        "The Codex controller",
        """[`codex run`](codex.md) has Codex carry out a plan as a CER cycle, one batch at a time. Many of these codes
come with a question, which you answer with `codex decide`.""",
        ("adapters/statemachines_codex",),
    ),
    Area(
        "The Temporal adapter",
        "This adapter runs your machines as [Temporal](temporal.md) workflows.",
        ("adapters/statemachines_temporal",),
    ),
    Area(
        "The journal",
        """The [journal](journal.md) is the database that stores each instance's state and every event that led there.
These codes come from using it, or from auditing it with `journal verify`.""",
        ("statemachines/journal", "statemachines/operations/history"),
    ),
    Area(
        "Any machine or project",
        """These codes come from defining, checking and running [machines of your own](machines.md). Some, such as
`not-found`, can come from any command.""",
        ("statemachines",),
    ),
)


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
        _, area = max((prefix, area) for area in AREAS for prefix in area.paths if path.startswith(prefix))
        for code, rule in codes_in(ast.parse(file.read_text(encoding="utf-8"))):
            assert rule, f"{path}: the function that gives {code} needs a docstring saying what must be true"
            found[area][code][rule] = None
    return found


def cell(sentences):
    text = [sentence.replace("|", "&#124;") for sentence in sentences]
    return text[0] if len(text) == 1 else f"<ul>{''.join(f'<li>{each}</li>' for each in text)}</ul>"


def page():
    parts = [INTRO]
    for area, codes in rules().items():
        rows = (f"| `{code}` | {cell(codes[code])} |\n" for code in sorted(codes))
        parts.append(f"## {area.title}\n\n{area.about}\n\n| Code | What must be true |\n|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
