"""The scenarios and promises of `explore tasks`."""
