import socket
import stat
import sys

import psutil
import pytest

from statemachines.board.access import token_for
from statemachines.board.server import serving
from tests.board.running import Client, launched
from tests.docs.blocks import blocks

PAGES = ["/", "/list", "/show", "/evidence", "/static/board.js"]


@pytest.mark.parametrize("page", PAGES)
def test_nothing_is_served_without_the_token(team, board, page):
    team.init(objective="A private objective")
    for token in ("", board.token[:-1], board.token + "0", "é"):
        reply = board.get(page, token=token, machine="task", id="t")
        assert reply.status == 403
        assert "private" not in reply.body
        assert board.token not in reply.body
    assert board.request(page).status == 403


def test_only_this_machines_own_names_are_answered(board):
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", "localhost:x", ""):
        assert board.request(board.target(), Host=host).status == 403
    for host in (f"localhost:{board.port}", f"127.0.0.1:{board.port}", "localhost:8000"):  # the last, through a tunnel
        assert board.request(board.target(), Host=host).status == 200


def test_it_listens_on_loopback_alone(board):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == board.port] == ["127.0.0.1"]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_it_takes_no_writes(board, method):
    assert {board.request(board.target(page), method).status for page in PAGES} == {405}


def test_a_page_can_load_nothing_from_elsewhere_and_tells_nobody_its_address(board):
    reply = board.get()
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert reply.headers["referrer-policy"] == "no-referrer"
    assert "://" not in reply.body


def test_a_restart_keeps_the_address_until_the_key_is_deleted(repo, tmp_path):
    key = tmp_path / "config/board.key"

    def address():
        with serving(repo, key_file=key) as served:
            assert Client(served.url).get().status == 200
            return served.url

    first = address()
    assert address() == first
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    key.unlink()
    assert address() != first


def test_a_token_is_for_one_project_and_port(tmp_path):
    key = tmp_path / "key"
    assert len({token_for(tmp_path / name, port, key) for name in "ab" for port in (1, 2)}) == 4


def test_an_empty_key_file_or_nowhere_to_keep_one_still_gives_a_random_token(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    assert token_for(tmp_path, 1, tmp_path / "a") != token_for(tmp_path, 1, tmp_path / "b")
    assert token_for(tmp_path, 1, tmp_path / "a/key") != token_for(tmp_path, 1, tmp_path / "a/key")


def test_two_boards_of_one_project_can_run(repo):
    with serving(repo) as one, serving(repo) as other:
        assert Client(one.url).get().status == Client(other.url).get().status == 200


def test_a_port_in_use_is_named(repo, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("board", "--port", taken.getsockname()[1], "--json")
    assert (ran.exit_code, ran.codes) == (3, ["port-unavailable"])


def test_the_missing_extra_is_named(repo, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    ran = cli("board")
    assert ran.exit_code == 3
    assert "[board]" in ran.err


def test_the_command_serves_an_empty_folder_and_leaves_it_empty(tmp_path):
    (root := tmp_path / "empty").mkdir()
    with launched(root, "board", "--port", 0, config=tmp_path) as board:
        assert "statemachines task start" in board.get().text
    assert not list(root.iterdir())


def test_the_manuals_command_serves_the_board(repo, tmp_path):
    (command,) = blocks("docs/board.md", "sh")
    with launched(repo, *command.split()[1:], config=tmp_path) as board:
        assert board.get().status == 200
    assert list(tmp_path.rglob("statemachines/board.key"))
