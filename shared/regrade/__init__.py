"""regrade: which students' marks would change, and why, before you deploy a grader."""

__version__ = "0.1.0"
