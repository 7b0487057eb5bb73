"""Paths as people type them."""

import os
from pathlib import Path


def absolute(path: str | Path) -> Path:
    """With `~` expanded and links left alone. Unlike pathlib, it takes `~draft.csv` as a name."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
