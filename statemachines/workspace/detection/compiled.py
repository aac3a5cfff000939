"""Suites of the languages whose build tool also runs the tests."""

import os
import posixpath
import re
from collections.abc import Iterator

from statemachines.evidence.formats import strings
from statemachines.workspace.detection.tree import Command, Suite, Tree, is_aside, is_within, lineage, relative

_RUST, _GO_TEST = re.compile(r"\.rs$"), re.compile(r"_test\.go$")
_RUST_TEST = re.compile(r"#\[(\w+::)*\w*test\b|cfg\(test\)|//[/!] ```")
_GO_USE = re.compile(r"^\s*use\s*(?:\(([^)]*)\)|(\S+))", re.MULTILINE)
_JVM_TEST = re.compile(r"(^|/)(src/(\w+T|t)est|tests?)/.*\.(java|kt|groovy|scala|clj)$")
_GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_OTHERS: dict[str, tuple[Command, re.Pattern[str]]] = {
    "mix.exs": (("mix", "test"), re.compile(r"_test\.exs$")),
    "Package.swift": (("swift", "test"), re.compile(r"Tests?/.*\.swift$")),
    ".rspec": (("bundle", "exec", "rspec"), re.compile(r"_spec\.rb$")),
}


def cargo_suites(tree: Tree) -> Iterator[Suite]:
    manifests = {folder: tree.document(folder, "Cargo.toml") for folder in tree.projects("Cargo.toml")}

    def is_member(crate: str) -> bool:
        """Cargo builds no crate inside a workspace by itself, unless the workspace excludes it."""
        return "workspace" not in manifests[crate] and any(
            not any(is_within(relative(crate, outer), posixpath.normpath(path)) for path in excluded)
            for outer in lineage(crate)[1:]
            if "workspace" in manifests.get(outer, {})
            for excluded in [strings(manifests[outer], "workspace", "exclude")]
        )

    roots = [crate for crate in manifests if not is_member(crate)]
    for folder in roots:
        command = ("cargo", "test", "--workspace") if "workspace" in manifests[folder] else ("cargo", "test")
        has_tests = any(_RUST_TEST.search(tree.text(path)) for path in tree.owned(folder, _RUST, roots))
        yield Suite(folder, "cargo", command, has_tests)


def go_suites(tree: Tree) -> Iterator[Suite]:
    """`./...` stops at the edge of a module, so each module is named."""
    modules, every_module = tree.projects("go.mod"), tree.holding("go.mod")
    tested = {module for module in modules if any(tree.owned(module, _GO_TEST, every_module))}
    workspaces, alone = tree.projects("go.work"), list(modules)
    for folder in workspaces:
        listed = _GO_USE.findall(re.sub(r"//.*", "", tree.text(folder, "go.work")))
        used = {posixpath.normpath(path.strip('"`')) for each in listed for path in "".join(each).split()}
        if members := [module for module in alone if relative(module, folder) in used]:
            packages = [f"./{relative(module, folder)}/...".replace("././", "./") for module in members]
            yield Suite(folder, "go", ("go", "test", *packages), not tested.isdisjoint(members))
            alone = [module for module in alone if module not in members]
    for module in alone:
        left_out = any(is_within(module, folder) for folder in workspaces)
        yield Suite(module, "go", ("go", "test", "./..."), module in tested, (("GOWORK", "off"),) * left_out)


def jvm_suites(tree: Tree) -> Iterator[Suite]:
    """A project that has both builds is tested by Gradle, unless only Maven has its wrapper."""
    gradle = tree.projects("gradlew", "build.gradle", "build.gradle.kts", *_GRADLE_SETTINGS)
    builds: dict[str, tuple[str, Command]] = {}
    for folder in gradle:
        has_settings = any(tree.has(folder, name) for name in _GRADLE_SETTINGS)
        if (has_settings or builds.keys().isdisjoint(lineage(folder))) and not folder.endswith("buildSrc"):
            builds[folder] = "gradle", (*_launcher(tree, folder, "gradlew", "gradle"), "test", "--no-daemon")
    poms = tree.projects("pom.xml", "mvnw")
    modules = {
        posixpath.normpath(posixpath.join(folder, module.removesuffix("pom.xml")))
        for folder in poms
        for module in re.findall(r"<module>\s*([^<]*?)\s*</module>", tree.text(folder, "pom.xml"))
    }
    for folder in poms:
        if folder not in modules and (
            folder not in gradle or (tree.has(folder, "mvnw") and not tree.has(folder, "gradlew"))
        ):
            builds[folder] = "maven", (*_launcher(tree, folder, "mvnw", "mvn"), "test")
    for folder, (label, command) in builds.items():
        yield Suite(folder, label, command, any(tree.owned(folder, _JVM_TEST, builds)))


def other_suites(tree: Tree) -> Iterator[Suite]:
    for manifest, (command, test_file) in _OTHERS.items():
        for folder in (folders := tree.projects(manifest)):
            if set(folders).isdisjoint(lineage(folder)[1:]):
                yield Suite(folder, command[0], command, any(tree.owned(folder, test_file, ())))
    solutions = [posixpath.split(path) for path in tree.under("") if path.endswith((".sln", ".slnx"))]
    for folder, name in dict(reversed(solutions)).items():
        if not is_aside(folder) and dict(solutions).keys().isdisjoint(lineage(folder)[1:]):
            has_tests = any(tree.owned(folder, re.compile(r"(?i)(test|spec).*\.(cs|fs|vb)proj$"), ()))
            yield Suite(folder, "dotnet", ("dotnet", "test", name), has_tests)


def _launcher(tree: Tree, folder: str, wrapper: str, installed: str) -> Command:
    for outer in lineage(folder):
        if tree.has(outer, wrapper):
            path = f"{relative(outer, folder)}/{wrapper}"
            return (path,) if os.access(tree.root / outer / wrapper, os.X_OK) else ("sh", path)
    return (installed,)
