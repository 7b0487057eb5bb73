"""Writes files whole, and keeps them from the machine's other users."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from regrade.errors import StorageError

BUFFER_BYTES = 1 << 18


@contextmanager
def write_whole(path: Path, *, private: bool = True) -> Iterator[IO[bytes]]:
    """Write a file so that readers see the old one or the new one, never a part.

    Only its owner can read a private file. Any other gets the mode that the umask gives.
    """
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    opener = partial(os.open, mode=0o600 if private else 0o666)
    with storage_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", BUFFER_BYTES, opener=opener) as stream:
                yield stream
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    """Create a folder that only its owner can enter. One that exists keeps its mode."""
    with storage_errors(path):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def keep_out_of_git(folder: Path, patterns: Iterable[str]) -> None:
    """Give a folder a `.gitignore` if it has none: for all of it, or if it is in use, for these."""
    ignore = folder / ".gitignore"
    with storage_errors(folder):
        if not ignore.exists():
            in_use = any(folder.iterdir())
            lines = [f"/{each}" for each in (ignore.name, *patterns)] if in_use else ["*"]
            ignore.write_text("\n".join(lines) + "\n")


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `StorageError` that names the file."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{error.filename or path}: {error.strerror or error}") from error


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
