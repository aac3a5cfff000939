"""What a task needs next. `advance` takes that step, and `inspect` and the board show it."""
