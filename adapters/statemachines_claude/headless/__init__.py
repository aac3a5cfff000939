"""Claude Code as a worker or a reviewer, with no one at its prompt and nothing installed in the project."""
