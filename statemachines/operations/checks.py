"""The project's checks, outside any task."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any, NamedTuple

from statemachines.evidence import custody, tolerance
from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, CheckSettings, is_test_suite, plain
from statemachines.evidence.comparison import Before, compare
from statemachines.evidence.policy import Settings
from statemachines.evidence.tally import Names, Tally
from statemachines.evidence.wording import listing
from statemachines.kernel import documents
from statemachines.kernel.documents import Name
from statemachines.kernel.errors import Blank, Command, InvalidInput, Reason, Refused
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Form,
    M,
    Progress,
    Service,
    verb,
)
from statemachines.operations.tasks.views import TestCounts
from statemachines.tasks.documents.contract import required_of
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.machines.job import JobState
from statemachines.tasks.model import NCCGS_EVIDENCE
from statemachines.workspace import jobs
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.paths import host_name
from statemachines.workspace.programs import missing_program
from statemachines.workspace.settings import PROJECT, label, render, setting, written
from statemachines.workspace.trials import Trials


class CheckView(NamedTuple):
    """One of the project's checks, as it is configured."""

    name: str
    required: bool
    """Whether every task that changes code must pass it."""
    command: tuple[str, ...] | None
    timeout_ms: int | None
    cwd: str | None
    env: dict[str, str]
    paths: tuple[str, ...]
    junit: str | None
    tolerated: tuple[str, ...]
    missing_program: str | None = None
    """The program that it runs, if that is not installed here."""


class CheckRun(NamedTuple):
    """The result of one check in `Checks.run`."""

    name: str
    status: JobState
    exit_code: int | None
    duration_ms: int
    tests: TestCounts | None
    failing: Names
    tolerated: Names
    log: str
    reasons: tuple[Reason, ...]


Named = Annotated[Name, Arg("NAME", form=Form.POSITIONAL)]


