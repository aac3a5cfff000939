"""The scenarios of `explore tasks`.

One with every freedom at once is too large, so each has a few, and all of them check every promise.
"""

from functools import partial

from statemachines.evidence.checks import CheckSettings
from statemachines.kernel.explorer import Scenario
from statemachines.kernel.world import World
from statemachines.tasks.commands import stepping
from statemachines.tasks.exploration import promises
from statemachines.tasks.exploration.freedoms import (
    CAREFUL_PASS,
    CHANGES,
    CRITERION,
    DELIVER,
    JUDGE,
    OWN_PASS,
    PASS,
    QA,
    REPAIR,
    SCOUT,
    UNEARNED_PASS,
    WIDER,
    Freedoms,
    Request,
    contract_with,
)
from statemachines.tasks.exploration.moves import moves
from statemachines.tasks.exploration.surroundings import Outside
from statemachines.tasks.model import Outset, Place, Task
from statemachines.tasks.vocabulary import Kind


def scenarios(bound: int = 1) -> list[Scenario[Outside]]:
    """Each step up in `bound` allows more dispatches or jobs. In "checks", one more job multiplies the states by 30."""
    more = bound - 1
    alone: dict[str, str | None] = {"t": None}
    worked = ("reserve t-01: implementation delivery src", "claim t-01", "the worker ends t-01")
    checked = ("start job-01", "job-01 passes")
    recorded = (*worked, *checked, "record t-01")
    writers = [Request(Kind.IMPLEMENTATION, (path,)) for path in ("src", "src/a", "src2", "docs")]
    # fmt: off
    every = {
        "checks": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 1 + more}, dispatches=2 + more,
            jobs=2 + more, edits=True, failing_checks=True,
        ),
        "criteria": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 1}, dispatches=2, jobs=2 + more,
            contract=contract_with(CRITERION),
        ),
        "edits": Freedoms(
            parents=alone, opening=recorded if more else (*recorded, "reserve t-02: review delivery"),
            requests={DELIVER: 2, JUDGE: 1 + more}, dispatches=3 + more, jobs=2, edits=True,
        ),
        "second looks": Freedoms(
            parents=alone, given=("src",), opening=(*checked, "record the edits of t", "reserve t-01: review delivery",
                                                    "claim t-01"),
            requests={JUDGE: 2}, dispatches=2, jobs=2 + more, edits=True, records_edits=True,
            answers=(PASS, UNEARNED_PASS),
        ),
        "given edits": Freedoms(
            parents=alone, given=("src",), requests={JUDGE: 1 + more}, dispatches=1 + more, jobs=1 + more,
            edits=True, records_edits=True, failing_checks=True, outside=Outside(start="v1"),
        ),
        "widening": Freedoms(
            parents=alone, opening=(*checked, *worked[:2]), requests={DELIVER: 1 + more, WIDER: 1, JUDGE: 2},
            dispatches=3 + more, jobs=1, records_edits=True, widening=True,
        ),
        "needs": Freedoms(
            parents=alone, opening=worked[:2], requests={DELIVER: 2, WIDER: 1}, dispatches=2 + more,
            widening=True, needy_workers=True,
        ),
        "reviews": Freedoms(
            parents=alone, opening=checked, requests={DELIVER: 1, JUDGE: 3, REPAIR: 1, QA: 1},
            dispatches=5 + more, jobs=1 + more,
            answers=(PASS, CHANGES, UNEARNED_PASS, OWN_PASS), failing_workers=True,
        ),
        "contracts": Freedoms(
            parents=alone, opening=(*worked, *checked), requests={DELIVER: 2, JUDGE: 1 + more}, dispatches=3 + more,
            jobs=2 + more, revisions=1,
        ),
        "baselines": Freedoms(
            parents=alone, requests={DELIVER: 1}, dispatches=1 + more, jobs=3 + more,
            contract=contract_with(tests=CheckSettings(("test",))),
        ),
        "idle workers": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1 + more, JUDGE: 1}, dispatches=2 + more, jobs=1 + more,
            edits=True, outside=Outside(start="v1"),
        ),
        "flags": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 2}, dispatches=3 + more, jobs=1 + more,
            answers=(PASS, CAREFUL_PASS), dropped_tests=True, outside=Outside(flagged=True),
        ),
        "settings": Freedoms(
            parents=alone, opening=checked, requests={DELIVER: 1 + more, JUDGE: 1}, dispatches=2 + more, jobs=1,
            outside=Outside(settings="the user's"),
        ),
        "withdrawals": Freedoms(
            parents=alone, opening=checked, requests={DELIVER: 1 + more, JUDGE: 1}, dispatches=2 + more, jobs=1,
            withdrawals=True, edits=True, outside=Outside(settings="the user's"),
        ),
        "budgets": Freedoms(
            parents={"parent": None, "child": "parent"}, requests={DELIVER: 4 + more}, dispatches=4 + more,
            failing_workers=True, extensions=1 + more,
        ),
        "room": Freedoms(
            parents={"parent": None, "child": "parent"}, requests={SCOUT: 3}, dispatches=3 + more, makes_room=True,
            opening=("reserve child-01: analysis delivery", "claim child-01", "the worker ends child-01"),
        ),
        "paths": Freedoms(
            parents={"a": None, "b": None}, requests=dict.fromkeys([*writers, SCOUT], 1), dispatches=3 + more,
            opening=("reserve a-01: implementation delivery src",), withdrawals=True,
        ),
    }
    # fmt: on
    return [_scenario(freedoms, name) for name, freedoms in every.items()]


def _scenario(may: Freedoms, name: str) -> Scenario[Outside]:
    start = World(may.outside)
    outset = Outset(committed=may.outside.start, ignored="", at_ms=0, contributions=0, adoptions=0)
    for id, parent in may.parents.items():
        stepping.create(
            start,
            Task(
                id=id,
                contract=may.contract,
                place=Place("", "", "", ""),
                baseline=may.outside.start,
                outset=outset,
                write_paths=may.given,
                given=may.given,
            ),
            parent,
        )
    for label in may.opening:
        dict(moves(may, start))[label](start)
    return Scenario(
        name=name,
        bounds=str(may),
        start=start,
        moves=partial(moves, may),
        invariants=[promises.budgets_hold, promises.no_path_is_shared, promises.baseline_comes_first],
        step_invariants=[
            promises.done_is_checked,
            promises.done_is_reviewed,
            promises.done_is_a_change,
            promises.done_keeps_the_settings,
            promises.nothing_is_refunded,
            promises.needs_are_heeded,
        ],
        goals=[promises.can_end],
    )
