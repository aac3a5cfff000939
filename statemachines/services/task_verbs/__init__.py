"""The verbs of `Tasks`, a few related ones to a module."""
