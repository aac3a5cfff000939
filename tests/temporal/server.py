"""Temporal's development server on loopback, for tests and benchmarks."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

from tests.journal.server import free_port


@contextmanager
def started(*options):
    """Its address. It keeps everything in memory, unless `options` name a file."""
    program = shutil.which("temporal")
    assert program, "Temporal is not installed: run .ci/temporal/install"
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port := free_port())]
    with (
        tempfile.TemporaryDirectory() as home,
        open(f"{home}/log", "w+") as log,
        subprocess.Popen([*command, *options], env={"HOME": home}, stdout=log, stderr=log) as server,
    ):
        try:
            while not _is_ready(program, port, home):
                assert server.poll() is None, log.seek(0) or log.read()
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def _is_ready(program, port, home):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        describe = [program, "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
        return subprocess.run(describe, env={"HOME": home}, capture_output=True).returncode == 0
    return False
