import shlex

from tests.docs.blocks import blocks


def test_the_manuals_command_draws_a_sound_table(cli):
    _, *command = shlex.split(blocks("docs/codex.md", "sh")[0])
    assert "RESULT --> EXAMINE" in cli(*command).out
    assert cli("machine", "check", command[1]).exit_code == 0
