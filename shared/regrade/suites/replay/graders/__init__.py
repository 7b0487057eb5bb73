"""Graders: each answers one request at a time. `choosing` opens those that a run names."""
