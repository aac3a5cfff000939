"""What we tell Claude Code's agents: the workers' roles, and the skill that teaches the coordinator."""

import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from attrs import frozen

from statemachines.adapter import documents
from statemachines.adapter.tasks import Risk, Settings, roles
from statemachines_claude import layout
from statemachines_claude.calls import TOOL_PREFIX

MARK = "<!-- Written by `statemachines claude install`. Delete this line to keep your own changes. -->"

_WITHOUT_TOOLS = "Use it whenever the user asks for a fix or a feature in this project, or to go on with a task."
_WITH_TOOLS = f"You need it only if {TOOL_PREFIX}task_start and its results leave a step unclear."
_TOOLS = f"Each command is also a tool, such as `{TOOL_PREFIX}task_start`. Prefer those, unless the sandbox is on.\n"

_IMPLEMENT = """\
You make one change, inside the paths that your prompt gives you. Edits elsewhere are denied, and the reviewer is
shown every file that your shell changed outside them. If the work needs more paths, stop and name them as your
prompt says. The project's checks run when you finish, so run only what you need to get a hard change right.
A test that failed before you began is yours only if the objective covers it.
Never drop, skip or weaken a test to get a pass: the reviewer is shown that too.
Leave the task's own commands to the coordinator."""
_REVIEW = """\
You judge work that another agent did, against the contract in your prompt. Look for the ways in which it fails.
Your prompt holds the diff and each check's results beside its baseline; you cannot run tests or edit. Answer each
flag in your own words, or ask for changes. Pass the work only if nothing is left to confirm.
Put your verdict in your handoff, in exactly the block that the prompt shows."""
_SCOUT = """\
You answer the question in your prompt from the source, which you must not change. Write your findings to the
artifacts that the prompt declares, and keep what you saw apart from what you infer."""
_QA = """\
You check that a repair did what the feedback asked and broke nothing near it. Read the change and the evidence of
the checks; you cannot run tests or edit. Say what holds, what fails and what you could not tell."""
_READING = "Your shell runs only commands that read, such as ls, grep, find and git log. Use no cd or variable."
_HANDOFF = "End with the handoff that your prompt asks for, and say COMPLETE only when you have finished."
_NOT_FOR_WORKERS = (
    *("Agent", "EnterWorktree", "ExitWorktree", "ListAgents", "ReportFindings", "SendMessage", "Skill", "Workflow"),
    *(f"{TOOL_PREFIX}task_{verb}" for verb in ("start", "advance")),
)
"""The guard would deny them, and their descriptions would cost every request."""


@frozen
class Role:
    name: str
    purpose: str
    risk: Risk
    """Picks the model and effort from the project's profile."""
    max_turns: int
    brief: str

    def tools(self, others: Sequence[str]) -> dict[str, str]:
        """An implementer has all that the session has, the tools of its MCP servers included."""
        if self.brief is _IMPLEMENT:
            return {"disallowedTools": ", ".join(_NOT_FOR_WORKERS)}
        deferred = ["ToolSearch", *others] if others else []
        return {"tools": _scalar(", ".join(["Read", "Grep", "Glob", "Bash", "Write", "Edit", *deferred]))}


ROLES = (
    Role(roles.IMPLEMENTERS[Risk.FAST], "Makes a small, local fix", Risk.FAST, 40, _IMPLEMENT),
    Role(roles.IMPLEMENTERS[Risk.STANDARD], "Makes an ordinary change", Risk.STANDARD, 120, _IMPLEMENT),
    Role(roles.IMPLEMENTERS[Risk.CONTROLLED], "Makes a risky or far-reaching change", Risk.CONTROLLED, 200, _IMPLEMENT),
    Role(roles.REVIEWER, "Reviews another worker's change", Risk.CONTROLLED, 200, _REVIEW),
    Role(roles.SCOUT, "Audits or plans without editing", Risk.STANDARD, 60, _SCOUT),
    Role(roles.QA, "Checks a repair", Risk.STANDARD, 60, _QA),
)
PATHS = (*(layout.ROLE.format(role.name) for role in ROLES), layout.SKILL)


def texts(settings: Settings, program: str, has_server: bool) -> dict[str, str]:
    """Each file's text, by its path. `program` is how a shell runs statemachines."""
    template = Template(files(__package__).joinpath("skill.md").read_text(encoding="utf-8"))
    when, tools = (_WITH_TOOLS, _TOOLS) if has_server else (_WITHOUT_TOOLS, "")
    skill = template.substitute(mark=MARK, program=program, when=when, tools=tools)
    others = [
        *([f"{TOOL_PREFIX}task_diff", f"{TOOL_PREFIX}task_inspect"] if has_server else []),
        *settings.allowed_tools,
    ]
    return dict(zip(PATHS, [*(_role_text(role, settings, others) for role in ROLES), skill], strict=True))


def _role_text(role: Role, settings: Settings, others: Sequence[str]) -> str:
    route = settings.model_profile.route(role.risk)
    header = {
        "name": role.name,
        "description": f"{role.purpose}, for statemachines only.",
        **role.tools(others),
        "model": _scalar(route.model),
        "effort": _scalar(route.effort),
        "maxTurns": role.max_turns,
    }
    lines = "".join(f"{key}: {value}\n" for key, value in header.items())
    body = [role.brief, *([] if role.brief is _IMPLEMENT else [_READING]), _HANDOFF]
    return f"---\n{lines}---\n{MARK}\n\n" + "\n".join(body) + "\n"


def _scalar(text: str) -> str:
    """As YAML, in which a setting must stay one value."""
    return text if re.fullmatch(r"[A-Za-z][\w, ]*", text) else documents.dumps(text).decode()
