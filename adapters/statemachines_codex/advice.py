"""The commands that get a user past what stops a plan."""

from pathlib import Path

from statemachines.adapter import Blank, Command

TEXT = Blank("TEXT")
RUN_PLAN = Command.of("codex", "run", Blank("PLAN"))
STATUS = Command.of("codex", "status")
STOP = Command.of("codex", "stop")
ALLOW_CREATE = Command.of("codex", "decide", "--allow-create", by="person")


def run_again(root: str | Path, file: str | None) -> Command:
    """With the plan's whole path, so that it works in any folder of the project."""
    return Command.of("codex", "run", Path(root, file)) if file else RUN_PLAN


def resume(root: Path, file: str | None) -> tuple[str, Command]:
    return "run the plan again, and a new batch will finish the work:", run_again(root, file)


def decide(question: str, *words: str) -> Command:
    return Command.of("codex", "decide", "--question", question, *words, by="person")
