"""Our own copy of Claude Code, with a cleared environment and a throw-away home, talking to a scripted model."""

import atexit
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from tests.claude.model import Model

BIN = Path(__file__).parents[2] / ".ci/clients/node_modules/.bin"
PATIENCE = 240
LENIENT = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Skill,mcp__statemachines")


def short_folder():
    """Claude Code's sandbox keeps sockets in TMPDIR, and a test's own folder is too long a path for one."""
    folder = mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


class Session:
    """One session in `root`. Running it again resumes it."""

    def __init__(self, root, home, retries=0):
        self.root, self.home, self.retries = root, home, retries
        self.id = str(uuid.uuid4())
        self.naming = "--session-id"
        self.out = self.err = ""
        home.mkdir(exist_ok=True)
        self.temporary = short_folder()

    def run(self, main, worker=None, flags=(), permissions=LENIENT):
        with self.running(main, worker, flags, permissions):
            pass
        assert self.process.returncode == 0, self.out + self.err
        return self.model

    @contextmanager
    def running(self, main, worker=None, flags=(), permissions=LENIENT):
        with Model(main, worker) as self.model:
            command = [BIN / "claude", "-p", "Get on with it.", self.naming, self.id]
            command += ["--output-format", "stream-json", "--verbose", *permissions, *flags]
            self.naming = "--resume"
            self.process = subprocess.Popen(
                command,
                cwd=self.root,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            try:
                yield self.process
                self.out, self.err = self.process.communicate(timeout=PATIENCE)
            finally:
                self.process.kill()

    def environment(self):
        quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
        return {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "ANTHROPIC_API_KEY": "sk-ant-not-a-real-key",
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_MAX_RETRIES": str(self.retries),
            **dict.fromkeys(quiet, "1"),
        }
