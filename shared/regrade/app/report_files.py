"""Tells the reports of any release from a user's own files of the same names."""

import re
from pathlib import Path

DATA_FILE = "report_data.json"
_BEGINNINGS = {
    "report.html": r"(?s)\s*<!doctype html>.*content=\"default-src 'none'; style-src 'unsafe-inl",
    "junit.xml": r'(?s)<\?xml .*?<properties>\n<property name="run_id"',
    "summary.md": r"## \S+ (PASSED|FAILED|NO VERDICT|COMPLETED): ",
    DATA_FILE: "",
}
REPORT_FILES = tuple(_BEGINNINGS)


def is_users_own(path: Path) -> bool:
    """Whether a file that has a report's name holds something else."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as stream:
        beginning = stream.read(20_000)
    return bool(beginning) and not re.match(_BEGINNINGS[path.name], beginning)
