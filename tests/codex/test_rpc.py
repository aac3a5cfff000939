"""The transport alone, against a few lines of Python. What Codex does with it is tested against Codex."""

import asyncio
import sys
import textwrap

import psutil
import pytest

from statemachines_codex import rpc
from statemachines_codex.rpc import Incoming, Rejected, ServerLost, connect

PEER = """
import json, sys, time
def send(**message): print(json.dumps(message), flush=True)
for line in sys.stdin:
    message = json.loads(line)
    id, params = message.get("id"), message.get("params")
"""


def talk(tmp_path, answering, conversation, timeout=30):
    async def main():
        program = PEER + textwrap.indent(answering, "    ")
        async with connect([sys.executable, "-c", program], tmp_path, timeout) as connection:
            return await conversation(connection)

    return asyncio.run(main())


async def everything(connection):
    return [entry async for entry in connection.pages("list")]


def test_a_listing_is_followed_to_its_end(tmp_path):
    answering = "n = params['cursor'] or 0; send(id=id, result={'data': [n, -n], 'nextCursor': n < 2 and n + 1})"
    assert talk(tmp_path, answering, everything) == [0, 0, 1, -1, 2, -2]


def test_a_listing_without_end_is_an_error_and_not_a_short_list(tmp_path, monkeypatch):
    monkeypatch.setattr(rpc, "MAX_PAGES", 5)
    with pytest.raises(Rejected, match="5 pages"):
        talk(tmp_path, "send(id=id, result={'data': [], 'nextCursor': 'same'})", everything)


def test_noise_repeats_and_the_servers_own_ids_do_not_disturb_an_answer(tmp_path):
    answering = (
        "print('hello\\n[1]'); send(id=id, method='ask'); send(id=id, result='é' * 10**6); send(id=id, result=0)"
    )
    heard = []

    async def twice(connection):
        connection.listener = heard.append
        return [await connection.request("a"), await connection.request("b")]

    assert talk(tmp_path, answering, twice) == ["é" * 10**6] * 2
    assert heard[:2] == [Incoming("ask", {}, 1), Incoming("ask", {}, 2)]


def test_an_exit_is_reported_with_the_servers_last_words(tmp_path):
    with pytest.raises(ServerLost, match="exited\nno such flag"):
        talk(tmp_path, "sys.exit('no such flag')", everything)


def test_a_server_that_hangs_is_given_up_and_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(rpc, "EXIT_SECONDS", 0.05)
    pids = []

    async def ask(connection):
        pids.append(connection.process.pid)
        await connection.request("anything")

    with pytest.raises(ServerLost, match="did not answer anything"):
        talk(tmp_path, "time.sleep(600)", ask, timeout=0.1)
    assert not psutil.pid_exists(pids[0])
