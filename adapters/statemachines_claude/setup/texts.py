"""What we tell Claude Code's agents: the workers' roles, and the skill that teaches the coordinator."""

from importlib.resources import files
from string import Template

from attrs import frozen

from statemachines.adapter import documents
from statemachines.adapter.tasks import ModelProfile, Risk, roles
from statemachines_claude import layout
from statemachines_claude.calls import TOOL_PREFIX

MARK = "<!-- Written by `statemachines claude install`. Delete this line to keep your own changes. -->"

_IMPLEMENT = """\
You make one change, inside the paths that your prompt gives you. Edits elsewhere are denied, and the reviewer is
shown every file that your shell changed outside them. If the work needs more, stop and say so in your handoff.
Run the checks that bear on your change. A test that failed before you began is yours only if the objective covers
it. Never drop, skip or weaken a test to get a pass: the reviewer is shown that too.
Leave the task's own commands to the coordinator."""
_REVIEW = """\
You judge work that another agent did, against the contract in your prompt. Look for the ways in which it fails.
Your prompt holds the diff and each check's results beside its baseline; you cannot run or edit anything. Answer each
flag in your own words, or ask for changes. Pass the work only if nothing is left to confirm.
Put your verdict in your handoff, in exactly the block that the prompt shows."""
_SCOUT = """\
You answer the question in your prompt from the source, which you must not change. Write your findings to the
artifacts that the prompt declares, and keep what you saw apart from what you infer."""
_QA = """\
You check that a repair did what the feedback asked and broke nothing near it. Read the change and the evidence of
the checks; you cannot run or edit anything. Say what holds, what fails and what you could not tell."""
_HANDOFF = """\
Write the handoff file that your prompt names early, with the line `Status: PARTIAL`, and keep it up to date.
Change that to `Status: COMPLETE` only when you have finished."""


@frozen
class Role:
    name: str
    purpose: str
    risk: Risk
    """Picks the model and effort from the project's profile."""
    max_turns: int
    brief: str

    def tools(self, has_server: bool) -> list[str]:
        common = ["Read", "Grep", "Glob", "Write", "Edit"]
        if self.brief is _IMPLEMENT:
            return [*common, "NotebookEdit", "Bash"]
        # Claude Code takes Grep and Glob from an agent that has Bash, so a reader gets it only to run `task diff`.
        ours = ["ToolSearch", f"{TOOL_PREFIX}task_diff", f"{TOOL_PREFIX}task_inspect"]
        return [*common, *(ours if has_server else ["Bash"])]


ROLES = (
    Role(roles.IMPLEMENTERS[Risk.FAST], "Makes a small, local fix", Risk.FAST, 40, _IMPLEMENT),
    Role(roles.IMPLEMENTERS[Risk.STANDARD], "Makes an ordinary change", Risk.STANDARD, 120, _IMPLEMENT),
    Role(roles.IMPLEMENTERS[Risk.CONTROLLED], "Makes a risky or far-reaching change", Risk.CONTROLLED, 200, _IMPLEMENT),
    Role(roles.REVIEWER, "Reviews another worker's change", Risk.CONTROLLED, 200, _REVIEW),
    Role(roles.SCOUT, "Audits or plans without editing", Risk.STANDARD, 60, _SCOUT),
    Role(roles.QA, "Checks a repair", Risk.STANDARD, 60, _QA),
)
PATHS = (*(layout.ROLE.format(role.name) for role in ROLES), layout.SKILL)


def texts(profile: ModelProfile, program: str, has_server: bool) -> dict[str, str]:
    """Each file's text, by its path. `program` is how a shell runs statemachines."""
    template = Template(files(__package__).joinpath("skill.md").read_text(encoding="utf-8"))
    tools = f"Each step is also a tool, such as `{TOOL_PREFIX}task_start`; prefer those.\n" if has_server else ""
    skill = template.substitute(mark=MARK, program=program, tools=tools)
    return dict(zip(PATHS, [*(_role_text(role, profile, has_server) for role in ROLES), skill], strict=True))


def _role_text(role: Role, profile: ModelProfile, has_server: bool) -> str:
    route = profile.route(role.risk)
    header = {
        "name": role.name,
        "description": f"{role.purpose}. Launch it only with the prompt of a statemachines dispatch.",
        "tools": ", ".join(role.tools(has_server)),
        "model": _scalar(route.model),
        "effort": _scalar(route.effort),
        "maxTurns": role.max_turns,
    }
    lines = "".join(f"{key}: {value}\n" for key, value in header.items())
    return f"---\n{lines}---\n{MARK}\n\n{role.brief}\n\n{_HANDOFF}\n"


def _scalar(text: str) -> str:
    """As YAML, in which a setting must stay one value."""
    return text if text.isalpha() else documents.dumps(text).decode()
