"""A scripted Messages API on loopback.

A script is a generator. It yields the model's turns, and is sent back the results of each turn's tool calls.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

MODEL = "claude-haiku-5-5"
"""What every answer says it is from. No role asks for it, except as a fallback."""


class Call(NamedTuple):
    tool: str
    input: dict


class ApiError(NamedTuple):
    status: int


class Result(NamedTuple):
    text: str
    failed: bool

    @property
    def json(self):
        return json.JSONDecoder().raw_decode(self.text, self.text.index("{"))[0]


def call(tool, /, **arguments):
    return Call(tool, arguments)


class Conversation:
    """One agent's side of the exchange. A turn is text, a `Call`, a list of those, or an `ApiError`."""

    def __init__(self, script, prompt=""):
        self.script = script
        self.prompt = prompt
        self.turn = None
        self.call_ids = []
        self.requests = []

    def next_turn(self, request):
        self.requests.append(request)
        results = {
            block["tool_use_id"]: Result(text_of(block["content"]), block.get("is_error", False))
            for message in request["messages"]
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        }
        answers = [results[id] for id in self.call_ids if id in results]
        try:
            self.turn = self.script.send(answers[0] if isinstance(self.turn, Call) and answers else answers or None)
        except StopIteration:
            self.turn = "Finished."
        return self.turn

    @property
    def heard(self):
        """All that the client has told this agent."""
        return "\n".join(text_of(message["content"]) for message in self.requests[-1]["messages"])


def text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or text_of(block.get("content", "")) for block in content)


class Model(ThreadingHTTPServer):
    """Plays `main` to the session, and `worker(prompt)` to each subagent. The nth request of each uses 110n tokens."""

    def __init__(self, main, worker=None):
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.main = Conversation(main)
        self.worker = worker
        self.workers = {}
        self.errors = []
        self.sizes = []
        """The bytes of each request."""

        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        if self.errors:
            raise self.errors[0]

    def conversation(self, agent, request):
        if not request.get("tools"):
            return Conversation(turn for turn in ["A side question, such as the session's title."])
        if agent and agent not in self.workers:
            prompt = text_of(request["messages"][0]["content"])
            self.workers[agent] = Conversation(self.worker(prompt), prompt)
        return self.workers[agent] if agent else self.main


class Endpoint(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.sizes.append(size := int(self.headers["Content-Length"]))
        request = json.loads(self.rfile.read(size))
        try:
            conversation = self.server.conversation(self.headers["x-claude-code-agent-id"], request)
            turn = conversation.next_turn(request)
        except BaseException as error:  # a script's failed assertion, which the test raises again
            self.server.errors.append(error)
            turn = ApiError(400)
        if isinstance(turn, ApiError):
            failure = {"type": "error", "error": {"type": "api_error", "message": "as scripted"}}
            self.respond(turn.status, "application/json", json.dumps(failure))
        else:
            events = self.stream(conversation, turn if isinstance(turn, list) else [turn])
            frames = (f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n" for kind, rest in events)
            self.respond(200, "text/event-stream", "".join(frames))

    def stream(self, conversation, parts):
        nth, serial = len(conversation.requests), uuid.uuid4().hex[:12]
        usage = {"input_tokens": 100 * nth, "output_tokens": 0}
        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
        yield "message_start", {"message": {**message, "usage": usage}}
        conversation.call_ids = []
        for index, part in enumerate(parts):
            if isinstance(part, Call):
                conversation.call_ids.append(id := f"toolu_{serial}_{index}")
                block = {"type": "tool_use", "id": id, "name": part.tool, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(part.input)}
            else:
                block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
            yield "content_block_start", {"index": index, "content_block": block}
            yield "content_block_delta", {"index": index, "delta": delta}
            yield "content_block_stop", {"index": index}
        reason = "tool_use" if conversation.call_ids else "end_turn"
        yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 10 * nth}}
        yield "message_stop", {}

    def respond(self, status, kind, text):
        body = text.encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # the test interrupted the client

    def log_message(self, *_):
        pass
