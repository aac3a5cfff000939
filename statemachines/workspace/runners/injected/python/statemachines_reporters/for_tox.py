"""tox clears the environment of its commands, so this hands the reporters on to them."""

from __future__ import annotations

from typing import Any

from . import job


def attach(api: Any) -> None:
    original = api.ToxEnv.environment_variables.fget

    def environment_variables(tox_env: Any) -> dict[str, str]:
        environment: dict[str, str] = original(tox_env)
        paths = environment.get("PYTHONPATH", "")
        if not job.Turn.taken and job.PYTHON_FOLDER not in paths:
            environment["PYTHONPATH"] = ":".join(filter(None, [job.PYTHON_FOLDER, paths]))
        return environment

    api.ToxEnv.environment_variables = property(environment_variables)