class Checks(Service[M]):
    """List, change and run the tests and linters that work must pass.

    A check is a named command in the project's settings. Those named `tests` or `tests.NAME` are test suites, which
    every task that changes code must pass.
    """

    @verb(Caller.READER, key="checks")
    def list(self) -> tuple[CheckView, ...]:
        """List the checks, and the failing tests that are tolerated.

        In a project that is not set up yet, it shows the checks that would be detected.
        """
        return self._views()

    def _views(self) -> tuple[CheckView, ...]:
        settings = self._settings()
        required, granted = required_of(Mode.IMPLEMENT, settings), self._tolerance()
        checks = {**settings.checks, **{name: CheckSettings() for name in required if name not in settings.checks}}
        return tuple(
            CheckView(
                name,
                name in required,
                c.command,
                c.timeout_ms,
                c.cwd,
                c.env,
                c.paths,
                c.junit,
                tuple(sorted(granted.tests_of(name))),
                missing_program(self._context.workspace.root, c),
            )
            for name, c in checks.items()
        )

    @verb(Caller.PERSON, key="checks")
    def add(
        self,
        name: Named,
        command: Annotated[Sequence[str], Arg("[-- COMMAND ARGS]", form=Form.POSITIONAL)] = (),
        *,
        timeout_ms: Annotated[int | None, Arg("N", "Its time limit, from 100 to 7,200,000. Default: 300,000.")] = None,
        also: Annotated[Sequence[str], Arg("NAME", "Another check that gets the same --timeout-ms.")] = (),
        folder: Annotated[
            str | None, Arg("FOLDER", "Where it runs, relative to the project's root.", flag="--cwd")
        ] = None,
        env: Annotated[
            Mapping[str, str] | None,
            Arg("NAME=VALUE", "An environment variable to set for it.", Form.PAIRS, takes=dict[str, str]),
        ] = None,
        paths: Annotated[
            Sequence[str], Arg("PATH", "Run it only for changes under this path, relative to the root.", flag="--path")
        ] = (),
        junit: Annotated[
            str | None, Arg("FILE", "The JUnit XML file that it writes, relative to where it runs.")
        ] = None,
        required: Annotated[
            bool | None,
            Arg(help="Whether every task must pass it. A new one is required.", flag="--required/--optional"),
        ] = None,
    ) -> tuple[CheckView, ...]:
        """Add a check, or change an existing one. Open tasks in this checkout are held to it too.

        When you change a check, the settings that you leave out stay as they are.

        \b
        statemachines checks add lint -- ruff check
        """
        given = {
            "command": command or None,
            "timeoutMs": timeout_ms,
            "cwd": folder,
            "env": env,
            "paths": paths or None,
            "junit": junit,
        }
        changes = {key: documents.dump(value) for key, value in given.items() if value is not None}
        documents.load(CheckSettings, changes, name)
        if operator := next((word for word in command if word in ("&&", "||", "|")), None):
            problem = f"command: runs without a shell, so {operator} would only be an argument"
            raise InvalidInput.of(problem, fix=f"add two checks, or write sh -c 'A {operator} B'")
        root = self._context.workspace.root
        if absent := [path for path in paths if not ({*"*?[{"} & {*path} or (root / plain(path)).exists())]:
            problem = f"path: {absent[0]} is not in the project, so the check would never run"
            raise InvalidInput.of(problem, fix="correct it, or write a pattern such as FOLDER/* for what is to come")
        is_new = name not in self._settings().checks
        if is_new and not command:
            raise InvalidInput.of(
                f"command: {name} is new, and needs one",
                fix=Command.of("checks", "add", name, "--", Blank("COMMAND"), by="person"),
            )
        if required is False and is_test_suite(name):
            raise InvalidInput.of(
                f"{name}: is a test suite, which every implementation task must pass", fix="give it another name"
            )
        if also and timeout_ms is None:
            raise InvalidInput.of("also: goes with --timeout-ms")
        document = self._document()
        document.setdefault("checks", {}).setdefault(name, {}).update(changes)
        for other in self._named(also) if also else ():
            document["checks"].setdefault(other.name, {})["timeoutMs"] = timeout_ms
        if not is_test_suite(name) and (required is not None or is_new):
            _require(document, name, required is not False)
        return self._save(document, [name, *also])

    @verb(Caller.PERSON, key="checks")
    def detect(self) -> tuple[CheckView, ...]:
        """Find the project's test suites again. They are saved as checks, replacing those with the same names."""
        found, document = evident_suites(self._context.workspace.root), self._document()
        for name, check in found.items():
            pinned = document.setdefault("checks", {}).get(name, {})
            document["checks"][name] = written(check) | {key: pinned[key] for key in pinned.keys() & {"timeoutMs"}}
        return self._save(document, [*found])

    @verb(Caller.PERSON, key="checks")
    def remove(self, name: Named) -> tuple[CheckView, ...]:
        """Remove a check. An open task that asked for it by name still needs it."""
        self._named([name])
        document = self._document()
        document.get("checks", {}).pop(name, None)
        _require(document, name, required=False)
        return self._save(document, [name])

    @verb(Caller.HOST, key="checks", unmet=lambda runs: (reason for run in runs for reason in run.reasons))
    def run(
        self,
        names: Annotated[Sequence[str], Arg("[NAME]...", form=Form.POSITIONAL)] = (),
        on_progress: Progress | None = None,
    ) -> tuple[CheckRun, ...]:
        """Run the required checks, or those that you name.

        A task that then starts on the same source reuses the results.
        """
        chosen = self._named(names)
        if unpinned := [check.name for check in chosen if not check.command]:
            fix = Command.of("checks", "add", unpinned[0], "--", Blank("COMMAND"), by="person")
            raise InvalidInput.of(*(f"{name}: has no command" for name in unpinned), fix=fix)
        self._context.ensure()
        pinned = self._settings().checks
        return tuple(self._run_one(check.name, pinned[check.name], on_progress) for check in chosen)

    def _run_one(self, name: str, check: CheckSettings, on_progress: Progress | None) -> CheckRun:
        """A check that `checks run` runs passes, apart from the failures that are tolerated."""
        workspace, exclude = self._context.workspace, (NCCGS_EVIDENCE,)
        trials, snapshot = Trials(workspace, workspace.root), workspace.snapshots.take(workspace.root, exclude)
        known, limit = self._tolerance().tests_of(name), check.timeout_ms or DEFAULT_TIMEOUT_MS
        spec = jobs.JobSpec(
            check.command or (), workspace.root, limit, exclude=exclude, check=check, tolerating=bool(known)
        )
        result = jobs.run(
            self._fresh_folder(name), spec, workspace, on_progress and (lambda *at: on_progress(name, *at))
        )
        trial, tally = result.trial, Tally(not_run=result.detail or result.ending)
        if trial and (observed := trials.observed(trial)):
            tally = Tally.of(compare(observed, Before(), known), known)
            if result.snapshot_after == snapshot:
                trials.remember(check, snapshot, trial)
        why = tally.not_run or (
            f"{tally.broken} failed" if trial and trial.failures else f"it exited {result.exit_code}"
        )
        reasons = () if tally.passes else (Reason("check-failed", f"{name}: {why}", f"read {result.log}"),)
        return CheckRun(
            name,
            JobState.FAIL if reasons else JobState.PASS,
            result.exit_code,
            result.duration_ms,
            TestCounts.of(trial),
            tally.broken,
            tally.tolerated,
            str(result.log),
            reasons,
        )

    def _fresh_folder(self, name: str) -> Path:
        """Only a check's latest log is kept."""
        runs = self._context.workspace.folder / "evidence" / "checks" / name
        runs.mkdir(parents=True, exist_ok=True)
        for old in runs.iterdir():
            if jobs.has_ended(old):
                shutil.rmtree(old, ignore_errors=True)
        return Path(mkdtemp(prefix="run-", dir=runs))

    def _named(self, names: Sequence[str]) -> Sequence[CheckView]:
        """The project has a check with that name."""
        known = {check.name: check for check in self._views()}
        if unknown := [name for name in names if name not in known]:
            fix = (
                f"the checks are {listing(known)}"
                if known
                else Command.of("checks", "add", Blank("NAME"), "--", Blank("COMMAND"), by="person")
            )
            raise Refused(*(Reason.mended_by("not-found", f"there is no check {name}", fix) for name in unknown))
        return [known[name] for name in names] or [check for check in known.values() if check.required]

    def _settings(self) -> Settings:
        workspace = self._context.workspace
        return Settings(checks=evident_suites(workspace.root)) if workspace.is_new else workspace.settings()

    def _tolerance(self) -> tolerance.Tolerance:
        project = self._context.workspace.checkout_ids(self._context.workspace.main_root, host_name())[0]
        return tolerance.tolerated(self._context.journal, project)

    def _document(self) -> dict[str, Any]:
        self._context.ensure()
        self._context.workspace.settings()  # a malformed file is named, and never written over
        files = self._context.workspace.settings_files
        return files.parse(PROJECT) if files.read(PROJECT) else {}

    def _save(self, document: dict[str, Any], names: Sequence[str]) -> tuple[CheckView, ...]:
        """The change is a person's, so it is adopted at once. Anything else that a worker changed stays disputed."""
        documents.load(Settings, document, label(PROJECT))
        workspace, files = self._context.workspace, self._context.workspace.settings_files
        before, was = files.contents(), files.fingerprints()
        files.replace(before, before | {PROJECT: render(document)})
        now = files.fingerprints()
        keys = {*custody.differing(was, now), *(setting(PROJECT, f"checks.{name}") for name in names)}
        place = workspace.checkout_ids(workspace.root, host_name())[0]
        self._context.journal.atomically(
            lambda ledger: custody.tell(ledger, place, custody.Adopt(tuple(sorted(keys)), now))
        )
        return self._views()


def _require(document: dict[str, Any], name: str, required: bool) -> None:
    others = [other for other in document.get("requiredChecks", ()) if other != name]
    if required != (name in document.get("requiredChecks", ())):
        document["requiredChecks"] = [*others, name] if required else others
