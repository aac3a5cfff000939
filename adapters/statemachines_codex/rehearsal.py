"""What is known of a plan before anything runs. It writes nothing, and starts no Codex."""

import os
from collections.abc import Iterator
from importlib.resources import files

from attrs import frozen

from statemachines import Project, Reason
from statemachines.adapter.agents import Roster
from statemachines.adapter.checks import Examiner
from statemachines.adapter.workspace import repository_around
from statemachines_codex.moves import briefing, checking
from statemachines_codex.plan import Plan
from statemachines_codex.rules.model import PlanRun
from statemachines_codex.status import gap


@frozen(kw_only=True)
class Rehearsal:
    name: str
    lines: tuple[str, ...]
    """What would be done."""
    absent: tuple[str, ...]
    """The scopes that do not exist: each is a slip, or a path that its batch is to create."""
    reasons: tuple[Reason, ...]


def template() -> str:
    return files(__package__).joinpath("template.toml").read_text("utf-8")


def rehearse(project: Project, plan: Plan) -> Rehearsal:
    root, run, required = project.workspace.root, PlanRun(plan=plan), Examiner(project, "").required()
    lines, absent = [], []
    for number, step in enumerate(plan.batches, 1):
        missing = [path for path in step.allowed_scope if not os.path.lexists(root / path)]
        absent += missing
        extras = {"uses the network": step.network, "is committed": step.commit, "then pauses": step.pause}
        lines += [
            f"batch {number}: {' '.join(step.objective.split())}",
            *(f"  writes {path}" + ", which does not exist" * (path in missing) for path in step.allowed_scope),
            *(f"  must pass {check}" for check in checking.checks_of(run, [step], required, step.commit)),
            *[f"  is reviewed by {step.reviewer or 'codex'}"] * step.reviewed,
            *(f"  {words}" for words, applies in extras.items() if applies),
        ]
    closing = checking.checks_of(run, plan.batches, required, required=True)
    lines += ["the close:", *(f"  must pass {check}" for check in closing)]
    gaps = map(gap, briefing.preflight(run, root).gaps())
    reasons = (*gaps, *obstacles(project, plan))
    return Rehearsal(name=plan.name, lines=tuple(lines), absent=tuple(dict.fromkeys(absent)), reasons=reasons)


def obstacles(project: Project, plan: Plan, done: int = 0) -> Iterator[Reason]:
    """Git ignores no batch's paths, each reviewer can start, and a plan that commits is in a git repository."""
    workspace, steps = project.workspace, plan.batches[done:]
    scopes = dict.fromkeys(path for step in steps for path in step.allowed_scope if path != ".")
    for path in workspace.snapshots.ignored_paths(workspace.root, scopes) if scopes else ():
        fix = "name a path that ships, or stop ignoring this one"
        yield Reason("write-path-ignored", f"git ignores {path}, so no change there would be seen", fix)
    for name in dict.fromkeys(str(step.reviewer) for step in steps if not step.reviews_in_a_thread):
        if obstacle := Roster(workspace).agent(name).obstacle():
            yield obstacle
    if any(step.commit for step in steps) and repository_around(workspace.root) is None:
        yield Reason("commit-refused", f"{workspace.root} is not in a git repository", "git init, or leave commit out")
