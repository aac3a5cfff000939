"""What tools leave in a checkout, known by name: dependencies, caches, build output, logs and editors' state."""

import os
import re
from collections.abc import Collection
from enum import Enum, auto
from fnmatch import translate

from statemachines.workspace.project_files import content_of
from statemachines.workspace.source.listing import TOOL_CACHES


class Kind(Enum):
    DEPENDENCIES = auto()
    OUTPUT = auto()
    """Also caches, logs, and the state of editors and agents."""
    GENERATED = auto()
    """Output that the source needs beside it in order to run, such as a compiled extension."""
    OTHER = auto()


def _any_of(patterns: str) -> re.Pattern[bytes]:
    return re.compile("|".join(map(translate, patterns.split())).encode())


_TOOL_CACHE = _any_of(" ".join(pattern.rstrip("/") for pattern in TOOL_CACHES if not pattern.startswith("**")))
_FOLDERS = {
    Kind.DEPENDENCIES: _any_of(
        "node_modules bower_components jspm_packages .yarn .pnpm-store .bundle Pods Carthage __pypackages__ .eggs"
        " .pixi .terraform elm-stuff"
    ),
    Kind.GENERATED: _any_of("*.egg-info *.dist-info"),
    Kind.OUTPUT: _any_of(
        ".cache .*[-_]cache _build .build cmake-build-* CMakeFiles bazel-* zig-out dist-newstyle .stack-work"
        " DerivedData .gradle .kotlin .dart_tool .next .nuxt .output .svelte-kit .astro .angular .turbo .vite .nx"
        " .vercel .wrangler .docusaurus .expo storybook-static _site .godot .direnv .ipynb_checkpoints .benchmarks"
        " htmlcov .nyc_output test-results playwright-report .pytype .pyre"
        " .idea .vscode .vs .fleet .zed .history .settings xcuserdata .claude .codex .cursor .gemini .serena .aider*"
    ),
}
# People give these names to folders of source, too.
_AMBIGUOUS_FOLDERS = {
    Kind.DEPENDENCIES: _any_of("vendor deps"),
    Kind.OUTPUT: _any_of(
        "build build-* Build Builds dist out target bin obj coverage log logs tmp temp cache"
        " Library Logs Temp UserSettings Binaries Intermediate Saved DerivedDataCache"
    ),
}
_FILES = {
    Kind.GENERATED: _any_of(
        "*.so *.so.[0-9]* *.pyd *.dylib *.dll *.node .pnp.* Cargo.lock package-lock.json yarn.lock pnpm-lock.yaml"
        " bun.lock* uv.lock poetry.lock pdm.lock Pipfile.lock Gemfile.lock composer.lock go.work.sum"
    ),
    Kind.OUTPUT: _any_of(
        "*.log *.log.[0-9]* nohup.out *.pid *.tmp *.py[co] *.[oa] *.obj *.class *.exe *.pdb *.tsbuildinfo *.[cj]s*.map"
        " *.gcda *.gcno *.prof *.profraw *.lcov lcov.info coverage.xml coverage.json cov*.out c.out junit*.xml"
        " .*cache .dmypy.json .*.sw[a-p] *~ .#* #*# *.iml Thumbs.db .aider* CLAUDE.local.md"
    ),
}
_PROJECT_FILE = _any_of(
    "pyproject.toml setup.py setup.cfg package.json Cargo.toml go.mod pom.xml build.gradle* build.sbt CMakeLists.txt"
    " Makefile meson.build Gemfile composer.json mix.exs pubspec.yaml Package.swift *.??proj *.sln *.uproject conf.py"
)
_CODE = _any_of("*.py *.[jt]s *.[jt]sx *.[cm]js *.go *.rs *.java *.kt *.rb *.php *.cs *.swift *.[ch] *.cc *.cpp *.ex")


def is_tool_cache(base_name: bytes) -> bool:
    """These are not source whatever the ignore rules say."""
    return _TOOL_CACHE.match(base_name) is not None


def is_environment(folder: bytes) -> bool:
    is_virtualenv = os.path.isfile(folder + b"/pyvenv.cfg") and os.path.lexists(folder + b"/bin/python")
    return is_virtualenv or os.path.isfile(folder + b"/conda-meta/history")


def is_tagged_cache(folder: bytes) -> bool:
    return os.path.isfile(folder + b"/CACHEDIR.TAG")


def is_binary(path: bytes) -> bool:
    """A compiled program, such as `go build` leaves under the name of its folder."""
    is_program = os.access(path, os.X_OK) and not os.path.islink(path)
    return is_program and content_of(path, 4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")


def is_package(files: Collection[bytes]) -> bool:
    """Whether a folder with these files holds code and is not the top of a project, where tools put their output."""
    return any(map(_CODE.match, files)) and not any(map(_PROJECT_FILE.match, files))


def kind_of_file(base_name: bytes) -> Kind:
    return _look_up(base_name, _FILES)


def is_output(path: str) -> bool:
    """Whether a file has a name that tools give, such as `coverage.xml`."""
    return kind_of_file(os.fsencode(os.path.basename(path))) is Kind.OUTPUT


def kind_of_folder(base_name: bytes) -> Kind:
    return _look_up(base_name, _FOLDERS)


def likely_kind_of_folder(base_name: bytes) -> Kind:
    """For a folder that neither holds source nor lies in a package."""
    return _look_up(base_name, _AMBIGUOUS_FOLDERS)


def _look_up(base_name: bytes, table: dict[Kind, re.Pattern[bytes]]) -> Kind:
    return next((kind for kind, names in table.items() if names.match(base_name)), Kind.OTHER)
