"""A run's worktree and branch: where they go, making them, and removing them once nothing would be lost."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statemachines.evidence.wording import listing
from statemachines.kernel import codec
from statemachines.kernel.errors import Reason, Refused, Unavailable, require
from statemachines.operations.context import Context
from statemachines.operations.tasks.running import folders
from statemachines.tasks.machines.run import RUN, Run, Worktree
from statemachines.tasks.task.table import TASK
from statemachines.workspace.repository import Repository, repository_around, repository_at
from statemachines.workspace.root import Workspace
from statemachines.workspace.runs import run_folder
from statemachines.workspace.source import git
from statemachines.workspace.source.listing import TOOL_CACHES, UNLISTED

BRANCHES = "statemachines"


def starting_point(workspace: Workspace) -> tuple[Repository, str]:
    """A run has a git repository to commit to, and a commit to start from."""
    if (repository := git.repository_of(workspace.root)) and (head := git.commit_id(workspace.root, "HEAD")):
        _require_an_author(workspace.root)
        return repository, head
    fact = "has no commit yet" if repository else "is not in a git repository"
    fix = "commit the project as it stands: git init && git add . && git commit"
    raise Refused(Reason("no-commit", f"{workspace.root} {fact}, and a run ends in a commit on top of one", fix))


def _require_an_author(root: Path) -> None:
    """Git knows who commits, before a run spends anything."""
    if not all(git.ask(root, "var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
        fix = "set user.name and user.email with `git config`, then repeat this"
        raise Unavailable(Reason("author-unknown", "git does not know who you are, and a run ends in a commit", fix))


def planned(repository: Repository, base: str, id: str) -> Worktree:
    return Worktree(str(_shelf(repository) / id), f"{BRANCHES}/{id}", base)


def in_the_way(top: Path, worktree: Worktree) -> Iterator[Reason]:
    """A new run's branch and folder do not exist yet."""
    if git.commit_id(top, f"refs/heads/{worktree.branch}"):
        yield Reason("already-exists", f"there is already a branch {worktree.branch}", "give another --id")
    if os.path.lexists(worktree.path):
        yield Reason("already-exists", f"there is already a folder {worktree.path}", "give another --id")


def _shelf(repository: Repository) -> Path:
    """Outside the user's checkout, so that no tool which looks upwards or downwards finds the other's files."""
    main = repository.in_main_worktree(repository.top)
    if os.access(main.parent, os.W_OK) and repository_around(main.parent) is None:
        return main.with_name(f"{main.name}.worktrees")
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").resolve()
    return state / "statemachines" / f"{main.name}-{codec.digest(ascii(main))[:8]}"


def command_to_make(root: Path, worktree: Worktree) -> tuple[str, ...]:
    """Clears away what an attempt that was killed has left. No agent has been there yet."""
    path, branch = Path(worktree.path), f"refs/heads/{worktree.branch}"
    if os.path.lexists(path):
        require(_holds_no_work(path, branch))
        shutil.rmtree(path)
    where = (worktree.branch,) if git.commit_id(root, branch) else ("--no-track", "-b", worktree.branch, worktree.base)
    return ("git", "worktree", "add", "--quiet", "--force", "--force", worktree.path, *where)


def _holds_no_work(path: Path, branch: str) -> list[Reason]:
    """The folder for a run's worktree holds no files that could be a person's own."""
    if own := repository_at(path):
        is_half_made = (own.git_dir / "locked").exists() and not (own.git_dir / "index").exists()
        is_bare = is_half_made or (git.ask(path, "symbolic-ref", "HEAD") == branch and not uncommitted(path))
    else:
        is_bare = path.is_dir() and all(each.name == ".git" and each.is_file() for each in path.iterdir())
    fix = "move it away or delete it, then repeat the command"
    return [] if is_bare else [Reason("already-exists", f"{path} holds files that this run did not make", fix)]


def to_merge(root: Path, worktree: Worktree, commit: str) -> str | None:
    """What to give `git merge` for just the run's commit: its branch, unless that has gone or moved."""
    if git.commit_id(root, f"refs/heads/{worktree.branch}") == commit:
        return worktree.branch
    return commit if git.commit_id(root, commit) and not _is_merged(root, commit) else None


