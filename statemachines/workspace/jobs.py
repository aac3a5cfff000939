"""Check jobs: commands that run under a detached supervisor, so that they outlive their caller and never a limit.

A job is its folder. The supervisor holds a lock there for as long as it lives, and leaves one result, which never
changes. So any process can tell a running job from a finished one and from one whose supervisor was killed.
"""

import marshal
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from attrs import Factory, asdict, evolve, field, frozen

from statemachines.deferring import deferred
from statemachines.evidence.checks import CheckSettings, plain
from statemachines.evidence.trial import Trial
from statemachines.kernel import codec
from statemachines.kernel.errors import Reason, Unavailable
from statemachines.workspace import evidence, paths
from statemachines.workspace.bytecode import drop_stale_bytecode
from statemachines.workspace.environment import check_environment
from statemachines.workspace.foreign import foreign_code
from statemachines.workspace.inherited import inherited
from statemachines.workspace.logs import log_tail as log_tail
from statemachines.workspace.order import LOCK, LOG, PID, REPORTS, RESULT, STOP, Launch, Order
from statemachines.workspace.programs import runner_programs
from statemachines.workspace.publishing import publish
from statemachines.workspace.root import Workspace
from statemachines.workspace.runners.launch import instrument
from statemachines.workspace.sandbox import Sandbox, variables_within

if TYPE_CHECKING:
    from statemachines.workspace import processes
else:
    globals().update(deferred(__package__, "processes"))

if sys.platform != "win32":
    import fcntl

Ending = Literal["exited", "timed-out", "not-started", "stopped", "lost"]

STOP_SECONDS = 10.0
"""How long `stop` waits for the supervisor before it ends the job without it."""

_JOB, _OWN_LOG = "job.json", "supervisor.log"
_SUPERVISE = "import sys; sys.path += sys.argv[3:]; from statemachines.workspace.supervisor import main; main()"
_OVERDUE_SECONDS = 900  # past its timeout, after which a job on another host cannot be alive


@frozen(kw_only=True)
class JobSpec:
    command: tuple[str, ...] = field(kw_only=False)
    checkout: Path = field(kw_only=False)
    timeout_ms: int = field(kw_only=False)
    exclude: tuple[str, ...] = ()
    """What the snapshot after the run leaves out."""
    measurements: dict[str, Path] = Factory(dict)
    afterwards: tuple[str, ...] = ()
    """A command for the supervisor to run in the project's root once the result is on disk."""
    max_log_bytes: int = 8 * 2**30
    """Past this the job is stopped: a check that prints in a loop would fill the disk long before its timeout."""
    check: CheckSettings = CheckSettings()
    """Its folder, variables and report."""
    copy_of: str | None = None
    """A snapshot to run on, in a scratch copy, in place of the checkout as it is."""
    sandbox: Sandbox | None = None
    original: Path | None = None
    """What `checkout` is itself a scratch copy of, and borrows its tools from."""
    tolerating: bool = False
    """Some failures are tolerated, so the runners exit with 0 for failed tests, and the rest of the check runs."""


@frozen(kw_only=True)
class JobResult:
    ending: Ending
    exit_code: int | None
    detail: str
    duration_ms: int
    log: Path
    log_sha256: str
    snapshot_after: str | None
    captured: dict[str, Path]
    """Copies of those measurement files that this run wrote."""
    trial: Trial | None = None
    """What it showed, if it exited."""
    in_a_copy: bool = False


@frozen
class PreparedJob:
    _orders: IO[bytes]
    _order: Order

    def start(self) -> None:
        with suppress(BrokenPipeError), self._orders:  # a dead supervisor reads as a lost job
            self._orders.write(marshal.dumps({**self._order}))


@frozen
class _Job:
    host: str
    marker: str
    prepared_at: float
    timeout_ms: int
    scratch: str | None = None
    """A temporary folder, for its copy of the source and for what it may write in a sandbox."""


