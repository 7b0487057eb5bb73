"""No earlier green report may outlive a command that fails, however early.

This runs before the flags are parsed and before anything slow is imported. It only removes files,
which works on a full disk too.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

DATA_FILE = "report_data.json"
REPORT_FILES = ("report.html", "junit.xml", "summary.md", DATA_FILE)
_FLAG = "--report_dir"


def remove(words: Sequence[str]) -> None:
    """Remove the working folder's report, and those in any `--report_dir` among the words."""
    paths = [Path(DATA_FILE)]
    for folder in _report_folders(words):
        paths += [Path(os.path.expanduser(folder), name) for name in REPORT_FILES]  # noqa: PTH111
    for path in paths:
        # A path that cannot be cleared cannot be written either, which is reported then.
        with suppress(OSError, ValueError):
            path.unlink()


def _report_folders(words: Sequence[str]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        spelling = flag[:2] + flag[2:].replace("-", "_")
        # Any start of a flag that is not ambiguous counts as the flag.
        if spelling.startswith("--repo") and _FLAG.startswith(spelling):
            folder = value if equals else following
            if folder:
                yield folder
