"""What a write path covers. Paths here are resolved, and start at the checkout's root."""

import posixpath
from collections.abc import Iterable, Iterator
from itertools import accumulate

_LOCKFILES = {
    "Cargo.toml": ("Cargo.lock",),
    "Gemfile": ("Gemfile.lock",),
    "Package.swift": ("Package.resolved",),
    "Pipfile": ("Pipfile.lock",),
    "build.gradle": ("gradle.lockfile",),
    "build.gradle.kts": ("gradle.lockfile",),
    "composer.json": ("composer.lock",),
    "deno.json": ("deno.lock",),
    "go.mod": ("go.sum", "go.work.sum"),
    "go.work": ("go.work.sum",),
    "mix.exs": ("mix.lock",),
    "package.json": (
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
        "bun.lockb",
    ),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pixi.lock"),
}


def within(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies under it, by whole components."""
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def covers(owned: str, path: str, ignore_case: bool = False) -> bool:
    """Whether whoever may write `owned` may write `path`. A manifest brings its lockfile, also a workspace's."""
    fold = str.casefold if ignore_case else str
    if within(fold(owned), fold(path)):
        return True
    folder, name = posixpath.split(path)
    return name in _LOCKFILES.get(posixpath.basename(owned), ()) and within(fold(folder or "."), fold(owned))


def overlap(one: str, other: str, ignore_case: bool = False) -> bool:
    return covers(one, other, ignore_case) or covers(other, one, ignore_case)


def inside(scope: Iterable[str], paths: Iterable[str], ignore_case: bool = False) -> tuple[str, ...]:
    """Those of the changed `paths` that `scope` covers, with the lockfiles of the manifests among them."""
    owned, changed, fold = tuple(scope), tuple(paths), str.casefold if ignore_case else str
    folded = set(map(fold, owned))  # a scope may name thousands of files
    covered = {path for path in changed if not folded.isdisjoint(_and_its_folders(fold(path)))}
    manifests = {path for path in (*owned, *covered) if posixpath.basename(path) in _LOCKFILES}
    return tuple(p for p in changed if p in covered or any(covers(one, p, ignore_case) for one in manifests))


def _and_its_folders(path: str) -> Iterator[str]:
    yield "."
    yield from accumulate(path.split("/"), "{}/{}".format)


def outside(scope: Iterable[str], paths: Iterable[str], ignore_case: bool = False) -> tuple[str, ...]:
    changed = tuple(paths)
    covered = set(inside(scope, changed, ignore_case))
    return tuple(path for path in changed if path not in covered)
