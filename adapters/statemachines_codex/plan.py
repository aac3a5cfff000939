"""The plan: the user's own statement of what a cycle is to achieve, batch by batch."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from attrs import evolve, field, frozen

from statemachines import InvalidInput
from statemachines.adapter import documents
from statemachines.adapter.cer import placeholders
from statemachines.adapter.checks import DEFAULT_TIMEOUT_MS, TimeoutMs
from statemachines.adapter.documents import NOT_EMPTY, Name, Rule, Text, between, described
from statemachines.adapter.workspace import covers, inside

MAX_BATCHES = 200
THREAD = "codex"
"""The agent whose threads are the roles."""

Title = Annotated[Text, Rule(lambda text: len(text) <= 80 and text.isprintable(), "must be one line of 80 characters")]
Word = Annotated[str, Rule(lambda word: "\0" not in word, "must not hold a NUL character")]
CheckCommand = Annotated[tuple[Word, ...], NOT_EMPTY]


@frozen
class Goal:
    outcome: str = field(default="", metadata=described("What must be true at the end, in the user's words."))
    exclusions: tuple[Text, ...] = ()


@frozen(kw_only=True)
class PlannedBatch:
    """One batch of the plan. Its repairs and reviews are batches too, which the controller adds."""

    objective: Text
    allowed_scope: tuple[Text, ...] = field(default=(), metadata=described("The files and folders that it may write."))
    checks: tuple[CheckCommand, ...] = field(
        default=(), metadata=described("Commands that must exit 0, as lists of words.")
    )
    review: bool = field(default=False, metadata=described("Whether a fresh, read-only reviewer must pass it."))
    acceptance: tuple[Text, ...] = field(default=(), metadata=described("Conditions for a reviewer to judge."))
    stop_conditions: tuple[Text, ...] = ()
    background: str = field(default="", metadata=described("What its executor and reviewer need to know."))
    reviewer: Name | None = field(default=None, metadata=described("The agent that reviews it: codex, or claude."))
    network: bool = field(default=False, metadata=described("Whether its commands and checks may use the network."))
    commit: bool = field(default=False, metadata=described("Whether it is committed, with its proof, once accepted."))
    pause: bool = field(default=False, metadata=described("Whether the user looks at it before any more is done."))

    def allows(self, path: str) -> bool:
        return any(covers(scope, path) for scope in self.allowed_scope)

    @property
    def reviewed(self) -> bool:
        return self.review or bool(self.acceptance or self.reviewer)

    @property
    def reviews_in_a_thread(self) -> bool:
        return self.reviewer in (None, THREAD)

    @property
    def can_fail(self) -> bool:
        return self.reviewed or bool(self.checks)


@frozen(kw_only=True)
class Plan:
    name: Title
    batches: Annotated[
        tuple[PlannedBatch, ...],
        NOT_EMPTY,
        Rule(lambda steps: len(steps) <= MAX_BATCHES, f"must be {MAX_BATCHES} at most"),
    ]
    anchor: Goal = Goal()
    sources: tuple[Text, ...] = field(default=(), metadata=described("The files that say what is right."))
    repair_budget: Annotated[int, between(0, 20)] = 2
    check_timeout_ms: TimeoutMs = DEFAULT_TIMEOUT_MS
    high_risk: bool = field(default=False, metadata=described("Whether a mistake is so costly that all is reviewed."))

    def filled(self, answers: Mapping[str, str]) -> "Plan":
        """With the user's answers where it is silent. A scope's answer holds one path a line."""
        if not answers:
            return self
        given = {item: tuple(filter(str.strip, answer.splitlines())) for item, answer in answers.items()}
        steps = (
            evolve(
                step,
                allowed_scope=step.allowed_scope or given.get("permissions", ()),
                acceptance=step.acceptance if step.can_fail else given.get("acceptance", ()),
            )
            for step in self.batches
        )
        anchor = evolve(self.anchor, outcome=answers.get("endpoint", self.anchor.outcome))
        return evolve(self, anchor=anchor, sources=given.get("sources", self.sources), batches=tuple(steps))


def load_plan(document: Plan | Mapping[str, Any], root: Path) -> Plan:
    plan = documents.load(Plan, document, "plan")
    if unfilled := [path for path in placeholders(documents.dump(plan)) if ".checks[" not in path]:
        raise InvalidInput.of(*(f"plan: {path} is still a placeholder" for path in unfilled))
    steps = (
        evolve(
            step,
            allowed_scope=scope_in(root, step.allowed_scope, f"plan: batches[{number}].allowedScope"),
            review=step.review or plan.high_risk,
        )
        for number, step in enumerate(plan.batches)
    )
    return evolve(plan, name=plan.name.strip(), batches=tuple(steps))


def scope_in(root: Path, paths: Iterable[str], where: str) -> tuple[str, ...]:
    """Paths as they were typed, spelt as snapshots spell them."""
    spelt = {path: None if "*" in path else inside(root, path.strip()) for path in paths}
    if wrong := [path for path in spelt if spelt[path] is None]:
        raise InvalidInput.of(*(f"{where} must name files or folders in {root}, not {path!r}" for path in wrong))
    return tuple(map(str, spelt.values()))
