"""Runs the user's own git, with their settings and credentials."""

import re
import subprocess
from pathlib import Path

from regrade.errors import RegradeError

TIMEOUT_SECONDS = 600


class GitError(RegradeError):
    """git failed. The message holds no credentials from a URL."""


def git(folder: Path, *words: str) -> str:
    """Run git in a folder, and return what it printed, stripped."""
    try:
        done = subprocess.run(
            ["git", *words],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git {words[0]} took over {TIMEOUT_SECONDS} seconds") from None
    except OSError as error:
        raise GitError(f"git could not be run: {error.strerror}") from None
    if done.returncode:
        said = re.sub(r"(?<=://)[^/\s]*@", "", " ".join(done.stderr.split()))
        raise GitError(f"git {words[0]} failed: {said[:500]}")
    return done.stdout.strip()


def head(folder: Path) -> str:
    """Return the short hash, or nothing if the folder is not a repository with a commit."""
    try:
        return git(folder, "--git-dir=.git", "rev-parse", "--short", "HEAD")
    except GitError:
        return ""