def others_commits(root: Path, worktree: Worktree, commit: str) -> list[str]:
    """Those that someone else made on the run's branch, and that a merge would bring along."""
    found = git.ask(root, "rev-list", "--abbrev-commit", f"{commit}^", "--not", worktree.base, "HEAD")
    return (found or "").split()


def uncommitted(checkout: Path) -> list[str]:
    """From the repository's top, without tools' caches. A wholly untracked folder is one entry, ending in a slash."""
    outside_ours = (":/", ":(exclude).statemachines")
    entries = git.records(checkout, "status", "--porcelain", "-z", "--no-renames", "-uno", "--", *outside_ours)
    new = _untracked(checkout, "--exclude-standard", "--directory", "--no-empty-directory", *UNLISTED)
    return [*(os.fsdecode(entry[3:]) for entry in entries), *new]


def _untracked(checkout: Path, *options: str) -> list[str]:
    names = git.records(checkout, "ls-files", "-z", "--others", "--full-name", *options, "--", ":/")
    return [os.fsdecode(name) for name in names]


def unlock(workspace: Workspace, worktree: Worktree) -> None:
    """Git leaves its lock files when it is killed. These guard nothing but the run's own worktree and branch."""
    main, own = repository_around(workspace.root), repository_at(Path(worktree.path))
    locks = [main.common_dir / f"refs/heads/{worktree.branch}.lock"] if main else []
    for lock in (*locks, *((own.git_dir / "index.lock", own.git_dir / "HEAD.lock") if own else ())):
        lock.unlink(missing_ok=True)


def uncommit(worktree: Worktree, tip: str) -> None:
    """Put HEAD back on the branch at `tip`, and leave the files. What an agent commits by itself has no proof."""
    path, branch = Path(worktree.path), f"refs/heads/{worktree.branch}"
    if path.is_dir() and git.ask(path, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD") != f"{tip}\n{branch}":
        with git.without_hooks():
            git.run(path, "symbolic-ref", "HEAD", branch)
            git.run(path, "reset", "--quiet", "--mixed", tip)


def remove_merged(context: Context) -> Iterator[tuple[str, str | None]]:
    """Remove each ended run's worktree if nothing would be lost. Gives its path, and why it was kept if it was."""
    for run in (each.data for each in context.journal.list(RUN).values()):
        task = context.journal.find(TASK, run.id)
        if run.worktree and os.path.isdir(run.worktree.path) and (task is None or task.state in TASK.final):
            with suppress(Refused), folders.driving(context.workspace, run.id):
                loss = _would_be_lost(context.workspace.root, run.worktree)
                yield run.worktree.path, loss or _remove(context.workspace, run, run.worktree)


def _would_be_lost(root: Path, worktree: Worktree) -> str | None:
    path = Path(worktree.path)
    if repository_at(path) is None or (head := git.commit_id(path, "HEAD")) is None:
        return "it is no longer a git worktree"
    if not all(_is_merged(root, tip) for tip in {head, git.commit_id(root, f"refs/heads/{worktree.branch}") or head}):
        return "its commits are not merged"
    return f"it has uncommitted changes to {listing(files)}" if (files := uncommitted(path)) else None


def _remove(workspace: Workspace, run: Run, worktree: Worktree) -> str | None:
    """Git's objection, if it has one. It is not forced, so it has the last word."""
    root, path = workspace.root, Path(worktree.path)
    for name in _untracked(path, "--ignored", *(f"--exclude={pattern}" for pattern in TOOL_CACHES)):
        with suppress(OSError):
            (path / name).unlink()
    with git.start(root, "worktree", "remove", worktree.path) as removal:
        objection = removal.communicate()[1].decode(errors="replace")
    if removal.returncode:
        return f"git says: {' '.join(objection.split())}"
    git.ask(root, "branch", "-D", worktree.branch)
    shutil.rmtree(run_folder(workspace, run.id), ignore_errors=True)
    with suppress(OSError):
        path.parent.rmdir()
    return None


def _is_merged(root: Path, commit: str) -> bool:
    branches = git.ask(root, "for-each-ref", "--format=%(refname)", "--contains", commit, "refs/heads") or ""
    return any(not branch.startswith(f"refs/heads/{BRANCHES}/") for branch in branches.splitlines())
