"""Judges commits by their proofs. It reads git and the checkout's settings, and no journal."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import join
from typing import Annotated, NamedTuple

from attrs import evolve

from statemachines.evidence import validity
from statemachines.evidence.checks import CheckSettings, plain
from statemachines.evidence.policy import Settings
from statemachines.evidence.proof import Checked, Excused, Proof, claims_a_proof, proof_in
from statemachines.evidence.validity import Commit, Validity
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Command, InvalidInput, Reason, Refused, require
from statemachines.operations.declaration import Arg, Caller, Form, M, Progress, Service, verb
from statemachines.operations.proofs import rerunning
from statemachines.tasks.documents.contract import required_of
from statemachines.tasks.documents.intake import Mode
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.paths import inside
from statemachines.workspace.root import Workspace
from statemachines.workspace.shipping import history, rebases
from statemachines.workspace.source.names import path_of

HOLDS, STALE, RERUN, FAILS, NONE = Validity


class Judged(NamedTuple):
    """Whether the review and the checks that one commit's proof claims really apply to that commit."""

    commit: str
    title: str
    review: Validity
    checks: Validity
    proof: Proof | None
    """What the commit claims, whether or not it is true."""
    reasons: tuple[Reason, ...] = ()


class Verified(NamedTuple):
    """The verdict on each commit. They all pass if `reasons` yields nothing."""

    commits: tuple[Judged, ...]
    """Oldest first."""

    @property
    def reasons(self) -> Iterator[Reason]:
        return (evolve(r, message=f"{each.commit[:12]}: {r.message}") for each in self.commits for r in each.reasons)


class Proofs(Service[M]):
    """Confirm that commits were checked and reviewed as they claim."""

    @verb(Caller.AGENT, for_a_person=("trust_commands", "true"), unmet=lambda verified: verified.reasons)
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
        """Confirm that commits were checked and reviewed as they claim.

        `task commit` and `task run` end a commit's message with a proof of its checks and review. This compares each
        commit with its proof, and exits 1 if any differs or has none. The default revision is HEAD. It needs no
        journal, so it works in CI.

        --rerun runs the code in those commits with your permissions.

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
            tolerated = [
                test for each in judged if each.proof and each.checks is not FAILS for test in each.proof.tolerated
            ]
            again = _Rerunner(workspace, top, tolerated, trust_commands, on_progress).judge
            judged = list(map(again, commits, judged))
        return Verified(tuple(judged))


def _not_empty(revision: str, commits: list[Commit]) -> Iterator[Reason]:
    """The range contains at least one commit, so that a mistyped range cannot pass."""
    if not commits:
        yield Reason("range-empty", f"{revision} holds no commit", "write the older end first: origin/main..HEAD")


def _judge(top: Path, commit: Commit, is_cut_off: bool) -> Judged:
    proof = None
    try:
        require([_too_shallow()] if is_cut_off else ())
        if commit.is_merge and not claims_a_proof(commit.message) and history.is_clean_merge(top, commit):
            return Judged(commit.id, commit.title, NONE, STALE, None, (validity.checks_are_stale(commit, None),))
        proof = proof_in(commit.message)
        if not validity.is_as_made(commit, proof):
            require([_too_shallow()] if commit.parent and not history.has(top, commit.parent) else ())
            require(validity.review_holds(commit, proof, rebases.change_in(top, commit, proof.change)))
    except Refused as refusal:
        return Judged(commit.id, commit.title, FAILS, FAILS, proof, refusal.reasons)
    checks = NONE if not proof.checks else HOLDS if commit.tree == proof.tree.id else STALE
    reasons = (validity.checks_are_stale(commit, proof),) if checks is STALE else ()
    return Judged(commit.id, commit.title, HOLDS if proof.reviews else NONE, checks, proof, reasons)


def _too_shallow() -> Reason:
    """The clone is deep enough to have the history behind each commit that is verified."""
    return Reason("history-missing", "this clone is too shallow to show what comes before it", "git fetch --unshallow")


class _Rerunner(NamedTuple):
    """A proof may be a stranger's, so the project that we are in says what runs."""

    here: Workspace
    top: Path
    tolerated_in_range: list[Excused]
    """A merge has no proof, and gets these."""
    trusting: bool
    on_progress: Progress | None

    def judge(self, commit: Commit, judged: Judged) -> Judged:
        if judged.checks is FAILS:
            return judged
        proof, reruns = judged.proof, []
        try:
            claims = {self.here.root: tuple[Checked, ...]()} if self.here.settings_files.exist() or not proof else {}
            claims |= {self._root_of(proof): proof.checks} if proof else {}
            for root, claimed in claims.items():
                tolerated = proof.tolerated if proof else self.tolerated_in_range
                if checks := [*self._checks(root, commit, claimed, tolerated)]:
                    reruns += rerunning.rerun(self.top, root, commit.id, checks, self.on_progress)
            require(rerunning.failures(reruns, "mend that in a new task, or mend this machine's set-up"))
        except Refused as refusal:
            return judged._replace(checks=FAILS, reasons=refusal.reasons)
        return judged._replace(checks=RERUN if reruns else NONE, reasons=())

    def _root_of(self, proof: Proof) -> Path:
        """The project that a proof names is in this checkout."""
        folder = plain(proof.tree.folder or ".")
        if inside(self.top, folder) != folder or not os.path.isdir(self.top / folder):
            raise Refused(Reason("project-missing", f"this checkout has no folder {folder}", "check that commit out"))
        return self.top / folder

    def _checks(
        self, root: Path, commit: Commit, claimed: Sequence[Checked], tolerated: Sequence[Excused]
    ) -> Iterator[rerunning.Check]:
        """Those that the proof names, and those that the project requires of such a change."""
        project = Workspace(root)
        settings = project.settings() if project.settings_files.exist() else Settings(checks=evident_suites(root))
        pinned = {name: check for name, check in settings.checks.items() if check.command}
        named, changed = {check.name: check for check in claimed}, self._changed(root, commit)
        required = (name for name in required_of(Mode.IMPLEMENT, settings) if name in pinned)
        for name in dict.fromkeys([*named, *(name for name in required if pinned[name].is_called_for(changed))]):
            check = pinned.get(name) or self._unpinned(commit, named[name])
            may_fail = {each.test for each in tolerated if each.check == name}
            yield rerunning.Check(name, check, named[name].passed if name in named else None, may_fail)

    def _changed(self, root: Path, commit: Commit) -> list[str]:
        if commit.parent and not history.has(self.top, commit.parent):
            return ["."]
        names = history.differences(self.top, commit.parent, commit.tree)
        return [os.path.relpath(self.top / path_of(name), root) for name in names]

    def _unpinned(self, commit: Commit, check: Checked) -> CheckSettings:
        """A command from a proof is rerun only if the project's settings have it, or a person says to trust it."""
        if self.trusting and check.command and not any(check.settings.problems()):
            return check.settings
        message = f"the project has no check {check.name}, and the proof would run: {join(check.command)}"
        trust = Command.of("verify", commit.id, "--rerun", "--trust-commands", by="person")
        raise Refused(Reason.mended_by("check-unknown", message, "add it to project.json; or, if it is safe,", trust))
