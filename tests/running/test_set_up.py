import pytest

from statemachines.evidence.checks import CheckSettings
from statemachines.workspace.detection.preparation import evident_steps

NEEDY = '{"devDependencies": {"jest": "29"}}'


@pytest.mark.parametrize(
    ("files", "command", "cwd", "wanted"),
    [
        ({}, "pytest", None, []),
        (
            {},
            "uv run --frozen --group test python -m pytest",
            None,
            [("uv run --frozen --group test python -c pass", "")],
        ),
        ({}, "uv run --extra dev pytest -q", None, [("uv run --extra dev python -c pass", "")]),
        ({"poetry.lock": ""}, "poetry run pytest", None, [("poetry install --no-interaction", "")]),
        ({}, "poetry run pytest", None, []),
        (
            {"pnpm-lock.yaml": "", "app/package.json": NEEDY},
            "pnpm test",
            "app",
            [("pnpm install --frozen-lockfile", "")],
        ),
        ({"app/package-lock.json": ""}, "npm test", "app", [("npm ci --no-audit --no-fund", "app")]),
        ({"package.json": NEEDY}, "npm test", None, [("npm install --no-package-lock --no-audit --no-fund", "")]),
        ({"package.json": "{}"}, "npm test", None, []),
        ({"go.sum": ""}, "go test ./...", None, [("go mod download", "")]),
        ({".gitmodules": ""}, "make test", None, [("git submodule update --init --recursive", "")]),
    ],
)
def test_set_up_follows_from_a_checks_tool(tmp_path, files, command, cwd, wanted):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    steps = evident_steps(tmp_path, [CheckSettings(tuple(command.split()), cwd=cwd)] * 2)
    assert [(" ".join(step.command), step.folder) for step in steps] == [(c, tmp_path / at) for c, at in wanted]
