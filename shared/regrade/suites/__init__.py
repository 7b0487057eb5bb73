"""The kinds of evaluation that ship with regrade."""
