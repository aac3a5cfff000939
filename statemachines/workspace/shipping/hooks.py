"""The user's git hooks. They run as under `git commit`, but before there is a commit that a refusal must undo."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason, Refused
from statemachines.workspace.sandbox import Sandbox, variables_within
from statemachines.workspace.shipping import history
from statemachines.workspace.shipping.drafts import Draft
from statemachines.workspace.shipping.entries import own_index
from statemachines.workspace.source import git
from statemachines.workspace.source.marks import examine
from statemachines.workspace.source.names import path_of

_OUTPUT_SHOWN = 4000


def before_committing(top: Path, draft: Draft, words: str, sandbox: Sandbox | None = None) -> str:
    """Run the three hooks that may object, with just the draft staged. Gives the message as they leave it."""
    if not (hooks := _installed(top, "pre-commit", "prepare-commit-msg", "commit-msg")):
        return f"{words}\n"
    on_disk = _marks(top, draft)
    with own_index(top) as index:
        with suppress(FileNotFoundError):  # a copy knows which files are unchanged, or outside a sparse checkout
            shutil.copy2(git_path(top, "index"), index.file)
        index.run("read-tree", "--reset", "-i", draft.tree)
        index.run("update-index", "-q", "--refresh")
        message = index.file.with_name("COMMIT_EDITMSG") if sandbox else git_path(top, "COMMIT_EDITMSG")
        message.write_text(f"{words}\n", encoding="utf-8")
        calls = {"pre-commit": [], "prepare-commit-msg": [str(message), "message"], "commit-msg": [str(message)]}
        for hook in hooks:
            if (objection := _run(top, hook, calls[hook], index.file, sandbox, index.file.parent)) is not None:
                break
        changed = {name for name, _ in on_disk.items() ^ _marks(top, draft).items()}
        changed |= history.differences(top, draft.tree, index.tree()).keys()
        reasons = [*([_changed(changed)] if changed else ()), *([_objects(hook, objection)] if objection else ())]
        if reasons:
            raise Refused(*reasons)
        return message.read_text(encoding="utf-8", errors="replace")


def after_committing(top: Path, sandbox: Sandbox | None = None) -> None:
    for hook in _installed(top, "post-commit"):
        with TemporaryDirectory(prefix="statemachines-") as temporary:
            _run(top, hook, [], git_path(top, "index"), sandbox, Path(temporary))


def git_path(top: Path, name: str) -> Path:
    return top / os.fsdecode(git.run(top, "rev-parse", "--git-path", name)[:-1])


def _installed(top: Path, *hooks: str) -> list[str]:
    """Any of them may be, if git's configuration names hooks."""
    folder, are_configured = git_path(top, "hooks"), git.ask(top, "config", "--get-regexp", r"^hook\.") is not None
    return [hook for hook in hooks if are_configured or os.access(folder / hook, os.X_OK)]


def _run(
    top: Path, hook: str, arguments: list[str], index: Path, sandbox: Sandbox | None, temporary: Path
) -> str | None:
    """How it failed, if it did."""
    command = ["git", "hook", "run", "--ignore-missing", hook, "--", *arguments]
    if not _git_runs_hooks(top):
        if not os.access(program := git_path(top, f"hooks/{hook}"), os.X_OK):
            return None
        command = ["sh", "-c", '"$0" "$@"', str(program), *arguments]
    variables = git.environment() | _author(top) | {"GIT_INDEX_FILE": str(index), "GIT_EDITOR": ":"}
    if sandbox:
        rights = sandbox.granted.at_work_in(top, temporary.resolve())
        inside, variables = variables | variables_within(top, temporary, rights), git.environment()
        command = sandbox.around(command, inside, variables, rights)
    with TemporaryFile() as output:  # a pipe would wait for whatever the hook leaves running
        code = subprocess.call(command, cwd=top, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_SHOWN))
        return f"exited {code}\n{output.read().decode(errors='replace')}".strip() if code else None


def _author(top: Path) -> dict[str, str]:
    name, email = re.split(" <|> ", git.ask(top, "var", "GIT_AUTHOR_IDENT") or " <> ")[:2]
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}


def _git_runs_hooks(top: Path) -> bool:
    """It does from version 2.36."""
    return b"hook" in git.run(top, "--list-cmds=builtins").split()


def _marks(top: Path, draft: Draft) -> dict[bytes, bytes | None]:
    return {name: examine(os.fsencode(top) + b"/" + name)[0] for name in draft.new}


def _objects(hook: str, how: str) -> Reason:
    """The user's git hooks accept the commit."""
    if hook == "commit-msg":
        return Reason("message-rejected", f"the {hook} hook {how}", "give a message that it accepts")
    return Reason("hook-failed", f"the {hook} hook {how}", "mend what it objects to, then repeat this")


def _changed(names: set[bytes]) -> Reason:
    """No git hook edits a reviewed file, or stages anything more."""
    message = f"a git hook changed or staged {listing(sorted(map(path_of, names)))}, and nobody has reviewed that"
    fix = "make a formatter a check too, so that it runs before the review; and have the work reviewed as it is now"
    return Reason("hook-changed-content", message, fix)
