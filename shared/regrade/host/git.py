"""Runs the user's own git, with their settings and credentials."""

import re
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from regrade.errors import RegradeError

TIMEOUT_SECONDS = 600


class GitError(RegradeError):
    """git failed. The message holds no credentials from a URL."""


def git(folder: Path, *words: str) -> str:
    """Run git in a folder, and return what it printed, stripped."""
    return git_bytes(folder, *words).decode(errors="replace").strip()


def git_bytes(
    folder: Path,
    *words: str,
    env: Mapping[str, str] | None = None,
    codes: Collection[int] = (0,),
) -> bytes:
    """Run git in a folder, and return what it printed. Only `codes` are not a failure."""
    try:
        done = subprocess.run(
            ["git", *words],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git {words[0]} took over {TIMEOUT_SECONDS} seconds") from None
    except OSError as error:
        raise GitError(f"git could not be run: {error.strerror}") from None
    if done.returncode not in codes:
        said = without_logins(" ".join(done.stderr.decode(errors="replace").split()))
        raise GitError(f"git {words[0]} failed: {said[:500]}")
    return done.stdout


def without_logins(text: str) -> str:
    """Remove the user and password from each URL."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def head(folder: Path) -> str:
    """Return the short hash, or nothing if the folder is not a repository with a commit."""
    try:
        return git(folder, "--git-dir=.git", "rev-parse", "--short", "HEAD")
    except GitError:
        return ""
