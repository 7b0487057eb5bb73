"""Reads the nearest `.env`, so that every way in sees the same settings."""

import io
from pathlib import Path

from regrade.errors import UsageError


def load_env_file() -> None:
    """Set the variables that the nearest `.env` gives. Those that are already set win."""
    from dotenv import find_dotenv, load_dotenv

    path = find_dotenv(usecwd=True)
    if not path:
        return
    from regrade.inputs.text import read_text

    try:
        # A password may hold `${`, and must arrive whole.
        load_dotenv(stream=io.StringIO(read_text(Path(path))), interpolate=False)
    except UnicodeEncodeError:
        raise UsageError(f"{path} holds text that this locale lacks; use a UTF-8 one") from None
