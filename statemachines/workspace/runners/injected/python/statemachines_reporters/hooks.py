"""Attaches a reporter to a runner at the moment that the runner is imported."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

_PACKAGE = "statemachines_reporters"
_REPORTERS = {"_pytest.config": "for_pytest", "unittest.main": "for_unittest", "tox.tox_env.api": "for_tox"}


class Finder:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] == _PACKAGE:
            spec, loader = PathFinder.find_spec(name, path or [self._folder]), _Unmeasured
        elif name in _REPORTERS:
            spec, loader = PathFinder.find_spec(name, path), _Attaching  # type: ignore[assignment]
        else:
            return None
        if not spec or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = loader(name, spec.loader.path)
        return spec


class _Unmeasured(SourceFileLoader):
    """Coverage passes over code that has no file name, so ours cannot lower a project's figure."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), "<statemachines>", "exec", dont_inherit=True)


class _Attaching(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        import_module(f"{_PACKAGE}.{_REPORTERS[self.name]}").attach(sys.modules[self.name])
