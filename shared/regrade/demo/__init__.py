"""A small grader in two versions, and a made-up history, for `regrade demo`."""
