"""A trial is what one finished run of a check showed, small enough to keep in the journal."""

from attrs import Factory, frozen

_CANNOT_EXECUTE = (126, 127)  # what a shell exits with for a program that it cannot find or run


@frozen(kw_only=True)
class Trial:
    exit_code: int
    results: str | None = None
    """Names its stored per-test results. None for a check that has only an exit code."""
    passes: int = 0
    failures: int = 0
    unloaded: int = 0
    """Those of the failures that are no test, but a file or package that did not load or compile."""
    skips: int = 0
    fault: str = ""
    found_none: bool = False
    programs: dict[str, str] = Factory(dict)
    """Fingerprints of the runner's own program."""
    wrote: tuple[str, ...] = ()
    """The ignored files that the run made or changed."""
    ignored: str | None = None
    """The inventory of the ignored files as the run left them."""

    @property
    def is_clean(self) -> bool:
        return (self.exit_code == 0 or self.found_none) and not self.failures and not self.fault

    @property
    def obstacle(self) -> str | None:
        """Why the check did not get as far as judging the source."""
        if self.passes or self.failures or self.skips:
            return None
        if self.exit_code in _CANNOT_EXECUTE:
            return f"it exited {self.exit_code}, so a program that it needs is missing or cannot run"
        return self.fault or None

    def __str__(self) -> str:
        if self.results is None:
            return f"exit code {self.exit_code}"
        return counts_in_words(self.passes, self.failures, self.skips, self.unloaded)


def counts_in_words(passes: int, failures: int, skips: int, unloaded: int) -> str:
    counts = f"{passes:,} passed, {failures - unloaded:,} failed, {skips:,} skipped"
    if not unloaded:
        return counts
    fault = f"{unloaded:,} {'suite' if unloaded == 1 else 'suites'} did not compile or load"
    return f"{fault}; {counts}" if passes or skips or failures > unloaded else f"{fault}, and no test ran"
