"""A checkout: the folder that holds a grader's code, as it was when a run began."""

from pathlib import Path

from msgspec import Struct

from regrade.errors import RegradeError

KINDS = ("python", "serve")
"""The kinds of grader that are run from a checkout."""


class DoesNotStart(RegradeError):
    """A revision of the grader cannot be checked out, built or imported."""


class Checkout(Struct, kw_only=True, omit_defaults=True):
    repository: str
    """The top folder. Outside git, the folder that holds the grader."""
    store: str
    """Where this machine keeps graders' code, environments and replies."""
    snapshot: str
    """Names the copy of the working tree that is the candidate."""
    head: str | None = None
    """The full hash of the commit that was checked out."""
    dirty: bool = False
    """The candidate has changes that `head` lacks."""
    folder: str = "."
    """Where the grader runs. This and the paths below are from the top."""
    file: str = ""
    """The file with the function. A server has none, nor has an installed module."""
    lent: list[str] = []
    """What `--grader_file` named."""
    baseline_lacks_file: bool = False
    """The file is an adapter, and the baseline was given the candidate's."""

    @property
    def top(self) -> Path:
        return Path(self.repository)
