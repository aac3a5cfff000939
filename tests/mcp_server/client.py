"""Starts `statemachines mcp`, and speaks JSON-RPC to it."""

import itertools
import json
import subprocess
import sys


class Server:
    def __init__(self, root, *arguments):
        command = [sys.executable, "-m", "statemachines", "mcp", *arguments]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.root, self.ids, self.replies = root, itertools.count(1), {}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.result(self.ask("initialize", **hello))
        self.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        self.write(
            json.dumps({"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params}).encode()
        )
        return id

    def result(self, id):
        return self.reply(id)["result"]

    def reply(self, id):
        """For None, the next notification."""
        while id not in self.replies:
            reply = json.loads(self.process.stdout.readline())
            self.replies[reply.get("id")] = reply
        return self.replies.pop(id)

    def begin(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def call(self, tool, /, **arguments):
        result = self.result(self.begin(tool, **arguments))
        answer = json.loads(result["content"][0]["text"] or "{}")
        assert result["isError"] == bool(answer.keys() - {"next"} == {"reasons"})
        return answer

    def tools(self):
        return self.result(self.ask("tools/list"))["tools"]

    def hook(self, path):
        edit = json.dumps({"file_path": str(self.root / path)})
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Write", "tool_input": edit}
        return json.dumps(self.call("claude_hook", **event))

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0
