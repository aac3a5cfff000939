"""Runs inside a check's own Python, which may be 3.8 and has nothing of ours installed."""
