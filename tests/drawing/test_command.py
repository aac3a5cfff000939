from pathlib import Path

import pytest

from statemachines import Project
from tests.cer.controller import Controller
from tests.drawing.svg import elements, titles
from tests.kernel.samples import RELEASE
from tests.tasks.team import Team


@pytest.fixture
def release(cli, repo):
    Path("release.toml").write_text(RELEASE)
    cli("machine", "new", "release.toml", "--id", "r1")
    cli("machine", "send", "release.toml", "--id", "r1", "stage")
    return lambda *arguments: cli("diagram", "release.toml", *arguments)


def test_mermaid_goes_to_standard_output_by_default(release):
    assert release().out.startswith("stateDiagram-v2\n")
    assert release("--json").json == {"format": "mermaid", "diagram": release().out}


@pytest.mark.parametrize(
    ("name", "start"), [("m.mmd", b"stateDiagram"), ("m.dot", b"digraph"), ("m.SVG", b"<?xml"), ("m.png", b"\x89PNG")]
)
def test_a_file_s_suffix_picks_the_format_unless_one_is_given(release, name, start):
    file = Path("new folder", name)
    assert release("--out", file, "--json").json["path"] == str(file)
    assert file.read_bytes().startswith(start)
    release("--out", file, "--format", "dot")
    assert file.read_bytes().startswith(b"digraph")


def test_mermaid_is_not_passed_off_as_another_kind_of_picture(release):
    assert release("--out", "m.pdf", "--json").codes == ["invalid-input"]
    assert not Path("m.pdf").exists()


def test_a_module_s_file_may_lie_outside_the_current_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    for file, state in {"stove.py": "outer", "inner/stove.py": "namesake"}.items():
        (tmp_path / file).write_text(f"import transitions\nM = transitions.Machine(initial='{state}')")
    monkeypatch.chdir(tmp_path / "inner")
    assert "[*] --> outer" in cli("diagram", "../stove.py:M").out


def test_an_instance_is_marked(release):
    svg = release("--id", "r1", "--format", "svg").out
    assert (titles(svg, "current"), titles(svg, "taken")) == ({"staged"}, {"draft->staged"})


def test_a_renamed_state_is_still_marked_as_current(release):
    renames = 'version = 2\nrenames = [{ version = 2, from = "staged", to = "ready" }]'
    Path("release.toml").write_text(RELEASE.replace("staged", "ready") + renames)
    assert titles(release("--id", "r1", "--format", "svg").out, "current") == {"ready"}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--id", "r2"], "not-found"), (["--sequence"], "invalid-input"), (["--format", "png"], "invalid-input")],
)
def test_what_cannot_be_drawn_is_refused(release, arguments, code):
    assert release(*arguments, "--json").codes == [code]


def test_a_transitions_machine_is_drawn_even_if_it_cannot_be_adopted(cli, repo):
    Path("kettle.py").write_text("import transitions\nM = transitions.Machine(None, ['cold'], 'cold', on_final='x')")
    assert "[*] --> cold" in cli("diagram", "kettle:M").out
    assert cli("machine", "new", "kettle:M", "--id", "k").exit_code == 2


def test_a_task_s_history_has_a_lifeline_for_each_dispatch(cli, tmp_path, monkeypatch):
    team = Team(tmp_path)
    monkeypatch.chdir(tmp_path)
    with team.project:
        team.init()
        worker = team.implement()
    lines = [line.strip() for line in cli("diagram", "task", "--id", "t", "--sequence").out.splitlines()]
    assert lines[2:4] == ["participant p1 as task t", f"participant p2 as dispatch {worker}"]
    assert [line for line in lines if "Note" in line] == [
        "Note over p1: INIT",
        "Note over p1: WORK",
        "Note over p2: RESERVED",
        "Note over p2: CLAIMED",
        "Note over p2: COMPLETED",
    ]


def test_a_cycle_s_history_has_its_deliveries_and_the_batches_that_arrived(cli, repo):
    def lifelines():
        svg = cli("diagram", "cycle", "--id", controller.id, "--sequence", "--format", "svg").out
        return [head.texts[0].split()[0] for head in elements(svg, "main")]

    with Project.open(repo) as project:
        controller = Controller(project)
        controller.start()
        controller.staff("E1")
        controller.order()
        assert lifelines() == ["caller", "cycle", "delivery"]
        project.batches.receive(controller.packet.thread_id, controller.packet)
        assert lifelines() == ["caller", "cycle", "delivery", "batch"]
