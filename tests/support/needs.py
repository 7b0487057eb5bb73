"""What a test needs from the machine. Under CI=true a missing thing is a failure, not a skip."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def reference_data(name):
    """A path under the reference material's data folder, which users do not have."""
    path = ROOT.parent / "shared" / "data" / name
    require(path.exists(), f"../shared/data/{name}")
    return path
