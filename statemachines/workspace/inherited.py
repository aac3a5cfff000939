"""The caller's variables, without those that aim git elsewhere or change which tests run and how."""

import os
import re

_DROPPED = re.compile(
    r"""GIT_(DIR|WORK_TREE|INDEX_FILE|INDEX_VERSION|COMMON_DIR|NAMESPACE|PREFIX|GRAFT_FILE|SHALLOW_FILE|QUARANTINE_PATH
            |(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|CEILING_DIRECTORIES|IMPLICIT_WORK_TREE|INTERNAL_SUPER_PREFIX
            |NO_REPLACE_OBJECTS|REPLACE_REF_BASE|CONFIG|CONFIG_PARAMETERS|ATTR_SOURCE)
    | PYTEST_(ADDOPTS|PLUGINS|CURRENT_TEST|VERSION|DISABLE_PLUGIN_AUTOLOAD|XDIST_(WORKER|WORKER_COUNT|TESTRUNUID))
    | PYTHON(OPTIMIZE|INSPECT|WARNINGS|SAFEPATH) | TOXENV | TOX_SKIP_ENV | NOXSESSION | HYPOTHESIS_PROFILE
    | UV_(NO_SYNC|NO_EDITABLE|NO_DEV|NO_PROJECT|NO_DEFAULT_GROUPS|NO_GROUP|PROJECT|WORKING_DIR|WORKING_DIRECTORY)
    | NODE_TEST_\w+ | JEST_WORKER_ID | VITEST(_(WORKER_ID|POOL_ID|MODE))? | MOCHA_OPTIONS | UPDATE_SNAPSHOTS? | INIT_CWD
    | (?i:p?npm_config_(ignore.scripts|script.shell|if.present|workspaces?|include.workspace.root|local.prefix|filter
            |node.options|dry.run)) | npm_(package|lifecycle)_\w+
    | CARGO_TARGET_\w+_RUNNER | CARGO_PROFILE_\w+_(DEBUG_ASSERTIONS|OVERFLOW_CHECKS) | NEXTEST_PROFILE
    | INSTA_(UPDATE|FORCE_PASS) | UPDATE_EXPECT | BLESS | SPEC_OPTS | GTEST_(FILTER|TOTAL_SHARDS|SHARD_INDEX)
    | MAKEFLAGS | GNUMAKEFLAGS | MFLAGS | MAKEFILES | BASH_ENV | MAVEN_BASEDIR | STATEMACHINES_CHECKOUTS""",
    re.VERBOSE,
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|\S)+"""
_SET_TO = f"(={_VALUE})?"
_JAVA = rf"-D(skip\w*|test|it\.test|(excludedG|g)roups|testFailureIgnore|(maven\.test|surefire|test)\.[\w.]+){_SET_TO}"
# These also carry what a machine needs, such as memory limits and proxies, so only some options go.
_DROPPED_OPTIONS = {
    "GOFLAGS": rf"--?(test\.)?(run|skip|short|list|count|exec|failfast|overlay|modfile|tags|bench|fuzz|n|c){_SET_TO}",
    "NODE_OPTIONS": rf"(--test-(name-pattern|skip-pattern|shard|reporter[\w-]*)|--require|-r|--import)[= ]{_VALUE}"
    r"|--test-(only|update-snapshots)|--inspect\S*|--watch",
    "MAVEN_ARGS": rf"{_JAVA}|(-pl|--projects|-f|--file|-rf|--resume-from)[= ]{_VALUE}"
    "|-fn|--fail-never|-N|--non-recursive",
    **dict.fromkeys(("MAVEN_OPTS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"), _JAVA),
}


def inherited() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)}
    for name in _DROPPED_OPTIONS.keys() & environment.keys():
        if kept := re.sub(rf"(^|\s+)({_DROPPED_OPTIONS[name]})(?!\S)", "", environment.pop(name)).strip():
            environment[name] = kept
    return environment
