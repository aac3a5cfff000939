"""`statemachines checks`, and how checks and their runs read."""

from collections.abc import Sequence
from shlex import join

from statemachines.cli.deriving import Verbs
from statemachines.cli.output import columns
from statemachines.operations.checks import CheckRun, Checks, CheckView


def _checks(views: Sequence[CheckView]) -> str:
    rows = []
    for check in views:
        rows.append(
            (check.name, "required" if check.required else "optional", join(check.command or ()) or "no command")
        )
        details = {
            "in": check.cwd,
            "with": join(f"{key}={value}" for key, value in check.env.items()),
            "for changes to": ", ".join(check.paths),
            "reports in": check.junit,
            "at most": check.timeout_ms and f"{check.timeout_ms:,} ms",
        }
        rows += (("", "", f"{words} {detail}") for words, detail in details.items() if detail)
        rows += (("", "", f"tolerates {test}") for test in check.tolerated)
    return columns(rows) or "No checks. Add one: statemachines checks add tests -- COMMAND"


def _runs(runs: Sequence[CheckRun]) -> str:
    rows = (
        (
            r.name,
            r.status,
            f"{r.duration_ms / 1000:.1f} s",
            r.tests or "",
            f"tolerated: {r.tolerated}" if r.tolerated else "",
        )
        for r in runs
    )
    return columns(rows) or "No check is required."


checks = Verbs("checks", Checks, {"run": _runs, "checks": _checks})
