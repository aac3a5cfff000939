"""A board in a process of its own, and a client for it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from html import unescape
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

STATEMACHINES = [sys.executable, "-P", "-m", "statemachines"]


class Reply(NamedTuple):
    status: int
    headers: dict
    body: str

    @property
    def text(self):
        """As a reader sees it."""
        return " ".join(unescape(re.sub("<[^>]*>", " ", self.body)).split())

    def part(self, id):
        return self._replace(body=re.search(f'<section[^>]* id="{id}".*?</section>', self.body, re.DOTALL)[0])

    @property
    def commands(self):
        """As they are shown, with the name of each field in its place."""
        found = re.findall(r'<div class="command".*?<code>(.*?)</code>', self.body, re.DOTALL)
        return [unescape(re.sub("<[^>]*>", "", command)) for command in found]

    @property
    def fields(self):
        return re.findall('<input required placeholder="([^"]*)"', self.body)

    @property
    def standing(self):
        """That of the task or cycle whose page it is."""
        headline = re.search('<header class="headline">.*?</header>', self.body, re.DOTALL)[0]
        return next(iter(re.findall(r'class="standing (\w+)"', headline)), "ended")

    def links(self, path):
        return [unescape(link) for link in re.findall(f'href="({path}[^"#]*)', self.body)]


class Client:
    def __init__(self, url, process=None):
        self.url, self.process = url, process
        self.port = urlsplit(url).port
        self.token = parse_qs(urlsplit(url).query)["token"][0]

    def target(self, page="/", /, **query):
        return f"{page}?{urlencode({'token': self.token} | query)}"

    def get(self, page="/", /, **query):
        return self.request(self.target(page, **query))

    def task(self, id="t"):
        return self.get("/show", machine="task", id=id)

    def request(self, target, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, target, headers={name.replace("_", "-"): headers[name] for name in headers})
            reply = connection.getresponse()
            return Reply(reply.status, dict(reply.getheaders()), reply.read().decode())


@contextmanager
def launched(root, *words, config):
    """Runs a command that serves a board, and stops it afterwards. Its key is kept under `config`."""
    environment = os.environ | {"XDG_CONFIG_HOME": str(config), "HOME": str(config)}
    command = [*STATEMACHINES, *map(str, words), "--json"]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield Client(json.loads(process.stdout.readline())["url"], process)
        finally:
            process.terminate()
        assert process.stdout.read() == b""
    assert process.returncode == 0


def commands_of(view):
    """All that `inspect` or `status` prints: those of its reasons, then its other next ones."""
    reasons = view.waiting if hasattr(view, "waiting") else view.blockers
    named = [str(command) for reason in reasons for command in reason.commands]
    return [*named, *(command for command in view.next if command not in named)]


def eventually(holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
