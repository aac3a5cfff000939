"""The task machine: its table, guards and reducers."""
