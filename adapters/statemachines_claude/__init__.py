"""Enforces the task protocol on Claude Code."""
