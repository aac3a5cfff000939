"""One method per operation: gather facts, decide, commit."""
