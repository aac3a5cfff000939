"""A scripted Responses API on loopback, which plays executors and reviewers.

For each message to a thread, `script` gives the model's next outputs, one a request. By default the roles do as they
are told: an executor runs the shell command that `work` holds for its batch's objective, and a reviewer passes.
"""

import itertools
import json
import select
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

TOKENS = 70
PASSED = {"content_verdict": "pass", "implementation_verdict": "pass", "outcome_verdict": "pass"}
_calls = itertools.count()


def call(name, /, **arguments):
    return {"type": "function_call", "call_id": f"c{next(_calls)}", "name": name, "arguments": json.dumps(arguments)}


def shell(command, **options):
    return call("exec_command", cmd=command, login=False, **options)


def say(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


class Think:
    """As an output: the model takes its time, until it is released or Codex hangs up."""

    def __init__(self, then=None, seconds=30):
        self.seconds = seconds
        self.then, self.begun, self.released = then or say("hm"), threading.Event(), threading.Event()


class Trouble(NamedTuple):
    """As an output, once: the API fails, with this HTTP status or else in its stream."""

    error: dict
    status: int | None = None


class Message(NamedTuple):
    """A message from the controller. `kind` is handshake, work, review or closeout."""

    thread: str
    kind: str
    data: dict
    text: str
    repeated: bool

    @property
    def payload(self):
        return self.data["payload"]

    def push(self, tool, **arguments):
        return call(tool, **{key: self.data[key] for key in ("batchId", "payloadDigest")} | arguments)

    def result(self, **arguments):
        return self.push("cer_result", **{"status": "done", "summary": "did it", "writerClosed": True} | arguments)

    def review(self, **arguments):
        answers = dict.fromkeys(self.payload.get("flags", ()), "the objective calls for it")
        return self.push("cer_review", **{"summary": "read it", "verdicts": PASSED, "flags": answers} | arguments)


class Model(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.work = {}
        self.messages = []
        self.requests = []
        self.compacting = None
        """The output for a request to summarize the thread."""
        self.heard = {}
        """The reply to each tool call."""
        self._overrides, self._outputs = [], {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def on(self, kind, *scripts):
        """Answer the next messages of `kind` with these functions of the message, one each; None is the default."""
        self._overrides += [(kind, script) for script in scripts]

    def script(self, message):
        override = next((entry for entry in self._overrides if entry[0] == message.kind), None)
        if override:
            self._overrides.remove(override)
        outputs = (override[1] if override and override[1] else self.obey)(message)
        if message.repeated and message.kind == "work":  # it would do the work again, but no real model is instant
            return [Think(outputs[0]), *outputs[1:]]
        return outputs

    def obey(self, message):
        if message.kind == "handshake":
            echoed = {key: message.data[key] for key in ("role", "targetRoot", "returnTarget")}
            return [call("cer_ready", **echoed)]
        if message.kind == "review":
            return [message.review()]
        command = self.work.get(message.payload["objective"])
        return [*([shell(command)] if command else []), message.result()]

    def next_output(self, thread, body):
        self.requests.append(body)
        items = body["input"]
        self.heard |= {item["call_id"]: str(item["output"]) for item in items if "output" in item}
        ours = [(at, text) for at, item in enumerate(items) if (text := _text(item)) and not text.startswith("<")]
        at, text = ours[-1]
        if "CONTEXT CHECKPOINT COMPACTION" in text:
            return self.compacting or say("So far, so good.")
        if (key := (thread, text, sum(text == earlier for _, earlier in ours))) not in self._outputs:
            message = self._read(thread, text, repeated=text in [earlier for _, earlier in ours[:-1]])
            self.messages.append(message)
            self._outputs[key] = self.script(message)
        outputs, done = self._outputs[key], sum("output" in item for item in items[at:])
        if done < len(outputs) and isinstance(outputs[done], Trouble):
            return outputs.pop(done)
        return outputs[done] if done < len(outputs) else say("Done.")

    def _read(self, thread, text, repeated):
        data = json.loads(text[text.index("\n{") :]) if "\n{" in text else {}
        if "payload" in data:
            kind = {"review": "review", "closeout": "closeout"}.get(data["payload"]["purpose"], "work")
            return Message(thread, kind, data, text, repeated)
        return Message(thread, "handshake" if data else "chat", data, text, repeated)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed Codex hangs up
            super().handle_error(request, client_address)


def _text(item):
    return item["content"][0]["text"] if item.get("role") == "user" else None


class _Request(BaseHTTPRequestHandler):
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        output = self.server.next_output(self.headers["thread-id"], body)
        if isinstance(output, int):
            return self.send_error(output)
        if isinstance(output, Think):
            output.begun.set()
            for _ in range(20 * output.seconds):
                if select.select([self.connection], [], [], 0.05)[0]:
                    return None
                if output.released.is_set():
                    break
            output = output.then
        if isinstance(output, Trouble) and output.status:
            return self.answer(output.status, "application/json", json.dumps({"error": output.error}))
        tokens = output.pop("tokens", TOKENS) if isinstance(output, dict) else 0
        usage = {"input_tokens": tokens - 10, "output_tokens": 10, "total_tokens": tokens}
        events = [
            {"type": "response.output_item.done", "item": output},
            {"type": "response.completed", "response": {"id": f"r{next(_calls)}", "usage": usage}},
        ]
        if isinstance(output, Trouble):
            events = [{"type": "response.failed", "response": {"id": "failed", "error": output.error}}]
        return self.answer(200, "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
