"""Text files as editors and spreadsheets save them."""

from pathlib import Path

from regrade.errors import UsageError
from regrade.inputs.paths import absolute

MAX_TEXT_BYTES = 256_000_000


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 with its byte-order mark, or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    try:
        with absolute(path).open("rb") as stream:
            content = stream.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise UsageError(f"{path} is over the limit of {max_bytes:,} bytes")
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise UsageError(f"{path} is not a text file; save it as UTF-8")
    return text
