"""Runs as each of a check's Pythons starts, whatever its version. It sets the hooks, and then steps aside."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if folder != _here]

if sys.hexversion >= 0x03080000:
    with open(os.path.join(_here, "statemachines_reporters", "hooks.py"), "rb") as _file:
        _hooks = {"__name__": "statemachines_hooks"}
        exec(compile(_file.read(), "<statemachines>", "exec"), _hooks)
    sys.meta_path.insert(0, _hooks["Finder"](_here))  # type: ignore[operator]

_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")  # the one that this file hides
except ImportError:
    sys.modules["sitecustomize"] = _this
