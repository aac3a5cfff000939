"""Lifecycles, guards and refusals. Nothing here does I/O."""
