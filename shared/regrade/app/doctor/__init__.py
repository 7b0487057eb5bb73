"""Checks that a replay's set-up works, in seconds and without changing it."""
