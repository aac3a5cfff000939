"""The controller or the server dies at each step of a reviewed batch, and the plan is run again."""

import shlex
import signal

import pytest

from statemachines import Refused
from tests.codex.model import Think, shell
from tests.codex.rig import HERE, IMPATIENT, PARSER, REVIEWED, WORK, codes, fault, plan
from tests.docs.blocks import run_shell

pytestmark = pytest.mark.clients

COMMITS = 24
ROLES = {"E1": 1, "R1": 2}
TURNS = ["ready of E1", "work", "ready of R1", "review", "closeout"]
SERVER_STEPS = {
    "greeting": ("> initialize ", 1),
    "listing": ("> thread/list", 1),
    **{f"create of {role}": ("< answer thread/start", nth) for role, nth in ROLES.items()},
    **{f"title of {role}": ("> thread/name/set", nth) for role, nth in ROLES.items()},
    **{f"sending {turn}": ("> turn/start", nth) for nth, turn in enumerate(TURNS, 1)},
    **{f"pushing {turn}": ("< item/tool/call", nth) for nth, turn in enumerate(TURNS, 1)},
    "packet taken": ("< answer turn/start", 2),
    "first write": ("< item/completed .*commandExecution", 1),
    "result taken": ("> answer item/tool/call", 2),
    "proof of stop": ("> thread/backgroundTerminals/list", 3),
    "archiving": ("> thread/archive", 1),
}


def run_mortal(rig, moment, number):
    rig.project.ensure()
    process = rig.launch("run", rig.save(plan(REVIEWED)), program=[HERE / "mortal.py", moment, str(number)])
    return process.communicate(timeout=300)[0], process.returncode


def assert_done_properly(rig):
    assert "dry-run" in rig.read("src/cli.py")
    assert any(message.kind == "review" for message in rig.model.messages)
    assert rig.controller().status().done == 1


def test_every_commit_is_tried(rig):
    out, exit_code = run_mortal(rig, "never", 0)
    assert (exit_code, int(out.split()[-1])) == (0, COMMITS)


@pytest.mark.parametrize("number", range(1, COMMITS + 1))
@pytest.mark.parametrize("moment", ["before", "after"])
def test_the_controller_is_killed_at_a_commit(rig, moment, number):
    assert run_mortal(rig, moment, number)[1] == -signal.SIGKILL
    assert set(rig.finish(plan(REVIEWED))) <= {"reconcile-first"}
    assert_done_properly(rig)


@pytest.mark.parametrize("step", SERVER_STEPS)
def test_the_server_is_killed(rig, step):
    rig.inject(fault("kill", *SERVER_STEPS[step]))
    assert rig.finish(plan(REVIEWED)) == (["reconcile-first"] if step.startswith("create") else [])
    assert rig.struck()
    assert_done_properly(rig)


def kill_while_writing(rig):
    thinking = Think()
    rig.model.on("work", lambda message: [shell(WORK[PARSER["objective"]]), thinking])
    process = rig.launch("run", rig.save(plan()))
    assert thinking.begun.wait(120)
    assert rig.controller().status().reasons == ()
    process.kill()
    process.communicate()
    assert codes(rig.controller().status()) == ["controller-gone"]
    return rig.controller().status().threads["E1"]


def test_half_done_work_is_finished_by_a_new_batch_that_is_told_what_changed(rig):
    kill_while_writing(rig)
    assert rig.finish(plan()) == []
    first, second = (message for message in rig.model.messages if message.kind == "work")
    assert (second.thread, second.payload["supersedes"]) == (first.thread, "b1")
    assert "src/cli.py" in second.payload["soFar"]


def test_a_second_executor_takes_over_when_the_first_no_longer_exists(rig):
    first = kill_while_writing(rig)

    async def delete(server):
        await server.own(first)
        await server.connection.request("thread/delete", threadId=first)

    rig.ask_codex(delete)
    assert rig.finish(plan()) == []
    takeover = [message for message in rig.model.messages if message.kind == "work"][-1]
    assert (takeover.data["role"], takeover.thread != first) == ("E2", True)
    assert "src/cli.py" in takeover.payload["takeover"]
    assert rig.titles() == ["E2:01✓｜Rename the flag"]


def test_another_codex_home_cannot_prove_the_executor_stopped_but_the_user_can(rig):
    kill_while_writing(rig)
    rig.home = rig.home.with_name("another")
    rig.home.mkdir()
    rig.configure(rig.model.url)
    rig.env["CODEX_HOME"] = str(rig.home)
    with pytest.raises(Refused, match="stop-unproven") as refusal:
        rig.run(plan())
    [retire] = refusal.value.reasons[0].commands
    readback = rig.folder / "readback.json"
    readback.write_text('{"writer": "stopped", "workspace": "changed", "evidence": "that Codex is gone"}')
    assert readback.read_text() in refusal.value.reasons[0].fix
    run_shell(shlex.join(str(readback) if word in retire.fill else word for word in retire.argv), rig.root)
    assert list(rig.run(plan()).threads) == ["E1", "E2"]


def test_an_archived_executor_is_brought_back_and_not_replaced(rig):
    first = rig.run(plan(), close=False).threads["E1"]
    rig.ask_codex(lambda server: server.archive(first))
    assert rig.run(plan()).threads == {"E1": first}


def test_nobody_takes_over_from_an_executor_that_another_codex_holds(rig):
    first = kill_while_writing(rig)

    async def hold_it(server):
        await server.own(first)
        with pytest.raises(Refused) as refusal:
            await rig.controller(timeout=IMPATIENT).run(plan())
        return refusal.value.codes

    assert rig.ask_codex(hold_it) == ("thread-held",)
    assert len(rig.traffic("> turn/start .*workspaceWrite")) == 1
    assert rig.finish(plan()) == []
