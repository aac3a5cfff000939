"""Claude Code on a terminal, with a scripted person at the keys."""

import json
import re
import time
from contextlib import contextmanager

import pexpect
import pyte

from tests.claude.client import BIN, PATIENCE
from tests.claude.model import Model

ROWS, COLUMNS = 70, 200
PROMPT = re.compile(r"❯ 1\. Yes")  # noqa: RUF001


class Terminal:
    def __init__(self, child, model):
        self.child, self.model = child, model
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display).strip()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            assert not self.model.errors, self.text
            self.watch(0.1)

    def watch(self, seconds):
        ends = time.monotonic() + seconds
        while time.monotonic() < ends:
            if self.child.expect([r"(?s).+", pexpect.TIMEOUT], timeout=0.05) == 0:
                self._stream.feed(self.child.after)

    def attend(self, approves):
        """Answers each permission prompt until the model has finished, and gives the screens that showed them."""
        shown = []
        while True:
            self.until(lambda: PROMPT.search(self.text) or self.model.main.turn == "Finished.")
            if not PROMPT.search(self.text):
                return shown
            self.watch(0.7)  # the client ignores a key that comes with the prompt
            shown.append(self.text)
            requests = len(self.model.sizes)
            if not approves(shown[-1]):
                self.child.send("\x1b")  # which also ends the turn
                self.until(lambda: not PROMPT.search(self.text))
                return shown
            self.child.send("\r")
            self.until(lambda: len(self.model.sizes) > requests)  # noqa: B023
            self.watch(0.3)


@contextmanager
def interactive(session, main, worker=None, mode="default"):
    with Model(main, worker) as session.model:
        environment = session.environment() | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        first_run = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [environment["ANTHROPIC_API_KEY"][-20:]]},
            "projects": {str(session.root): {"hasTrustDialogAccepted": True}},
        }
        (session.home / ".claude").mkdir(exist_ok=True)
        (session.home / ".claude/.claude.json").write_text(json.dumps(first_run))
        arguments = ["Get on with it.", "--session-id", session.id, "--permission-mode", mode]
        child = pexpect.spawn(
            str(BIN / "claude"), arguments, cwd=session.root, env=environment, dimensions=(ROWS, COLUMNS)
        )
        try:
            yield Terminal(child, session.model)
        finally:
            child.close(force=True)
