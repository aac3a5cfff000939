"""Makes a check's Python import this checkout's code wherever its environment names another checkout's.

Python runs this at start-up, after the `.pth` files of editable installs. Adding this checkout to PYTHONPATH would not
do: a module that was deleted here would still be found there. It runs in the project's interpreter, which may be old
and lacks our package.
"""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing `typing` would slow every process of the check
if TYPE_CHECKING:
    from typing import Any

HERE, *ELSEWHERE = os.environ.get("STATEMACHINES_CHECKOUTS", "").split("\n")


def moved(path: str) -> str:
    real = os.path.realpath(path)
    owner = max(
        (root for root in (HERE, *ELSEWHERE) if (real + os.sep).startswith(root + os.sep)), key=len, default=HERE
    )
    installed = "site-packages" in real or (real + os.sep).startswith(os.path.realpath(sys.base_prefix) + "/lib/python")
    return path if owner == HERE or installed else HERE + real[len(owner) :]


class Redirected:
    """An editable install's own finder, with its answers moved here."""

    def __init__(self, finder: "Any") -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec = self._finder.find_spec(name, path, target)
        if spec is None or not spec.has_location or moved(spec.origin) == spec.origin:
            return spec
        folder, file = os.path.split(moved(spec.origin))
        return PathFinder.find_spec(name, [os.path.dirname(folder) if file.startswith("__init__.") else folder])


class LeftBehind:
    """The `.egg-info` of an old-style install lies beside the source, and only where it was installed from."""

    def __init__(self, folders: "list[str]") -> None:
        self._folders = folders

    def find_spec(self, *_: "Any") -> None:
        return None

    def find_distributions(self, context: "Any") -> "Any":
        folders = [folder for folder in self._folders if moved(folder) in context.path]
        return PathFinder.find_distributions(type(context)(name=context.name, path=folders))


def redirect() -> None:
    left = [path for path in sys.path if moved(path) != path]
    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):  # setuptools, which has a path hook too
            module.MAPPING.update({package: moved(path) for package, path in module.MAPPING.items()})
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)
    sys.meta_path[:] = [Redirected(each) if "editable" in each.__module__ else each for each in sys.meta_path]
    if left:
        sys.meta_path.append(LeftBehind(left))


def run_the_one_that_this_hides() -> None:
    spec: "Any" = PathFinder.find_spec("sitecustomize")  # noqa: UP037
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = type(sys)("sitecustomize")
        module.__file__, module.__spec__ = spec.origin, spec
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    redirect()
    run_the_one_that_this_hides()
