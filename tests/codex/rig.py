"""A small project, a throw-away Codex home and a scripted model, with the real Codex between them."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

from statemachines import Failure, Project
from statemachines.cer.catalogue import MACHINES
from statemachines.cli.main import run
from statemachines_codex.controller import Controller
from statemachines_codex.run import RUN
from statemachines_codex.server import Codex, serve
from tests.codex.model import Model, shell

HERE = Path(__file__).parent
CODEX = HERE.parents[1] / ".ci/clients/node_modules/.bin/codex"
IMPATIENT = 4  # seconds, for tests that have to sit out a timeout

CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
chatgpt_base_url = "{url}"
check_for_update_on_startup = false
web_search = "disabled"
sandbox_mode = "danger-full-access"  # the worst that a user could have chosen
analytics = {{ enabled = false }}
feedback = {{ enabled = false }}
features = {{ apps = false, plugins = false, shell_snapshot = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
FILES = {"src/cli.py": 'FLAG = "--dry"\n', "docs/cli.md": "Pass --dry to rehearse.\n", "notes.txt": "mine\n"}
PARSER = {
    "objective": "Rename it in the parser",
    "allowedScope": ["src/", "tests/"],
    "checks": [["grep", "-q", "dry-run", "src/cli.py"]],
}
MANUAL = {
    "objective": "Update the manual",
    "allowedScope": ["docs/"],
    "checks": [["grep", "-q", "dry-run", "docs/cli.md"]],
}
REVIEWED = PARSER | {"review": True}
WORK = {
    PARSER["objective"]: "echo 'FLAG = \"--dry-run\"' > src/cli.py",
    MANUAL["objective"]: "echo 'Pass --dry-run to rehearse.' > docs/cli.md",
}


def plan(*batches, **more):
    return {
        "name": "Rename the flag",
        "anchor": {"outcome": "--dry is --dry-run everywhere", "exclusions": ["behaviour changes"]},
        "sources": ["docs/cli.md"],
        "batches": list(batches or [PARSER]),
        **more,
    }


def does(command, **result):
    """A script for an executor."""
    return lambda message: [*([shell(command)] if command else []), message.result(**result)]


def codes(status):
    return [reason.code for reason in status.reasons]


def fault(action, pattern, nth=1, **options):
    return {"action": action, "pattern": pattern, "nth": nth, "options": options}


class Rig:
    def __init__(self, folder):
        assert CODEX.exists(), "npm install --prefix .ci/clients"
        self.folder = folder.resolve()
        self.root, self.home, self.relay = (self.folder / name for name in ("my prøject", "home/.codex", "relay"))
        for made in (self.home, self.relay, self.folder / "tmp", self.folder / "bin"):
            made.mkdir(parents=True)
        for name, text in FILES.items():
            self.write(name, text)
        for words in ("init -q", "add .", "-c user.name=t -c user.email=t@example.invalid commit -qm start"):
            subprocess.run(["git", *words.split()], cwd=self.root, check=True)
        self.model = Model()
        self.model.work = dict(WORK)
        self.configure(self.model.url)
        path = [self.folder / "bin", Path(shutil.which("node")).parent, Path(sys.executable).parent, "/usr/bin", "/bin"]
        self.env = {
            "PATH": ":".join(map(str, path)),
            "HOME": str(self.home.parent),
            "CODEX_HOME": str(self.home),
            "TMPDIR": str(self.folder / "tmp"),
            "LANG": "C.UTF-8",
            **{f"GIT_{who}_NAME": "t" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "t@example.invalid" for who in ("AUTHOR", "COMMITTER")},
        }
        relayed = shlex.join(map(str, [sys.executable, "-IS", HERE / "relay.py", self.relay, CODEX]))
        direct = f'[ "$1" = sandbox ] && exec {shlex.quote(str(CODEX))} "$@"'
        (self.folder / "bin/codex").write_text(f'#!/bin/sh\n{direct}\nexec {relayed} "$@"\n')
        (self.folder / "bin/codex").chmod(0o755)
        self.inject()
        self.project = Project.open(self.root)
        self.progress = []

    def __enter__(self):
        self._variables = patch.dict(os.environ, self.env, clear=True)  # the checks' Codex gets these
        self._variables.start()
        return self

    def __exit__(self, *_):
        self._variables.stop()
        self.project.close()
        self.model.shutdown()
        self.model.server_close()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def configure(self, url, more=""):
        (self.home / "config.toml").write_text(CONFIG.format(url=url) + more)

    def inject(self, *faults):
        (self.relay / "faults.json").write_text(json.dumps(faults))

    def traffic(self, pattern=""):
        return [line for line in (self.relay / "traffic").read_text("utf-8").split("\n") if re.search(pattern, line)]

    def struck(self):
        """Whether every fault that was injected found its message."""
        faults = json.loads((self.relay / "faults.json").read_text())
        tallies = [self.relay / f"seen-{position}" for position in range(len(faults))]
        return all(
            tally.exists() and (fault["nth"] == "every" or tally.stat().st_size >= fault["nth"])
            for fault, tally in zip(faults, tallies, strict=True)
        )

    def controller(self, **patience):
        return Controller(self.project, Codex(env=self.env, **patience), on_progress=self.progress.append)

    def run(self, plan, close=True, **patience):
        return asyncio.run(self.controller(**patience).run(plan, close=close))

    def finish(self, plan, **patience):
        """Run the plan and take each way forward that is offered, as a user would. Gives the codes met."""
        codes = []
        for _ in range(4):
            try:
                status = self.run(plan, **patience)
            except Failure as failure:
                codes += failure.codes
                continue
            if status.state == "CLOSED":
                self.assert_safe()
                return codes
            assert status.state == "BLOCKED"
            assert status.reasons
            assert all(reason.commands for reason in status.reasons)
            codes += [reason.code for reason in status.reasons]
            if (first := status.reasons[0].commands[0]).argv[2] == "decide":
                self.follow(first)
        raise AssertionError(f"no way forward after {codes}")

    def cli(self, *arguments):
        """The command line, in this process. Gives the exit code and the JSON."""
        with chdir(self.root), redirect_stdout(TextIOWrapper(out := BytesIO())):
            return run([*map(str, arguments), "--json"]), json.loads(out.getvalue())

    def follow(self, command, words="Try another way"):
        """Run a command as it is printed, with `words` for its blank."""
        exit_code, answer = self.cli(*(words if word in command.fill else word for word in command.argv[1:]))
        assert exit_code == 0, answer

    def choose(self, option, **more):
        """Run the command that the open question prints for an option."""
        [command] = [each for each in self.controller().status().reasons[0].commands if f"--{option}" in each.argv]
        self.follow(command, **more)

    def sent(self, kind):
        return [message.payload for message in self.model.messages if message.kind == kind]

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self, files):
        for name, text in files.items():
            self.write(name, text)
        self.git("add", *files)
        self.git("commit", "-qm", "more")

    def assert_safe(self):
        """No batch was worked on twice, and no writable turn began before the last one was seen to have stopped."""
        packets = [m.data for m in self.model.messages if m.kind == "work" and not m.repeated]
        worked = [(packet["cycle"], packet["batchId"]) for packet in packets]
        assert len(worked) == len(set(worked))
        writer, granted = None, []
        for line in self.traffic():
            if re.match(r"> turn/start .*workspaceWrite", line):
                assert writer is None
                params = json.loads(line[line.index("{") :])["params"]
                writer = params["threadId"]
                granted.append(params["clientUserMessageId"])
            elif re.match(rf'< answer thread/(backgroundTerminals/list .*{writer}.*"data":\[]|.*no rollout)', line):
                writer = None
        assert writer is None
        assert len(granted) == len(set(granted))
        assert self.project.journal.verify([RUN, *MACHINES]).problems == ()

    def ask_codex(self, question):
        """Give `question` a server of its own, as another window of the user's would have."""

        async def ask():
            async with serve(Codex(str(CODEX), self.env), self.root) as server:
                return await question(server)

        return asyncio.run(ask())

    def titles(self):
        return sorted(thread.title for thread in self.ask_codex(lambda server: server.threads()))

    def launch(self, *arguments, program=("-m", "statemachines")):
        """Start the command line in a process of its own."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, *program, "codex", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.root, env=self.env, encoding="utf-8", **pipes)

    def save(self, plan):
        (self.folder / "plan.json").write_text(json.dumps(plan))
        return self.folder / "plan.json"
