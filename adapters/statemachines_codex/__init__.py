"""Drives a CER cycle on Codex threads."""
