"""What stops a student from being graded."""

from regrade.errors import TargetError


def fault(message: str) -> TargetError:
    """Make the error for something that is no reason to take a student's marks away."""
    return TargetError("Not Graded", message)
