"""The moves that the workflow's table leads to. Each gathers facts or talks to Codex, and records what it found."""
