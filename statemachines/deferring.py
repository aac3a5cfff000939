"""The one place where our modules load late: most commands are a short process that runs a single verb."""

from importlib import import_module
from typing import Any


class Deferred:
    """Stands for a module, and imports it when something in it is first asked for."""

    def __init__(self, module: str) -> None:
        self._name = module
        self._module: object = None

    def __getattr__(self, name: str) -> Any:
        self._module = self._module or import_module(self._name)
        return getattr(self._module, name)


def deferred(package: str, modules: str) -> dict[str, Deferred]:
    return {module.rpartition(".")[2]: Deferred(f"{package}.{module}") for module in modules.split()}
