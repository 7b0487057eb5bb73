"""Replays past submissions against a grader and compares the verdicts."""
