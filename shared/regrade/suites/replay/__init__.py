"""Replays past submissions against a grader, and holds each new marking to its standard.

A source yields requests, a wire puts them in a format, a grader marks them, and `standard` judges.
"""
