"""Commands that move several machines at once. Operations run these in a transaction, and the explorer in memory.

Each reads its task first, then dispatch, checkout and budgets, so that rows are locked in one order. When one
raises `Refused`, its ledger must be rolled back.
"""
