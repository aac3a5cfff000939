"""Finds a machine by what users call it: a built-in name, a TOML or JSON file, or `module:attribute`."""

import os
import sys
from contextlib import redirect_stdout
from importlib import import_module, util
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from statemachines.deferring import deferred
from statemachines.kernel import documents
from statemachines.kernel.errors import DefinitionError, InvalidInput, Unavailable
from statemachines.kernel.lifecycle import Lifecycle

if TYPE_CHECKING:
    from transitions import Machine

    from statemachines.kernel import adopting, definition, foreign
else:
    globals().update(deferred("statemachines.kernel", "adopting definition foreign"))

NAMES = ("task", "dispatch", "budget", "checkout", "batch", "delivery", "operation", "cycle")
_HELPERS = ("task-job", "task-next", "task-run", "task-session", "cer-thread", "cer-root")
_ADAPTERS = "statemachines."

RESTING = {"batch": ["SUPERSEDED"]}
"""Ends that cannot be final, because they still take an event."""


def builtin_machines() -> dict[str, Lifecycle[Any, Any, Any]]:
    """Both protocols' machines, by name. Their tables load on first use."""
    from statemachines.cer import catalogue as cer
    from statemachines.tasks import catalogue as tasks

    return {machine.name: machine for machine in (*tasks.MACHINES, *cer.MACHINES)}


def is_reserved(name: str) -> bool:
    """Whether a machine of ours has this name. It is answered without loading any table."""
    return name in NAMES or name in _HELPERS or name.startswith(_ADAPTERS)


def lifecycle(reference: str) -> Lifecycle[Any, Any, Any]:
    """A `transitions.Machine` is adopted, under its attribute's name if it has none of its own."""
    if isinstance(found := find(reference), Lifecycle):
        return found
    return adopting.adopt(found, foreign.name_of_machine(found) or reference.rpartition(":")[2])


def is_file(reference: str) -> bool:
    return reference.lower().endswith((".toml", ".json"))


def find(reference: str) -> "Lifecycle[Any, Any, Any] | Machine":
    if is_file(reference):
        return read(reference).lifecycle()
    if ":" in reference:
        return _import(reference)
    if reference not in (builtin := builtin_machines()):
        fix = f"give a .toml or .json file, module:attribute, or one of {', '.join(builtin)}"
        if os.path.isfile(f"{reference.removesuffix('.py')}.py"):
            fix = f"add the name of the machine's variable, as in {reference}:ORDER"
        raise InvalidInput.of(f"{reference}: is not a machine", fix=fix)
    return builtin[reference]


def read(path: str) -> "definition.Definition":
    try:
        with open(path if os.path.exists(path) else path.replace("\\", "/"), "rb") as file:
            content = file.read(documents.MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput.of(f"{path}: cannot be read: {error.strerror}") from None
    return definition.read(content, path)


def _import(reference: str) -> "Lifecycle[Any, Any, Any] | Machine":
    found = imported(reference, "a machine")
    if not (isinstance(found, Lifecycle) or foreign.is_foreign(found)):
        raise InvalidInput.of(f"{reference}: is a {type(found).__name__}, not a Lifecycle or a transitions.Machine")
    return cast("Lifecycle[Any, Any, Any] | Machine", found)


def imported(reference: str, what: str, *, for_good: bool = False) -> object:
    """What `module:attribute` names. `for_good` leaves its folder on the path, for code that imports as it runs."""
    module, _, attribute = reference.rpartition(":")
    folder, path = _locate(module)
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):  # what the module prints is not our result
            return attrgetter(attribute)(_module(folder, path))
    except (DefinitionError, Unavailable):
        raise
    except (Exception, SystemExit) as error:
        fix = f"name a module that Python can import from this folder, and {what} in it"
        raise InvalidInput.of(f"{reference}: {type(error).__name__}: {error}", fix=fix) from error
    finally:
        if not for_good:
            sys.path.remove(folder)


def _locate(module: str) -> tuple[str, Path]:
    """The folder to import from, and the module's path without `.py`. People also give the path of its file."""
    here, path = Path.cwd(), Path(os.path.abspath(module.removesuffix(".py").replace("\\", "/")))
    return str(here if path.is_relative_to(here) else path.parent), path


def _module(folder: str, path: Path) -> ModuleType:
    """By its dotted name, so that it can be part of a package; or else from its file, whatever that is called."""
    parts, file = path.relative_to(folder).parts, f"{path}.py"
    importable = not any("." in part for part in parts) and parts[0] not in sys.stdlib_module_names
    namesake = getattr(sys.modules.get(".".join(parts)), "__file__", None)  # such as an older copy, in another folder
    if (importable and os.path.realpath(namesake or file) == os.path.realpath(file)) or not os.path.isfile(file):
        return import_module(".".join(parts))
    spec: Any = util.spec_from_file_location(file.replace(".", "_"), file)
    sys.modules[spec.name] = module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
