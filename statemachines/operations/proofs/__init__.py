"""Committing finished work with its proof, and judging such commits. Both protocols use it."""
