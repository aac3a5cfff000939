"""The commands that get a user past what stops a plan."""

from statemachines.adapter import Blank, Command

TEXT = Blank("TEXT")
RUN_PLAN = Command.of("codex", "run", Blank("PLAN"))
STATUS = Command.of("codex", "status")
STOP = Command.of("codex", "stop")
ALLOW_CREATE = Command.of("codex", "decide", "--allow-create", by="person")
RESUME = ("run the plan again, and a new batch will finish the work:", RUN_PLAN)


def decide(question: str, *words: str) -> Command:
    return Command.of("codex", "decide", "--question", question, *words, by="person")
