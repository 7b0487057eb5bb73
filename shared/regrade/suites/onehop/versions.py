"""Version numbers as registries and replies spell them: 1.4, v1.4.2, 1.6.0-beta."""

import re

PATTERN = r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?([-+]?[A-Za-z][\w.+-]{0,30})?"


def numbers(version: str) -> tuple[int, ...]:
    """Return major, minor, patch, then 0 for a pre-release. Empty if it is not a version."""
    match = re.fullmatch(PATTERN, version.strip())
    if not match:
        return ()
    major, minor, patch, pre_release = match.groups()
    return int(major), int(minor), int(patch or 0), 0 if pre_release else 1


def named(value: object) -> str:
    """Return the version that a field of a reply names. Empty if it names none."""
    text = str(value).strip()
    return text if numbers(text) else ""


def minor(version: str) -> str:
    """Return the major and minor number, as in 1.4."""
    return ".".join(map(str, numbers(version)[:2]))
