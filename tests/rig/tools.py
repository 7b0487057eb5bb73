"""Where install.sh puts things, and what a test does when one is missing."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RIG = Path(os.environ.get("REGRADE_RIG", ROOT / ".rig"))


def installed(part):
    """The folder of an installed part. Without it the test skips, or fails under CI=true."""
    if not (RIG / part / "installed").exists():
        reason = f"the rig has no {part}: run tests/rig/install.sh"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return RIG / part