@contextmanager
def prepare(folder: Path, spec: JobSpec, workspace: Workspace) -> Iterator[PreparedJob]:
    """The job reads as running from here on. Record it, then `start` it: otherwise it ends as not started."""
    require_posix()
    folder = folder.absolute()
    marker = f"STATEMACHINES_JOB_{os.urandom(8).hex()}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("xb") as lock, (folder / _OWN_LOG).open("wb") as own_log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / LOG).touch()
        launcher = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SUPERVISE, folder, str(lock.fileno()), *_import_path()],
            stdin=subprocess.PIPE,
            stdout=own_log,
            stderr=own_log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    with launcher:  # what follows overlaps with the supervisor's start-up
        assert launcher.stdin is not None
        needs_room = spec.copy_of or spec.sandbox
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="statemachines-")) if needs_room else None
        job = _Job(paths.host_name(), marker, time.time(), spec.timeout_ms, scratch)
        evidence.write(folder / _JOB, codec.dumps(asdict(job)))
        try:
            yield PreparedJob(launcher.stdin, _order(folder, spec, job, workspace))
        except BaseException:
            _clear_away(job)
            raise


def require_posix() -> None:
    """Checks run on a POSIX system, such as Linux or macOS, and not on Windows itself."""
    if sys.platform == "win32":
        raise Unavailable(Reason("platform-unsupported", "checks cannot run on Windows itself", "use WSL"))


def _order(folder: Path, spec: JobSpec, job: _Job, workspace: Workspace) -> Order:
    original = checkout = spec.checkout.absolute()
    check, snapshots = evolve(spec.check, command=spec.command), workspace.snapshots
    if job.scratch and spec.copy_of:
        checkout = snapshots.restore_within(spec.copy_of, Path(job.scratch), original)
    drop_stale_bytecode(checkout)
    cwd, in_place = checkout / plain(check.cwd or "."), spec.copy_of is None and checkout.is_dir()
    environment = {**check_environment(checkout, check, original if spec.copy_of else spec.original), job.marker: "1"}
    (folder / REPORTS).mkdir()
    launch = instrument(spec.command, checkout, cwd, environment, check.junit, folder / REPORTS, spec.tolerating)
    return Order(
        launch=_confined(launch, spec.sandbox, job, check) if spec.sandbox and cwd.is_dir() else launch,
        objection=foreign_code(checkout, check, environment) if in_place else None,
        marker=job.marker,
        checkout=str(checkout),
        cwd=str(cwd),
        timeout_ms=spec.timeout_ms,
        max_log_bytes=spec.max_log_bytes,
        exclude=list(spec.exclude),
        measurements={name: str(checkout / path) for name, path in spec.measurements.items()},
        programs=runner_programs(checkout, check, environment) if in_place else {},
        ignored=snapshots.take_ignored(checkout, spec.exclude) if in_place else None,
        copy_of=spec.copy_of,
        scratch=job.scratch,
        root=str(workspace.root),
        state_dir=str(workspace.state_dir),
        journal_file=workspace.journal_file,
        afterwards=list(spec.afterwards),
    )


def _confined(launch: Launch, sandbox: Sandbox, job: _Job, check: CheckSettings) -> Launch:
    checkout, temporary = Path(launch["checkout"]), Path(job.scratch or "", ".tmp")
    temporary.mkdir()
    own = variables_within(checkout, temporary, sandbox.granted)
    inside = launch["environment"] | {name: value for name, value in own.items() if name not in check.env}
    outside = inherited() | {job.marker: "1"}
    rights = sandbox.granted.at_work_in(checkout, temporary, Path(launch["reports"]))
    command = sandbox.around(launch["command"], inside, outside, rights)
    return {**launch, "command": command, "environment": outside}


def trial_from(stored: dict[str, Any]) -> Trial:
    return Trial(**{**stored, "wrote": tuple(stored["wrote"])})


