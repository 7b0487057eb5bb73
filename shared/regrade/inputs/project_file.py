"""Finds and parses `regrade.toml`. It loads quickly, since a command needs it before all else."""

from pathlib import Path
from typing import Any

from regrade.errors import UsageError

FILE_NAME = "regrade.toml"
MAX_BYTES = 1_000_000


def find(start: Path | None = None) -> Path | None:
    """The file in this or the working folder, or above it in the same git repository."""
    here = start or Path.cwd()
    # Outside a repository no parent is searched: the file can name a command to run.
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    for folder in (here, *here.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
        if folder == top:
            break
    return None


def read(path: Path) -> dict[str, Any]:
    """The file's content."""
    import tomllib

    from regrade.inputs.text import read_text

    try:
        return tomllib.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
