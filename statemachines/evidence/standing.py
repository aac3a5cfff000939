"""What a task or a cycle means for whoever supervises it."""

from enum import StrEnum


class Standing(StrEnum):
    WAITING = "waiting"
    """It cannot go on until a person acts."""
    RUNNING = "running"
    HELD = "held"
    """It cannot go on until other work has ended."""
    IDLE = "idle"
    """It could go on, but nothing is at work on it."""
    ENDED = "ended"