def run(
    folder: Path, spec: JobSpec, workspace: Workspace, on_progress: Callable[[float, str], object] | None = None
) -> JobResult:
    """Run a job that no journal knows of. It ends if its caller is interrupted."""
    with prepare(folder, spec, workspace) as job:
        job.start()
    try:
        wait(folder, None, on_progress)
    finally:
        result = stop(folder)
    return result


def has_ended(folder: Path) -> bool:
    return (folder / RESULT).exists()


def poll(folder: Path, *, clear_up: bool = True) -> JobResult | None:
    """The job's result, or None while it runs. Without `clear_up`, a lost job's processes and files are left alone."""
    if result := _result(folder):
        return result
    job = _job(folder)
    if job and _may_be_alive(folder, job):
        return None
    return _result(folder) or (_end if clear_up else _bare_result)(
        folder, "lost", "its supervisor ended without a result"
    )


def wait(
    folder: Path, timeout_ms: int | None = None, on_progress: Callable[[float, str], object] | None = None
) -> JobResult | None:
    """The result, or None if `timeout_ms` passes first. Each second, `on_progress(seconds, last log line)`."""
    began, reported = time.monotonic(), 0
    while (result := poll(folder)) is None:
        elapsed = time.monotonic() - began
        if timeout_ms is not None and elapsed * 1000 >= timeout_ms:
            break
        if on_progress and int(elapsed) > reported:
            reported = int(elapsed)
            on_progress(elapsed, log_tail(folder, 1))
        time.sleep(min(0.002 + elapsed / 100, 0.05))
    return result


def stop(folder: Path) -> JobResult:
    """End the job and all its processes. A job that has already ended keeps its result."""
    if result := poll(folder):
        return result
    (folder / STOP).touch()
    return wait(folder, int(STOP_SECONDS * 1000)) or _end(folder, "stopped", "its supervisor did not answer")


def _import_path() -> list[str]:
    """The supervisor skips `site`, to start sooner, and finds what it needs where we did."""
    return [*(os.path.abspath(entry) for entry in sys.path if entry), str(Path(__file__).parents[2])]


def _job(folder: Path) -> _Job | None:
    try:
        return _Job(**codec.loads((folder / _JOB).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _result(folder: Path) -> JobResult | None:
    try:
        stored = codec.loads((folder / RESULT).read_bytes())
        captured = {name: folder / file for name, file in stored.pop("captured").items()}
        trial = stored.pop("trial", None)
        return JobResult(**stored, trial=trial and trial_from(trial), log=folder / LOG, captured=captured)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError):
        return _bare_result(folder, "lost", "its result is damaged")


def _bare_result(folder: Path, ending: Ending, detail: str) -> JobResult:
    return JobResult(
        ending=ending,
        exit_code=None,
        detail=detail,
        duration_ms=0,
        log=folder / LOG,
        log_sha256=evidence.sha256_of(folder, LOG) or "",
        snapshot_after=None,
        captured={},
    )


def _may_be_alive(folder: Path, job: _Job) -> bool:
    if job.host != paths.host_name():  # shared storage may not carry locks between hosts
        return time.time() < job.prepared_at + job.timeout_ms / 1000 + _OVERDUE_SECONDS
    try:
        with (folder / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


def _clear_away(job: _Job) -> None:
    if job.scratch and job.host == paths.host_name():
        shutil.rmtree(job.scratch, ignore_errors=True)


def _end(folder: Path, ending: Ending, detail: str) -> JobResult:
    """Do what the supervisor did not: end the processes and leave a result."""
    if (job := _job(folder)) is None:
        return _bare_result(folder, "lost", f"its records in {folder} are gone")
    if job.host == paths.host_name():
        processes.end_all(lambda: processes.of_job(job.marker, processes.session_in(folder / PID)))
    _clear_away(job)
    last_words = (evidence.read(folder, _OWN_LOG) or b"").decode(errors="replace").splitlines()[-1:]
    with suppress(OSError):  # a full disk may be what ended the supervisor
        publish(folder, ending, None, ": ".join([detail, *last_words]))
    return _result(folder) or _bare_result(folder, ending, detail)
