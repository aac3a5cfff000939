from tests.docs.blocks import blocks


def test_the_manual_shows_the_table_that_the_controller_follows(cli):
    drawn = cli("diagram", "statemachines_codex.workflow:NEXT", "--guards")
    assert blocks("docs/codex.md", "mermaid") == [drawn.out]
