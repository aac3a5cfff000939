"""Maven and Gradle work offline here, from the jars that Debian packages."""

import pytest

pytestmark = pytest.mark.runners

PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3", "jar": "3.3.0", "install": "2.4"}
PARENT = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version>"
MIXED = """
    @Test public void fails() { Assert.fail(); }
    @Test public void passes() {}
    @Ignore @Test public void later() {}
"""
PASSES = "@Test public void passes() {}"
EXITS = "@Test public void passes() { System.exit(0); }"


def java(module, body):
    source = f"package shop; import org.junit.*; public class TillTest {{ {body} }}"
    return {f"{module}/src/test/java/shop/TillTest.java": source}


def pom(body):
    return f"<project><modelVersion>4.0.0</modelVersion>{body}</project>"


def dependency(group, artifact, version):
    coordinates = f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
    return f"<dependencies><dependency>{coordinates}</dependency></dependencies>"


@pytest.fixture
def maven(project, tmp_path):
    plugins = "".join(
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        for name, version in PLUGINS.items()
    )
    parent = f"""{PARENT}<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
        </properties>{dependency("junit", "junit", "4.x")}<build><plugins>{plugins}</plugins></build>"""
    project.write(
        {
            "pom.xml": pom(parent),
            "a/pom.xml": pom(f"<parent>{PARENT}</parent><artifactId>a</artifactId>"),
            "b/pom.xml": pom(f"<parent>{PARENT}</parent><artifactId>b</artifactId>{dependency('shop', 'a', 1)}"),
        }
    )
    project.sh("cp -rs /usr/share/maven-repo ../jars")  # Maven writes to its repository
    return ["mvn", "--offline", "-q", f"-Dmaven.repo.local={tmp_path / 'jars'}", "test"]


def test_maven_tests_every_module_and_ignores_old_reports(project, maven):
    project.write(java("a", MIXED) | java("b", PASSES))
    checked = project.check(*maven)
    assert checked.outcomes == {
        "a shop.TillTest.fails": "failed",
        "a shop.TillTest.passes": "passed",
        "a shop.TillTest.later": "skipped",
        "b shop.TillTest.passes": "passed",
    }
    assert checked.case("b shop.TillTest.passes")[3:] == ("b/shop.TillTest", "b/src/test/java/shop/TillTest.java")
    assert checked.exit_code == 1

    project.write(java("a", PASSES) | java("b", "not Java"))
    assert project.check(*maven).outcomes == {"a shop.TillTest.passes": "passed", ".": "unloaded"}

    project.write(java("b", EXITS))
    assert project.check(*maven).outcomes == {"a shop.TillTest.passes": "passed", ".": "unloaded"}


@pytest.mark.parametrize(("goal", "is_barred"), [("package", False), ("install", True)])
def test_a_tolerated_failure_bars_the_later_modules_of_a_build_that_publishes(project, maven, goal, is_barred):
    project.write(java("a", MIXED) | java("b", PASSES))
    checked = project.check(*maven[:-1], goal, tolerating=True)
    assert (checked.results.barred, checked.exit_code != 0) == (is_barred, is_barred)
    assert ("b shop.TillTest.passes" in checked.outcomes) is not is_barred


def test_gradle_runs_every_task_each_time(project, tmp_path):
    build = """
        subprojects {
            apply plugin: 'java'
            dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
            test { failFast = true }
        }
    """
    project.write({"settings.gradle": "include 'a', 'b', 'c'", "build.gradle": build})
    project.write({"gradlew": '#!/bin/sh\nexec gradle --offline --build-cache "$@"\n'})
    project.sh("chmod +x gradlew")
    project.environment["GRADLE_USER_HOME"] = str(tmp_path / "gradle")
    project.write(java("a", MIXED) | java("b", PASSES) | java("c", "not Java"))
    checked = project.check("./gradlew", "test")
    assert checked.outcomes == {
        ":a:test shop.TillTest.fails": "failed",
        ":a:test shop.TillTest.passes": "passed",
        ":a:test shop.TillTest.later": "skipped",
        ":b:test shop.TillTest.passes": "passed",
        "c/test": "unloaded",
    }

    project.write(java("a", EXITS) | java("c", PASSES))
    again = project.check("sh", "-c", "true && ./gradlew test")
    assert again.outcomes[":b:test shop.TillTest.passes"] == "passed"
    assert again.case(":c:test shop.TillTest.passes").suite == "c/test/shop.TillTest"
    assert again.outcomes[":a:test shop.TillTest.passes"] != "passed"
