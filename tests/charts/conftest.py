from tests.journal.stores import postgres, store  # noqa: F401
