"""What blame found, as it is stored with a run."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct

from regrade.engine.ports import Files
from regrade.engine.run import Run
from regrade.engine.view import Cause, Origin, RunView
from regrade.errors import StorageError

FORMAT_VERSION = 1
FILE_NAME = "blame.json"
UNCOMMITTED = "uncommitted"
"""Stands for the working tree where a commit is asked for."""
_KEY_IN_ANALYSIS = "blame"


class Culprit(Struct):
    origin: Origin | None = None
    unexplained: str = ""
    """Why no commit can be named."""
    before: str = ""
    """The last commit that was seen without the change."""


Culprits = dict[str, Culprit]
"""By the key of each `Difference`."""


class Blame(Struct, kw_only=True):
    """The part that the run itself holds. It has no entry for each request, and so stays small."""

    format_version: int = FORMAT_VERSION
    old: str
    new: str
    """The full hashes at the ends of the range. Uncommitted work may follow `new`."""
    commits: int
    """In the range, counting uncommitted work as one."""
    changes: int
    calls: int
    starts: int
    broken: list[str]
    """Why each commit that was stepped over does not start."""
    causes: list[Cause]
    other_changes: list[Cause]
    file_digest: str = ""
    """Of the file that goes with it, since another machine may have blamed the run again."""


class _File(Struct):
    format_version: int
    culprits: list[Culprit]
    places: dict[str, int]
    """For each difference, the place of its culprit in that list."""


def save(files: Files, run: Run, blame: Blame, culprits: Culprits) -> dict[str, Any]:
    """Write the culprits to the run's files, and give the analysis that the run should hold."""
    distinct: dict[bytes, int] = {}
    content = _File(FORMAT_VERSION, [], {})
    for key, culprit in culprits.items():
        content.places[key] = distinct.setdefault(msgspec.json.encode(culprit), len(distinct))
        if len(distinct) > len(content.culprits):
            content.culprits.append(culprit)
    encoded = msgspec.json.encode(content)
    with files.write(f"{run.folder}/{FILE_NAME}") as stream:
        stream.write(encoded)
    blame.file_digest = hashlib.sha256(encoded).hexdigest()
    return {**run.analysis, _KEY_IN_ANALYSIS: msgspec.to_builtins(blame)}


def blame_of(run: Run) -> Blame | None:
    """What the run holds, unless it was never blamed, or blamed in a format unknown here."""
    stored = (run.analysis or {}).get(_KEY_IN_ANALYSIS, {})
    if stored.get("format_version") != FORMAT_VERSION:
        return None
    return msgspec.convert(stored, Blame)


def culprits_of(view: RunView) -> Culprits | None:
    """The culprit of each difference, if the run was blamed on this machine."""
    blame = blame_of(view.run)
    if blame is None or view.files is None:
        return None
    try:
        with view.files.read(f"{view.run.folder}/{FILE_NAME}") as stream:
            encoded = stream.read()
    except StorageError:
        return None
    if hashlib.sha256(encoded).hexdigest() != blame.file_digest:
        return None
    content = msgspec.json.decode(encoded, type=_File)
    return {key: content.culprits[place] for key, place in content.places.items()}
