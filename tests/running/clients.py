"""The real Claude Code and Codex on PATH, each with a throw-away home and a scripted model that plays both roles.

A play is a function of the prompt that gives the model's moves, in words that suit either client.
"""

import json
import os
import re
import shlex
import shutil
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from tests.claude import model as claude
from tests.claude.client import BIN, short_folder
from tests.codex import model as codex
from tests.codex.rig import CONFIG


class Write(NamedTuple):
    path: Path
    text: str


class Read(NamedTuple):
    path: Path


class Shell(NamedTuple):
    command: str


class Fail(NamedTuple):
    status: int


def checkout_in(prompt):
    return Path(json.loads(re.search(r'on task \S+ in (".*")', prompt)[1]))


class ClaudeModel(claude.Model):
    def __init__(self, clients):
        super().__init__(None)
        self.clients, self.sessions = clients, {}

    def conversation(self, agent, request):
        self.clients.requests.append(("claude", request))
        prompt, session = claude.text_of(request["messages"][0]["content"]), request["metadata"]["user_id"]
        if session not in self.sessions:
            self.sessions[session] = claude.Conversation(self.script(self.clients.play(prompt)))
        return self.sessions[session]

    def script(self, moves):
        for move in moves:
            match move:
                case Write(path, text):
                    if os.path.exists(path):
                        yield claude.call("Read", file_path=str(path))
                    heard = yield claude.call("Write", file_path=str(path), content=text)
                case Read(path):
                    heard = yield claude.call("Read", file_path=str(path))
                case Shell(command):
                    heard = yield claude.call("Bash", command=command)
                case Fail(status):
                    heard = yield claude.ApiError(status)
                case _:
                    heard = yield claude.call("StructuredOutput", **move) if isinstance(move, dict) else move
            if heard:  # nothing answers a plain message
                self.clients.heard.append(heard.text)


class CodexModel(codex.Model):
    def __init__(self, clients):
        super().__init__()
        self.clients, self.threads = clients, {}

    def next_output(self, thread, body):
        self.clients.requests.append(("codex", body))
        if thread not in self.threads:
            self.threads[thread] = self.script(self.clients.play(body["input"][-1]["content"][0]["text"]))
        elif "output" in body["input"][-1]:
            self.clients.heard.append(str(body["input"][-1]["output"]))
        return next(self.threads[thread], codex.say("Finished."))

    def script(self, moves):
        for move in moves:
            match move:
                case Write(path, text):
                    if os.path.exists(path):
                        yield codex.shell(shlex.join(["cat", str(path)]))
                    yield codex.shell(f"printf %s {shlex.quote(text)} > {shlex.quote(str(path))}")
                case Shell(command):
                    yield codex.shell(command)
                case Fail(status):
                    yield status
                case _:
                    yield codex.say(json.dumps(move) if isinstance(move, dict) else move)


class Clients:
    def __init__(self, folder):
        self.play, self.requests, self.heard = None, [], []
        self.home, self.bin = folder / "home", folder / "bin"
        for made in (self.home / ".codex", self.bin):
            made.mkdir(parents=True)
        programs = {name: shutil.which(name) for name in ("node", "git", "bwrap", "socat")}
        for name, program in {**programs, "claude": BIN / "claude", "codex": BIN / "codex"}.items():
            if program:
                (self.bin / name).symlink_to(program)
        self.models = ClaudeModel(self), CodexModel(self)
        threading.Thread(target=self.models[0].serve_forever, args=[0.02], daemon=True).start()
        (self.home / ".codex/config.toml").write_text(CONFIG.format(url=self.models[1].url))
        quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
        self.environment = {
            "PATH": os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(short_folder()),
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": "sk-ant-not-a-real-key",
            "ANTHROPIC_BASE_URL": self.models[0].url,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            **dict.fromkeys(quiet, "1"),
            **{name: value for name, value in os.environ.items() if name.startswith("GIT_")},
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for model in self.models:
            model.shutdown()
            model.server_close()
        assert self.models[0].errors == []
