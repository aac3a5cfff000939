"""What "changed", "checked" and "reviewed" mean, for tasks and batches alike. Pure: facts come in as data."""
