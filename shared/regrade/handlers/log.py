"""One JSON object a line, which Cloud Logging reads as a structured entry.

No exception's text is logged whole: it may quote a secret or a student.
"""

import json
import sys
import traceback
from pathlib import Path
from typing import Any


def event(name: str, severity: str = "INFO", **fields: Any) -> None:
    """Log one entry with these fields."""
    entry = {"severity": severity, "message": name, "event": name, **fields}
    sys.stdout.write(json.dumps(entry) + "\n")
    sys.stdout.flush()


def failure(name: str, error: BaseException, **fields: Any) -> None:
    """Log an error's type and where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    cause = getattr(error.__cause__, "cause", error.__cause__)
    event(
        name,
        "ERROR",
        error=type(error).__name__,
        cause=cause and type(cause).__name__,
        at=[f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-8:]],
        **fields,
    )
