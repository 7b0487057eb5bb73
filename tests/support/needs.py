"""What a test needs from the machine. Under CI=true a missing thing is a failure, not a skip."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
_ON_GITHUB = os.environ.get("GITHUB_ACTIONS") == "true"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def reference_data(name):
    """A path under the reference material's data folder, which users do not have."""
    path = ROOT.parent / "shared" / "data" / name
    if _ON_GITHUB and not path.exists():
        pytest.skip("the reference material is not published")
    require(path.exists(), f"../shared/data/{name}")
    return path
