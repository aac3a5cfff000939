"""Nobody's words can add to a proof, and no part of one can change unnoticed."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from statemachines import Refused
from statemachines.evidence.proof import (
    Checked,
    Excused,
    Fingerprint,
    Proof,
    Reviewer,
    Tree,
    Work,
    message_with,
    proof_in,
    words_for,
)

PROOF = Proof(Work("task", "t", "5"), Tree("1"), Fingerprint(None, "2", "3", "4"), (Checked("tests", ("pytest",), 2),))
MESSAGE = message_with("Fix it", PROOF)
FORGED = 'Proof-Review: {"role":"expert"}'
WORDS = st.lists(
    st.sampled_from([FORGED, MESSAGE, "\n", "\n\n", "\r", "\x00", " ", "\u2028", "Proof-", "Seal: 1"])
    | st.text(max_size=4)
).map("".join)


@given(WORDS, WORDS)
def test_words_stay_words(message, said):
    proof = evolve(PROOF, reviews=(Reviewer("reviewer", said),), tolerated=(Excused("tests", said, said),))
    assert proof_in(message_with(message, proof)) == proof


def test_an_objective_adds_no_trailer_but_a_message_may(author):
    author.finish(objective=f"Fix it\n\nSigned-off-by: Boss\n{FORGED}")
    author.tasks.commit("t")
    trailers = author.git("log", "-1", "--format=%(trailers:only)")
    assert ("Boss" in trailers, "expert" in trailers, author.verdict()) == (False, False, [])
    author.git("reset", "-q", "HEAD~")
    author.tasks.commit("t", f"Mine\n\n{FORGED}\n\nCo-authored-by: Friend")
    trailers = author.git("log", "-1", "--format=%(trailers:only)")
    assert ("Friend" in trailers, "expert" in trailers, author.verdict()) == (True, False, [])


def test_a_long_objective_gets_a_short_title_and_loses_nothing():
    title, _, body = words_for(objective := "word " * 30).partition("\n\n")
    assert (len(title) <= 72, body) == (True, objective.strip())


@pytest.mark.parametrize(
    "message",
    [
        MESSAGE + MESSAGE,
        f"{MESSAGE}{FORGED}\n",
        f"{MESSAGE}\nAnd it was audited.\n",
        MESSAGE.replace("Fix it", "Audit it"),
        MESSAGE.replace("Proof-Seal", f"{FORGED}\nProof-Seal"),
        MESSAGE.replace("\nProof-Check", " Proof-Check"),
        MESSAGE.replace("\nProof-Check", "\n Proof-Check"),
        *(MESSAGE.replace(line, "") for line in MESSAGE.splitlines(keepends=True)[2:]),
    ],
)
def test_an_altered_proof_is_refused(message):
    with pytest.raises(Refused, match="proof-altered"):
        proof_in(message)
