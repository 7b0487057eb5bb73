"""The classroom autograder: one record for each student's repository."""
