"""Putting the guard into a project, taking it out, and checking that it works."""
