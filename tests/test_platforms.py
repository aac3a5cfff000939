import subprocess
import sys

LOAD_EVERYTHING = """
import importlib, pkgutil, sys

# The libraries choose by platform for themselves; only our own imports are on trial.
import asyncio, attrs, cattrs, click, filelock, mcp.server, pathspec, psutil, psycopg
import pygraphviz, starlette.applications, uvicorn

sys.platform = "win32"
for name in ("fcntl", "grp", "pty", "pwd", "resource", "termios"):
    sys.modules[name] = None
import os, signal
for module, names in ((os, "fork killpg setsid O_NOFOLLOW O_NONBLOCK WNOHANG"), (signal, "SIGKILL SIGCHLD SIGHUP")):
    for name in names.split():
        delattr(module, name)

for package in map(importlib.import_module, ("statemachines", "statemachines_claude", "statemachines_codex")):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        print(importlib.import_module(module.name).__name__)
"""


def test_every_module_loads_without_what_only_posix_has(tmp_path):
    ran = subprocess.run([sys.executable, "-c", LOAD_EVERYTHING], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "statemachines.workspace.supervisor" in ran.stdout.split()
