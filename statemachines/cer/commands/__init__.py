"""Functions of a ledger that move several machines at once."""
