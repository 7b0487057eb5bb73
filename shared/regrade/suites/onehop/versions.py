"""Version numbers as registries and replies spell them: 1.4, v1.4.2, 1.6.0-beta."""

import re

PATTERN = r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?([-+]?[A-Za-z][\w.+-]{0,30})?"


def numbers(version: str) -> tuple[int, ...]:
    """Major, minor, patch, then 0 for a pre-release. Empty if it is not a version."""
    match = re.fullmatch(PATTERN, version.strip())
    if not match:
        return ()
    return int(match[1]), int(match[2]), int(match[3] or 0), int(not match[4])


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))
