"""Clones and updates students' repositories with the user's own git and credentials."""

import re
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from regrade.host.git import GitError, git, head
from regrade.suites.classroom.config import GitSection
from regrade.suites.classroom.roster import Repository

_NO_REMOTE = re.compile(r"repository (?:'.*' )?not found|not appear to be a git repository", re.I)


def expect_clone(repository: Repository, parent: Path) -> None:
    """Called for the whole class first, so that after Ctrl-C nobody looks absent."""
    if not (parent / repository.folder).exists():
        repository.failed_clone(parent).write_text("The clone did not finish.\n")


def clone(repository: Repository, parent: Path, source: GitSection, before: datetime | None) -> str:
    """The folder appears only when it is whole, and at the right commit."""
    folder = parent / repository.folder
    note = repository.failed_clone(parent)
    if folder.exists():
        note.unlink(missing_ok=True)
        return "Already exists" + (", and was not moved to that date" if before else "")
    try:
        with TemporaryDirectory(prefix=".clone-", dir=parent) as scratch:
            draft = Path(scratch, repository.folder)
            git(parent, "clone", "--quiet", "--", _remote(repository, source), str(draft))
            said = _rewind(draft, before) if before else "Cloned"
            if said:
                draft.rename(folder)
    except GitError as error:
        if not _NO_REMOTE.search(str(error)):
            note.write_text(f"{error}\n")
            raise
        said = "No remote repo"
    note.unlink(missing_ok=True)
    return said or "No commits in date range"


def _remote(repository: Repository, source: GitSection) -> str:
    path = f"{source.org}/{repository.name}"
    return (
        f"git@github.com:{path}.git"
        if source.credentials == "ssh"
        else f"https://github.com/{path}"
    )


def _rewind(folder: Path, before: datetime) -> str:
    if not git(folder, "for-each-ref", "--count=1"):
        return ""
    branch = git(folder, "symbolic-ref", "--short", "HEAD")
    limit = f"--min-age={int(before.timestamp())}"
    found = git(folder, "log", "-1", "--first-parent", limit, "--format=%H %h %ct", "HEAD", "--")
    if not found:
        return ""
    commit, short, seconds = found.split()[-3:]
    git(folder, "checkout", "--quiet", "--detach", commit)
    return f"branch: {branch}, hash: {short}, date: {datetime.fromtimestamp(int(seconds))}"


def pull(folder: Path) -> str:
    """Back to the tip of the default branch."""
    if not (folder / ".git").exists():
        return "No local repo"
    git(folder, "fetch", "--quiet", "origin")
    if not git(folder, "for-each-ref", "--count=1", "refs/remotes/origin"):
        return "No branches in repo"
    git(folder, "remote", "set-head", "origin", "--auto")
    upstream = git(folder, "symbolic-ref", "refs/remotes/origin/HEAD")
    branch = upstream.removeprefix("refs/remotes/origin/")
    git(folder, "switch", "--quiet", "--", branch)
    git(folder, "merge", "--quiet", "--ff-only", upstream)
    return f"branch: {branch}, hash: {head(folder)}"
