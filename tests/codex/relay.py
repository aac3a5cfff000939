"""Stands between the controller and the real `codex app-server`, and mistreats chosen messages.

    relay.py FOLDER CODEX ARGUMENTS...

FOLDER/faults.json lists the faults. Each strikes once, however often the relay is restarted, at the `nth` message
whose label matches its pattern. A label is the direction (`>` to the server, `<` from it), the method and the line;
an answer is labelled `answer` and then like its request. Every label is appended to FOLDER/traffic.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path


class Relay:
    def __init__(self, folder, command):
        self.folder = folder
        self.faults = json.loads((folder / "faults.json").read_text())
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self.pipes = {">": self.server.stdin, "<": sys.stdout.buffer}
        self.requests = {}
        self.held = []
        self.locks = {direction: threading.Lock() for direction in self.pipes}
        self.traffic = (folder / "traffic").open("a", buffering=1, encoding="utf-8")

    def pump(self, direction, lines):
        for line in lines:
            message = json.loads(line)
            label = self.label(direction, message, line.decode().strip())
            self.traffic.write(label + "\n")
            striking = [fault for position, fault in enumerate(self.faults) if self.strikes(position, label)]
            fault = striking[0] if striking else {"action": "forward"}
            for entry in [entry for entry in self.held if re.search(entry[0], label)]:
                self.held.remove(entry)
                self.forward(*entry[1:])
            getattr(self, fault["action"])(direction, message, **fault.get("options", {}))

    def label(self, direction, message, line):
        if "method" in message:
            self.requests[direction, message.get("id")] = f"{message['method']} {line}"
            return f"{direction} {message['method']} {line}"
        asker = "<" if direction == ">" else ">"
        return f"{direction} answer {self.requests.get((asker, message['id']))} {line}"

    def strikes(self, position, label):
        fault = self.faults[position]
        if not re.search(fault["pattern"], label):
            return False
        with (self.folder / f"seen-{position}").open("ab") as tally:
            tally.write(b".")
            return fault["nth"] in (tally.tell(), "every")

    def forward(self, direction, message):
        with self.locks[direction], contextlib.suppress(OSError, ValueError):
            self.pipes[direction].write(json.dumps(message).encode() + b"\n")
            self.pipes[direction].flush()

    def lose(self, direction, message):
        pass

    def delay(self, direction, message, until):
        """Deliver it just before the next message that matches `until`."""
        self.held.append((until, direction, message))

    def repeat(self, direction, message, until=None):
        self.forward(direction, message)
        again = {**message, "id": "again"} if direction == ">" and "method" in message else message
        self.delay(direction, again, until) if until else self.forward(direction, again)

    def spoil(self, direction, message):
        """Turn an answer into an error, although the request took effect."""
        self.forward(direction, {"id": message["id"], "error": {"code": -32600, "message": "relay: try again"}})

    def amend(self, direction, message, **params):
        self.forward(direction, {**message, "params": {**message["params"], **params}})

    def reword(self, direction, message, old, new):
        self.forward(direction, json.loads(re.sub(old, new, json.dumps(message))))

    def kill(self, direction, message):
        os.killpg(self.server.pid, signal.SIGKILL)

    def run(self):
        def upstream():
            self.pump(">", open(0, "rb", closefd=False))  # noqa: SIM115
            with contextlib.suppress(OSError):
                self.server.stdin.close()

        threading.Thread(target=upstream, daemon=True).start()
        self.pump("<", self.server.stdout)
        os._exit(self.server.wait())


if __name__ == "__main__":
    Relay(Path(sys.argv[1]), sys.argv[2:]).run()
