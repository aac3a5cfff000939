"""`statemachines verify`, and how its verdicts read."""

from shlex import join

from statemachines.cli.deriving import VerbCommand
from statemachines.cli.output import columns
from statemachines.evidence.validity import Validity
from statemachines.operations.declaration import verbs_of
from statemachines.operations.proofs.verifying import Judged, Proofs, Verified

_CHECKS = {
    Validity.HOLDS: "hold",
    Validity.STALE: "do not hold: they ran on another tree",
    Validity.RERUN: "ran just now, and pass",
    Validity.FAILS: "do not hold",
    Validity.NONE: "none ran",
}
_REVIEW = {Validity.HOLDS: "holds", Validity.FAILS: "does not hold", Validity.NONE: "none"}


def _judged(judged: Judged) -> str:
    proof = judged.proof if judged.review is not Validity.FAILS else None
    rows = [
        ("review", _REVIEW[judged.review]),
        *(("", f"by {reviewer}") for reviewer in (proof.reviews if proof else ())),
        ("checks", _CHECKS[judged.checks]),
        *(("", f"{check.name}: {join(check.command)}") for check in (proof.checks if proof else ())),
        *(("tolerated", f"{t.test} in {t.check}: {t.reason}") for t in (proof.tolerated if proof else ())),
    ]
    return f"{judged.commit[:12]} {'FAILS' if judged.reasons else 'is proven'}: {judged.title}\n{columns(rows)}"


def _verified(verified: Verified) -> str:
    return "\n".join(map(_judged, verified.commits))


verify = VerbCommand(verbs_of(Proofs)["verify"], Proofs, {Verified: _verified})
