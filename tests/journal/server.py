"""A throw-away PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PASSWORD = "made-up-s3cret"

_POOLER = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_file = users
pool_mode = transaction
default_pool_size = 2
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert found[-1], "PostgreSQL is not installed: apt-get install postgresql"
        self._programs = Path(found[-1]).parent
        self._folder = folder
        self._numbers = count(1)
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.port = free_port()

    @classmethod
    @contextmanager
    def started(cls, *, durable=False):
        """Unless `durable`, it never syncs, which only a power cut could tell."""
        with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
            server = cls(Path(folder))
            server._initialise(durable)
            server.start()
            try:
                yield server
            finally:
                server.stop()

    def start(self):
        self._run("pg_ctl", "start", "--wait", "-D", "data", "--log", "log")

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "-D", "data", "--mode", "immediate")

    def url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def database(self):
        """The URL of a new, empty database."""
        name = f"journal{next(self._numbers)}"
        self._administer(f"CREATE DATABASE {name}")
        yield self.url(name)
        self._administer(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def pooler(self, url):
        """The same database's URL by way of PgBouncer, which hands out its connections a transaction at a time."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "PgBouncer is not installed: apt-get install pgbouncer"
        (self._folder / "users").write_text(f'"tester" "{PASSWORD}"')
        (self._folder / "pooler.ini").write_text(_POOLER.format(server=self.port, port=(port := free_port())))
        command = [program, "pooler.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user, stderr=subprocess.PIPE, text=True) as pooler:
            try:
                assert any("process up" in line for line in pooler.stderr)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def _administer(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _initialise(self, durable):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        account = "--username=tester", "--pwfile=password", "--auth=md5"
        self._run("initdb", "-D", "data", "--no-sync", "--encoding=UTF8", "--no-locale", *account)
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            print(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", file=settings)
            print(f"fsync = {'on' if durable else 'off'}", file=settings)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
