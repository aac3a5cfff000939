"""Commits a finished piece of work with its proof, for any protocol."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence import proof as proofs
from statemachines.evidence.authorship import Change
from statemachines.evidence.proof import Checked, Excused, Proof, Reviewer, Tree, Work
from statemachines.evidence.validity import Commit, is_as_reviewed
from statemachines.kernel.errors import InvalidInput, Reason, Refused, require
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.declaration import Progress
from statemachines.operations.proofs.pull_requests import Remark, pull_request
from statemachines.operations.proofs.rerunning import Check, failures, rerun
from statemachines.operations.proofs.views import Committed
from statemachines.workspace.paths import real
from statemachines.workspace.sandbox import Sandbox
from statemachines.workspace.shipping import history, hooks, landing
from statemachines.workspace.shipping.drafts import Draft, Drafter
from statemachines.workspace.snapshot import Snapshots
from statemachines.workspace.source import commits, git
from statemachines.workspace.source.names import path_of

_WITHOUT_THE_REST = "if the work needs something that is not in the commit, commit that first; then repeat this"


class Finished(NamedTuple):
    """Work whose checks passed on `change.after`. The proof says no more than this does."""

    kind: str
    id: str
    objective: str
    checkout: Path
    change: Change
    checks: tuple[Check, ...] = ()
    reviews: tuple[Reviewer, ...] = ()
    tolerated: tuple[Excused, ...] = ()
    remarks: tuple[Remark, ...] = ()
    """For the pull request: flags with their answers, and findings that remain."""
    base_commit: str | None = None
    """HEAD when it began. Its own commit is looked for after that."""
    not_source: Collection[str] = ()
    """What its snapshots leave out."""
    write_paths: Collection[str] = ()
    """An untracked credential is committed only if one of these names it exactly."""
    withheld: Collection[str] = ()
    """Files of the change that must not be committed."""
    sandbox: Sandbox | None = None
    """Its worker's. Checks run in it, and so do git hooks, which may well run that worker's code."""
    trust_hooks: bool = False
    """A person lets the hooks run outside the sandbox."""

    @property
    def work(self) -> Work:
        return Work(self.kind, self.id, self.change.after[:12])


def commit(
    snapshots: Snapshots, finished: Finished, message: str | None = None, on_progress: Progress | None = None
) -> Committed:
    """All that can refuse comes before HEAD or the index moves. A repeat gives the commit that is already there."""
    now, checkout = snapshots.take(finished.checkout, finished.not_source), real(finished.checkout)
    top = history.top_of(checkout)
    words = _not_blank(proofs.words_for(finished.objective) if message is None else message)
    require(landing.at_rest(top))
    head = landing.head_of(top)
    if made := head.commit and history.with_line(top, proofs.naming(finished.work), head.commit, finished.base_commit):
        return _view(top, finished, head, made[0], _intact(top, made[0]))

    drafter, checks = Drafter(snapshots, checkout, top, head.commit), finished.checks
    draft = drafter.draft(finished.change, finished.withheld, finished.write_paths)
    if not draft.new:
        raise _nothing_to_commit(draft)
    trial = landing.make_commit(top, draft.tree, head.commit, words, final=False)
    # Snapshots end at the project's root, so they cannot vouch for the rest of a larger repository.
    rechecked = bool(checks) and (checkout != top or _differs(snapshots, finished, now, draft, trial))
    for_hooks = None if finished.trust_hooks else finished.sandbox
    words = _not_blank(hooks.before_committing(top, draft, words, for_hooks))
    if rechecked:
        reruns = rerun(top, checkout, trial, checks, on_progress, finished.sandbox)
        require(failures(reruns, _WITHOUT_THE_REST))
        checks = tuple(run.check for run in reruns)

    proof = Proof(
        finished.work,
        Tree(draft.tree, None if checkout == top else checkout.relative_to(top).as_posix()),
        history.fingerprint(top, head.commit, draft.tree),
        tuple(map(_as_proven, checks)),
        finished.reviews,
        finished.tolerated,
    )
    id = landing.make_commit(top, draft.tree, head.commit, proofs.message_with(words, proof), final=True)
    (new,) = history.commits(top, [id])
    stop_if_cancelled()
    with git.without_hooks() if for_hooks else nullcontext():
        superseded = {path_of(name): str(copy) for name, copy in landing.land(top, head, draft, id, new.title).items()}
    hooks.after_committing(top, for_hooks)
    if (moved := landing.head_of(top).commit) and moved != id:
        new = next(iter(history.with_line(top, proofs.naming(finished.work), moved, head.commit)), new)
        require(_hook_left_it_intact(top, new))
    later = snapshots.uncommitted(checkout, snapshots.changed(finished.change.after, now))
    view = _view(top, finished, head, new, proof)._replace(edited_since=later)
    return view._replace(left_out=draft.left_out, superseded=superseded, rechecked=rechecked, repeated=False)


def _not_blank(words: str) -> str:
    if not (words := proofs.tidied(words)):
        raise InvalidInput.of("message: must not be blank")
    return words


def _differs(snapshots: Snapshots, finished: Finished, now: str, draft: Draft, trial: str) -> bool:
    """Whether a checkout of the new commit would be other source than the checks saw.

    Any file that has not changed since, and that git knows to be as HEAD has it, is the same in both.
    """
    checkout, checked = finished.checkout, finished.change.after
    if commits.absent(checkout):
        return True
    names = commits.uncommitted(checkout) | commits.filtered(checkout) | draft.new.keys()
    doubtful = {*snapshots.changed(checked, now), *map(path_of, names)}
    return snapshots.as_committed(checked, checkout, trial, doubtful, finished.not_source) != checked


def _as_proven(check: Check) -> Checked:
    settings = check.settings
    return Checked(check.name, settings.command or (), check.passed, settings.cwd, settings.junit, settings.timeout_ms)


def _intact(top: Path, made: Commit) -> Proof:
    """Work that has been committed is not committed again, even if that commit has been amended since."""
    try:
        proof = proofs.proof_in(made.message)
        if is_as_reviewed(made, proof, history.fingerprint(top, made.parent, made.tree)):
            return proof
    except Refused:
        pass
    message = f"the work is in {made.id[:12]}, which has been changed since"
    raise Refused(Reason("already-committed", message, "undo that commit with `git reset --soft`, then repeat this"))


def _hook_left_it_intact(top: Path, made: Commit) -> Iterator[Reason]:
    """No post-commit hook amends what was reviewed."""
    try:
        _intact(top, made)
    except Refused:
        message = f"the post-commit hook amended the commit, so {made.id[:12]} is not what its proof says"
        fix = f"undo it with `git reset --soft {made.id[:12]}~`, and have the work reviewed as it is now"
        yield Reason("hook-changed-content", message, fix)


def _nothing_to_commit(draft: Draft) -> Refused:
    """The reviewed change is not already in HEAD."""
    if draft.left_out:
        message, fix = (
            f"all that is left of the change is {draft.left_out[0]}, which does not ship",
            "commit it by hand",
        )
    else:
        message, fix = "HEAD already has the change", "if it was committed by hand, undo that with `git reset --soft`"
    return Refused(Reason("nothing-to-commit", message, fix))


def _view(top: Path, finished: Finished, head: landing.Head, made: Commit, proof: Proof) -> Committed:
    files = tuple(map(path_of, history.differences(top, made.parent, made.tree)))
    text = pull_request(made, proof, finished.objective, files, finished.remarks)
    return Committed(made.id, head.branch, files, (), {}, rechecked=False, repeated=True, pull_request=text)
