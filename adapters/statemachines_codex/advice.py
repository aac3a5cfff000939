"""The commands that get a user past what stops a plan."""

from statemachines.adapter import Blank, Command

RUN_PLAN = Command.of("codex", "run", Blank("PLAN"))
STATUS = Command.of("codex", "status")
STOP = Command.of("codex", "stop")
DECIDE = Command.of("codex", "decide", "--answer", Blank("TEXT"), by="person")
WAIVE = Command.of("codex", "decide", "--waive", by="person")
ALLOW_CREATE = Command.of("codex", "decide", "--allow-create", by="person")
RESUME = ("run the plan again, and a new batch will finish the work:", RUN_PLAN)
