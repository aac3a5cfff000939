from tests.docs.blocks import blocks, run_shell


def test_the_manuals_commands_run(repo):
    printed = run_shell("".join(blocks("docs/claude-code.md", "sh")), repo)
    assert "The guard works" in printed
    assert not (repo / ".claude").exists()
