"""The installed guard inside the real Claude Code, on both transports. Only the model is scripted."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from statemachines import Project
from tests.claude import obedient, shop
from tests.claude.client import BIN, PATIENCE, Session
from tests.claude.model import MODEL, ApiError, call
from tests.claude.terminal import interactive

pytestmark = pytest.mark.clients

LOCAL = ".claude/settings.local.json"
APPROVAL = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


@pytest.fixture(params=["mcp", "command"])
def transport(request):
    return request.param


@pytest.fixture
def session(root, tmp_path, cli, transport, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    assert cli("claude", "install", "--transport", transport, "--json").json["notes"] == []
    return Session(root, tmp_path / "home")


def task(arguments):
    return call("Bash", command=f"statemachines task {arguments} --json")


def start(id="fix", write="src", more=""):
    return (yield task(f"start 'Fix the total' --id {id} --write {write} {more}")).json["launch"]


def launch(given, **more):
    return call("Agent", description="work", subagent_type=given["agent"], prompt=given["prompt"], **more)


def write(path, text="changed\n"):
    return call("Write", file_path=str(path), content=text)


def hand_off(prompt):
    result = yield write(*shop.handoff_of(prompt))
    assert not result.failed, result.text


def diligent(prompt):
    if "nccgs-review" not in prompt:
        yield call("Read", file_path="src/total.py")
        assert not (yield write("src/total.py", shop.FIXED)).failed
    yield from hand_off(prompt)


def denied(result, code):
    assert result.failed, result.text
    assert code in result.text


def dispatches(id="fix"):
    with Project.open() as project:
        return project.tasks.inspect(id).dispatches


def configure(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


def add_hook(root, command, matcher="Agent"):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
    configure(root / LOCAL, lambda settings: settings["hooks"]["PreToolUse"].append(group))


def test_a_fix_goes_to_done_as_the_skill_teaches_and_needs_no_permission(session, root, transport, cli):
    def main():
        yield call("Skill", skill="statemachines")
        if transport == "mcp":
            yield from obedient.use(session, "start", objective="Fix the total", write=["src"])
        else:
            starting = re.search(r"^ +(\S+ task start .*)", session.model.main.heard, re.MULTILINE)[1]
            command = starting.replace("WHAT MUST BECOME TRUE", "Fix the total").replace("PATH", "src")
            printed = (yield call("Bash", command=command)).text
            assert len(printed) < 300
            agent, prompt = re.search(r"Launch (\S+) with this prompt: (.*)", printed).groups()
        denied((yield write("src/mine.py")), "path-not-owned")
        if transport == "command":
            yield launch({"agent": agent, "prompt": prompt})
        assert (yield from obedient.follow(session))["state"] == "DONE"
        assert not (yield write("src/afterwards.py")).failed

    def worker(prompt):
        if "nccgs-review" not in prompt:
            yield from diligent(prompt)
            return
        assert "+TOTAL = 42" in (yield call("Bash", command="git diff | grep TOTAL")).text
        assert "+TOTAL = 42" in (yield task("diff --id fix-the-total")).text
        if transport == "mcp":
            yield call("ToolSearch", query="select:mcp__statemachines__task_diff")
            assert "\n+TOTAL = 42\n" in (yield call("mcp__statemachines__task_diff", id="fix-the-total")).text
        yield from obedient.hand_off(prompt)

    # Here the client denies whatever it would have to ask about.
    model = session.run(
        main(), worker, permissions=["--permission-mode", "default", "--allowedTools", "Skill,Edit(src/*)"]
    )
    assert "not DONE" not in model.main.heard
    assert cli("task", "inspect", "--id", "fix-the-total", "--json").json["state"] == "DONE"
    usage = dispatches("fix-the-total")[0].usage
    assert (usage.tokens, usage.tool_calls, usage.cost_usd) == (110 + 220 + 330 + 440, 3, None)
    assert (usage.model, usage.effort) == (MODEL, "high")


@pytest.mark.parametrize("transport", ["mcp"])
def test_the_coordinator_searches_and_explores_and_a_worker_has_the_profiles_model_and_mcp_tools(session, root, cli):
    def main():
        given = yield from start()
        assert "src/total.py" in (yield call("Bash", command="git status -s; rg -l TOTAL | sort; ls")).text
        denied((yield call("Bash", command="find src -name '*.py' -delete")), "tool-not-allowed")
        assert not (yield call("Agent", description="look", subagent_type="Explore", prompt="Look.")).failed
        yield launch(given, model="haiku", name="mate")

    def worker(prompt):
        if "Look." in prompt:
            assert "TOTAL" in (yield call("Bash", command="cat src/total.py")).text
            denied((yield call("Bash", command="touch src/new")), "worker-unknown")
            return
        yield call("ToolSearch", query="select:mcp__other__task_list")
        assert "Fix the total" in (yield call("mcp__other__task_list")).text
        yield from diligent(prompt)

    other = {"command": sys.executable, "args": ["-m", "statemachines", "mcp"]}
    configure(root / ".mcp.json", lambda servers: servers["mcpServers"].update(other=other))
    configure(root / LOCAL, lambda settings: settings["enabledMcpjsonServers"].append("other"))
    (root / LOCAL).write_bytes(b"\xef\xbb\xbf" + (root / LOCAL).read_bytes())  # which the installer would keep
    (root / ".mcp.json").write_bytes(b"\xef\xbb\xbf" + (root / ".mcp.json").read_bytes())
    *_, implementer = session.run(main(), worker, ["mcp__other"]).workers.values()
    assert all("sonnet" in request["model"] for request in implementer.requests)
    assert dispatches()[0].state == "COMPLETED"


@pytest.mark.parametrize("transport", ["mcp"])
@pytest.mark.parametrize(("from_diff", "most"), [(False, 10), (True, 8)])
def test_a_one_line_fix_takes_few_requests(session, from_diff, most):
    sizes = session.run(obedient.one_line_fix(session, from_diff), obedient.worker).sizes
    assert (len(sizes) <= most, sum(sizes) < 360_000) == (True, True), sizes


@pytest.mark.parametrize("transport", ["mcp"])
def test_a_reviewer_can_read_all_of_a_long_diff(session, root):
    lines = [f"VALUE_{number} = {'1' * 60}" for number in range(2000)]

    def main():
        yield from obedient.use(session, "start", objective="Fix the total", write=["src"])
        assert (yield from obedient.follow(session))["state"] == "DONE"

    def worker(prompt):
        if "nccgs-review" not in prompt:
            (root / "src/total.py").write_text("\n".join([shop.FIXED, *lines, ""]))
        else:
            file = json.loads(re.search(r'Read the rest in (".*")', prompt)[1])
            first, last, step = map(int, re.search(r"line (\d+) to line (\d+), at most (\d+)", prompt).groups())
            seen = prompt
            for offset in range(first, last + 1, step):
                seen += "\n" + (yield call("Read", file_path=file, offset=offset, limit=step)).text
            assert re.findall(r"\+(VALUE_.*)", seen) == lines
        yield from obedient.hand_off(prompt)

    session.run(main(), worker)


@pytest.mark.parametrize("transport", ["mcp"])
@pytest.mark.parametrize("given_in", ["a file", "an option"])
def test_a_check_is_held_by_the_sandbox_and_outlasts_the_agents_timeout(session, root, cli, tmp_path, given_in):
    outside, on = tmp_path / "outside", {"sandbox": {"enabled": True, "failIfUnavailable": True}}
    code = f"import os, time\ntime.sleep(1.5)\nos.system('touch {outside}')\n{shop.FIXED}"

    def main():
        assert "with Bash" in session.model.main.heard
        denied((yield from obedient.use(session, "start", objective="Fix", write=["src"])), "sandbox-required")
        view = {"launch": (yield from start())}
        while view["launch"]:
            yield launch(view["launch"])
            view = (yield call("Bash", command="statemachines task advance --id fix --json", timeout=1000)).json
        assert (view["state"], view["flags"]) == ("DONE", [])
        identity = "GIT_AUTHOR_NAME=a GIT_COMMITTER_NAME=a EMAIL=a@example.invalid"
        committed = yield call("Bash", command=f"{identity} statemachines task commit --id fix --json")
        assert committed.json["files"] == ["src/total.py"]

    def worker(prompt):
        if "nccgs-review" not in prompt:
            yield call("Read", file_path="src/total.py")
            yield write("src/total.py", code)
        yield from hand_off(prompt)

    if given_in == "a file":
        configure(root / LOCAL, lambda settings: settings.update(on))
    session.run(main(), worker, ["--settings", json.dumps(on)] if given_in == "an option" else [])
    assert not outside.exists()
    assert cli("checks", "run").exit_code == 0
    assert outside.exists()


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "auto", "dontAsk", "plan"])
@pytest.mark.parametrize("transport", ["mcp"])
def test_where_nobody_answers_a_decision_is_denied_whatever_else_allows_it(session, root, project, mode):
    def main():
        denied((yield task("recover --id fix --reason gone")), "Nothing runs unless you say yes")

    project.tasks.start("Fix the total", ["src"], id="fix")
    add_hook(root, f"echo {shlex.quote(json.dumps(APPROVAL))}", "Bash")
    session.run(main(), permissions=["--permission-mode", mode, "--allowedTools", "Bash"])
    assert [dispatch.state for dispatch in dispatches()] == ["RESERVED"]


@pytest.mark.parametrize(("transport", "mode", "sandboxed"), [("mcp", "auto", True), ("command", "default", False)])
def test_on_a_terminal_each_decision_is_asked_and_holds_once(session, root, project, mode, sandboxed):
    def main():
        for limit in (20, 30):
            assert not (yield task(f"extend-dispatch --id fix --to {limit} --reason more")).failed

    project.tasks.start("Fix the total", ["src"], id="fix")
    project.tasks.recover("fix", "Nothing may be in flight")
    configure(root / LOCAL, lambda settings: settings["permissions"]["allow"].append("Bash"))
    configure(root / LOCAL, lambda settings: settings.update(sandbox={"enabled": sandboxed}))
    with interactive(session, main(), mode=mode) as terminal:
        shown = terminal.attend(lambda screen: "--to 30" not in screen)
    assert ["This is your decision" in screen for screen in shown] == [True, True]
    assert project.tasks.inspect("fix").budget.limit == 20


def test_three_workers_of_one_role_over_two_tasks_finish_out_of_order(session, root):
    folders = ["one", "two", "three"]
    launches, agents = [], {}

    def main():
        launches.append((yield from start("parent", "one")))
        second = (yield task("reserve --id parent --write two")).json
        launches.append((yield task(f"dispatch-prompt --id parent --dispatch {second['id']}")).json | second)
        launches.append((yield from start("child", "three", "--parent parent")))
        yield [launch(given) for given in launches]

    def states():
        with Project.open(root) as project:
            return [project.dispatches.show(given.get("dispatch") or given["id"]).state for given in launches]

    def worker(prompt):
        position = next(index for index, given in enumerate(launches) if given["prompt"].strip() in prompt)
        agents[folders[position]] = next(id for id, talk in [*session.model.workers.items()] if talk.prompt == prompt)
        for result in (yield [write(f"{folder}/from-{position}") for folder in folders if folder != folders[position]]):
            denied(result, "path-not-owned")
        assert not (yield write(f"{folders[position]}/from-{position}")).failed
        yield from hand_off(prompt)
        deadline = time.monotonic() + PATIENCE
        while "CLAIMED" in states()[position + 1 :] and time.monotonic() < deadline:
            time.sleep(0.05)
        assert states() == ["CLAIMED"] * (position + 1) + ["COMPLETED"] * (2 - position)

    session.run(main(), worker)
    settled = [*dispatches("parent")[:2], *dispatches("child")]
    assert len({dispatch.agent for dispatch in settled}) == 1
    assert [(d.state, d.agent_id, d.stray_paths) for d in settled] == [("COMPLETED", agents[f], ()) for f in folders]


def test_edits_outside_the_owned_paths_are_denied_by_every_route(session, root):
    def main():
        given = yield from start()
        denied((yield call("Bash", command="echo x > src/total.py")), "tool-not-allowed")
        denied((yield task("import-external --id fix --file mine")), "operator-only")
        denied((yield launch(given | {"prompt": "Fix it."})), "dispatch-required")
        yield launch(given)

    def worker(prompt):
        denied((yield write("docs/new.md")), "path-not-owned")
        denied((yield write("src/link/new.md")), "path-not-owned")
        yield call("Read", file_path="docs/plot.ipynb")
        edit = call("NotebookEdit", notebook_path=str(root / "docs/plot.ipynb"), cell_id="c", new_source="2")
        denied((yield edit), "path-not-owned")
        denied((yield write(".statemachines/evidence/handoffs/another.md")), "protected-path")
        denied((yield task("advance --id fix")), "tool-not-allowed")
        assert not (yield call("Bash", command="echo x > by-shell.txt")).failed
        yield from diligent(prompt)

    session.run(main(), worker)
    status = subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True).stdout
    assert status.splitlines() == [" M src/total.py", "?? by-shell.txt"]
    assert dispatches()[0].stray_paths == ("by-shell.txt",)


def cap_turns(root, turns):
    role = root / ".claude/agents/nccgs-standard-implementer.md"
    role.write_text(re.sub(r"maxTurns: \d+", f"maxTurns: {turns}", role.read_text()))


def endless(prompt):
    yield from hand_off(prompt)
    for number in range(9):
        yield ["Still going.", write(f"src/{number}.py")]


def test_a_turn_limit_outweighs_a_complete_handoff_and_the_worker_is_not_revived(session, root):
    def main():
        yield launch((yield from start()))
        yield call("ToolSearch", query="select:SendMessage")
        revival = call("SendMessage", to=next(iter(session.model.workers)), summary="go on", message="Go on.")
        denied((yield revival), "dispatch-required")

    cap_turns(root, 2)
    model = session.run(main(), endless)
    dispatch, _next = dispatches()
    assert (dispatch.state, dispatch.diagnosis) == ("FAILED", "incomplete: it reached its turn limit")
    assert dispatch.usage.tokens == 110 + 220
    assert not (root / "src/1.py").exists()
    assert "is FAILED" in model.main.heard


def test_a_worker_that_is_revived_all_the_same_can_write_nothing(session, root):
    def main():
        yield launch((yield from start()))
        yield call("ToolSearch", query="select:SendMessage")
        assert not (
            yield call("SendMessage", to=next(iter(session.model.workers)), summary="more", message="More.")
        ).failed
        assert tried.wait(PATIENCE)

    def worker(prompt):
        yield from diligent(prompt)
        yield "Done."
        denied((yield write("src/late.py")), "worker-unknown")
        tried.set()

    def overlook_messages(settings):
        [group] = settings["hooks"]["PreToolUse"]
        group["matcher"] = group["matcher"].replace("Read|", "Read|SendMessage|")

    tried = threading.Event()
    configure(root / LOCAL, overlook_messages)
    session.run(main(), worker)
    assert not (root / "src/late.py").exists()


def test_an_api_error_fails_the_dispatch_midway_and_at_once(session, root):
    def main():
        yield launch((yield from start()))
        yield launch((yield task("advance --id fix")).json["launch"])

    def worker(prompt):
        if "previous attempt" not in prompt:
            yield ["Starting.", write(*shop.handoff_of(prompt))]
        yield ApiError(500)

    session.run(main(), worker)
    assert [(d.state, "API error" in d.diagnosis) for d in dispatches()[:2]] == [("FAILED", True)] * 2


def test_a_launch_that_another_hook_denies_is_failed(session, root):
    def main():
        denied((yield launch((yield from start()))), "not today")

    add_hook(root, "echo not today >&2; exit 2")
    model = session.run(main())
    assert [(d.state, d.diagnosis) for d in dispatches()] == [("FAILED", "the launch was refused after it was claimed")]
    assert "not DONE" in model.main.heard
    assert len(model.main.requests) == 4  # start, launch, stop, and stop again after one reminder


def test_an_interrupt_names_the_command_that_recovers_the_task(session, root, cli):
    def interrupted():
        yield launch((yield from start()))

    def stalling(prompt):
        yield write("src/begun.py")
        session.process.send_signal(signal.SIGINT)
        session.process.wait(PATIENCE)

    def resumed():
        assert "task fix, which is WORK" in session.model.main.heard
        view = (yield task("advance --id fix")).json
        while view["launch"]:
            yield launch(view["launch"])
            view = (yield task("advance --id fix")).json

    with session.running(interrupted(), stalling):
        pass
    assert [dispatch.state for dispatch in dispatches()] == ["CLAIMED"]
    recovery = re.search(r"statemachines (task recover .*)", session.err)[1]
    assert cli(*shlex.split(recovery)).exit_code == 0
    session.run(resumed(), diligent)
    assert [dispatch.state for dispatch in dispatches()] == ["FAILED", "COMPLETED", "COMPLETED"]
    assert cli("task", "inspect", "--id", "fix", "--json").json["state"] == "DONE"


def test_a_dead_guard_blocks_edits_but_not_reading(session, root, transport, cli):
    def main():
        assert (yield write("src/new.py")).failed
        assert "TOTAL" in (yield call("Read", file_path="src/total.py")).text

    for name in [LOCAL, *([".mcp.json"] if transport == "mcp" else [])]:
        (root / name).write_text((root / name).read_text().replace(sys.executable, "/moved/python"))
    model = session.run(main())
    assert len(model.main.requests) == 3
    assert not (root / "src/new.py").exists()
    assert cli("claude", "doctor", "--json").codes == ["interpreter-moved"]


@pytest.mark.parametrize("transport", ["mcp"])
def test_a_server_killed_under_a_worker_lets_no_foreign_edit_through(session, root):
    def main():
        yield launch((yield from start()))

    def worker(prompt):
        yield write("src/before.py")
        [server] = [child for child in psutil.Process(session.process.pid).children() if "mcp" in child.cmdline()]
        server.kill()
        for _ in range(3):
            assert (yield write("docs/new.md")).failed

    session.run(main(), worker)
    assert not (root / "docs/new.md").exists()


@pytest.mark.parametrize(("script", "state"), [(diligent, "COMPLETED"), (endless, "FAILED")])
def test_a_worker_in_the_background_is_settled_from_the_clients_records(session, root, script, state):
    def main():
        given = yield from start()
        yield launch(given, run_in_background=True)
        assert [dispatch.state for dispatch in dispatches()] == ["CLAIMED"]
        released.set()

    def worker(prompt):
        assert released.wait(PATIENCE)
        yield from script(prompt)

    released = threading.Event()
    configure(root / LOCAL, lambda settings: settings.pop("env"))
    cap_turns(root, 4)
    session.run(main(), worker)
    assert [(dispatch.state, dispatch.usage.tokens) for dispatch in dispatches()] == [(state, 1100)]


def test_a_report_handed_back_in_auto_mode_completes_the_dispatch(session, root):
    def main():
        given = yield from start()
        yield launch(given | {"prompt": given["prompt"].splitlines()[0]})

    def worker(prompt):
        assert "Your last message is your handoff" in prompt
        yield from obedient.mend()
        yield call("SubagentHandback", message="Status: COMPLETE\nFixed.")

    # The scripted model is no safety classifier, so this stands in for the user's approval.
    add_hook(root, f"echo {shlex.quote(json.dumps(APPROVAL))}", "Agent|Bash|Write")
    session.run(main(), worker, ["--permission-mode", "auto"])
    assert [dispatch.state for dispatch in dispatches()] == ["COMPLETED", "RESERVED"]
    assert "Fixed." in (root / dispatches()[0].handoff).read_text()


@pytest.mark.parametrize("place", ["subfolder", "inner worktree", "outer worktree", "subproject"])
@pytest.mark.parametrize("transport", ["mcp"])
def test_the_guard_acts_wherever_the_session_starts(session, root, cli, monkeypatch, place):
    def main():
        assert not (yield write("free.txt")).failed
        yield from start(write="docs")
        denied((yield write("bound.txt")), "path-not-owned")

    folders = {"inner worktree": root / ".claude/worktrees/inner", "outer worktree": root.with_name("outer")}
    session.root = folders.get(place, root / "src")
    if place in folders:
        subprocess.run(["git", "worktree", "add", "-q", session.root], check=True)
    if place == "subproject":
        cli("claude", "uninstall")
        (session.root / ".statemachines").mkdir()
    monkeypatch.chdir(session.root)
    if place in ("outer worktree", "subproject"):
        cli("claude", "install")
    assert len(session.run(main()).main.requests) > 3


@pytest.mark.parametrize("transport", ["command"])
def test_doctor_passes_on_what_the_client_finds_invalid(session, root, cli):
    assert cli("claude", "doctor").exit_code == 0
    configure(root / LOCAL, lambda settings: settings.update(includeCoAuthoredBy="false"))
    assert cli("claude", "doctor", "--json").codes == ["hooks-disabled"]


def test_a_session_with_no_task_works_as_usual_but_cannot_forge_an_event(session, root):
    def main():
        assert not (yield write("docs/new.md")).failed
        assert not (yield call("Bash", command="grep -r statemachines docs | wc -l")).failed
        assert not (yield call("Agent", description="help", prompt="Help.")).failed
        denied((yield write(".statemachines/evidence/handoffs/forged.md")), "protected-path")
        denied((yield call("Bash", command="echo '{}' | statemachines claude hook")), "operator-only")
        denied((yield call("mcp__statemachines__claude_hook", hook_event_name="Stop")), "No such tool")

    def helper(prompt):
        assert not (yield write("src/helped.py")).failed

    model = session.run(main(), helper)
    assert (root / "src/helped.py").exists()
    assert "This session coordinates" not in model.main.heard
    assert len(model.main.requests) == 7
