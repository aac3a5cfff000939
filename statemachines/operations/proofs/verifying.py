"""Judges commits by their proofs. It reads git and the checkout's settings, and no journal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

from attrs import evolve

from statemachines.evidence import validity
from statemachines.evidence.checks import CheckSettings, is_test_suite, plain
from statemachines.evidence.policy import Settings
from statemachines.evidence.proof import Proof, proof_in
from statemachines.evidence.validity import Commit, Validity
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Command, InvalidInput, Reason, Refused, require
from statemachines.operations.declaration import Arg, Caller, Form, M, Progress, Service, verb
from statemachines.operations.proofs import rerunning
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.paths import inside
from statemachines.workspace.root import Workspace
from statemachines.workspace.shipping import history
from statemachines.workspace.source.names import path_of

HOLDS, STALE, RERUN, FAILS, NONE = Validity


class Judged(NamedTuple):
    commit: str
    title: str
    review: Validity
    checks: Validity
    proof: Proof | None
    """What it claims, true or not."""
    reasons: tuple[Reason, ...] = ()


class Verified(NamedTuple):
    commits: tuple[Judged, ...]
    """Oldest first."""

    @property
    def reasons(self) -> Iterator[Reason]:
        return (evolve(r, message=f"{each.commit[:12]}: {r.message}") for each in self.commits for r in each.reasons)


class Proofs(Service[M]):
    """Judge commits by their proofs."""

    @verb(Caller.HOST, unmet=lambda verified: verified.reasons)
    def verify(
        self,
        revision: Annotated[Text, Arg("[REVISION or RANGE]", form=Form.POSITIONAL)] = "HEAD",
        *,
        rerun: Annotated[bool, Arg(help="Run the project's checks on each commit, in a scratch checkout.")] = False,
        trust_commands: Annotated[
            bool, Arg(help="With --rerun: where the project has no such check, run the command in the proof.")
        ] = False,
        on_progress: Progress | None = None,
    ) -> Verified:
        """Exit 0 if each commit is what its proof says was checked and reviewed. It needs no journal.

        --rerun runs the commits' code with your rights.

        \b
        statemachines verify origin/main..HEAD --rerun
        """
        if trust_commands and not rerun:
            raise InvalidInput.of("trustCommands: goes with --rerun")
        workspace = self._context.workspace
        top = history.top_of(workspace.root)
        commits, cut_off = history.named_by(top, revision)
        require(_not_empty(revision, commits))
        judged = [_judge(top, commit, commit.id in cut_off) for commit in commits]
        if rerun:
            judged = [
                _rerun(workspace, top, commit, each, trust_commands, on_progress) if each.checks is not FAILS else each
                for commit, each in zip(commits, judged, strict=True)
            ]
        return Verified(tuple(judged))


def _not_empty(revision: str, commits: list[Commit]) -> Iterator[Reason]:
    """A range holds a commit, so that a mistyped one does not pass."""
    if not commits:
        yield Reason("range-empty", f"{revision} holds no commit", "write the older end first: origin/main..HEAD")


def _judge(top: Path, commit: Commit, is_cut_off: bool) -> Judged:
    proof = None
    try:
        require([_too_shallow()] if is_cut_off else ())
        if commit.is_merge and history.is_clean_merge(top, commit):
            return Judged(commit.id, commit.title, NONE, STALE, None, (validity.checks_are_stale(commit, None),))
        proof = proof_in(commit.message)
        if not validity.is_as_made(commit, proof):
            require([_too_shallow()] if commit.parent and not history.has(top, commit.parent) else ())
            require(validity.review_holds(commit, proof, history.fingerprint(top, commit.parent, commit.tree)))
    except Refused as refusal:
        return Judged(commit.id, commit.title, FAILS, FAILS, proof, refusal.reasons)
    checks = NONE if not proof.checks else HOLDS if commit.tree == proof.tree.id else STALE
    reasons = (validity.checks_are_stale(commit, proof),) if checks is STALE else ()
    return Judged(commit.id, commit.title, HOLDS if proof.reviews else NONE, checks, proof, reasons)


def _too_shallow() -> Reason:
    """The clone has the history that is needed to judge each commit."""
    return Reason("history-missing", "this clone is too shallow to show what comes before it", "git fetch --unshallow")


def _rerun(
    workspace: Workspace, top: Path, commit: Commit, judged: Judged, trusting: bool, on_progress: Progress | None
) -> Judged:
    proof = judged.proof
    try:
        root = top / _folder_of(top, proof) if proof else workspace.root
        if not (checks := [*_checks_for(top, root, commit, proof, trusting)]):
            return judged._replace(checks=NONE, reasons=())
        reruns = rerunning.rerun(top, root.relative_to(top).as_posix(), commit.id, checks, on_progress)
        require(rerunning.failures(reruns, "mend that in a new task, or mend this machine's set-up"))
    except Refused as refusal:
        return judged._replace(checks=FAILS, reasons=refusal.reasons)
    return judged._replace(checks=RERUN, reasons=())


def _folder_of(top: Path, proof: Proof) -> str:
    """The project that a proof names is in this checkout."""
    folder = plain(proof.tree.folder or ".")
    if "\0" in folder or inside(top, top / folder) != folder or not (top / folder).is_dir():
        raise Refused(Reason("project-missing", f"this checkout has no folder {folder}", "check out that commit"))
    return folder


def _checks_for(
    top: Path, root: Path, commit: Commit, proof: Proof | None, trusting: bool
) -> Iterator[rerunning.Check]:
    """Those that the proof names, and those that the project requires of such a change. A proof may be a stranger's,
    so the commands are the project's.
    """
    project = Workspace(root)
    settings = project.settings() if project.settings_files.exist() else Settings(checks=evident_suites(root))
    pinned = {name: check for name, check in settings.checks.items() if check.command}
    parent, prefix = commit.parent, "" if root == top else f"{root.relative_to(top).as_posix()}/"
    touched = history.differences(top, parent, commit.tree) if not parent or history.has(top, parent) else None
    changed = ["."] if touched is None else [path_of(name).removeprefix(prefix) for name in touched]
    claimed = {check.name: check for check in proof.checks} if proof else {}
    required = (name for name in pinned if is_test_suite(name) or name in settings.required_checks)
    for name in dict.fromkeys([*claimed, *(name for name in required if pinned[name].is_called_for(changed))]):
        check = pinned.get(name) or _unpinned(commit, claimed[name].name, claimed[name].settings, trusting)
        may_fail = {each.test for each in proof.tolerated if each.check == name} if proof else set()
        yield rerunning.Check(name, check, claimed[name].passed if name in claimed else None, may_fail)


def _unpinned(commit: Commit, name: str, check: CheckSettings, trusting: bool) -> CheckSettings:
    """A command runs only if the project's settings have it, or a person says that the proof may be trusted."""
    if trusting and check.command and not any(check.problems()):
        return check
    message = f"the project has no check {name}, and the proof would run: {' '.join(check.command or ())}"
    trust = Command.of("verify", commit.id, "--rerun", "--trust-commands", by="person")
    raise Refused(Reason.mended_by("check-unknown", message, "add it to project.json; or, if that is safe,", trust))
