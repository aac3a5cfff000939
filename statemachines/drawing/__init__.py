"""Machines and histories as pictures."""
