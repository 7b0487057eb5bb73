"""Python environments: those that uv builds from requirements, and what is in any of them."""

import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from regrade.errors import RegradeError
from regrade.host.files import private_folder
from regrade.host.git import without_logins
from regrade.host.processes import PYTHON
from regrade.host.requirements import Requirements
from regrade.host.snapshots import digest, forget_unused

BUILD_SECONDS = 1800
# A package's build script runs during the install, so it is given nothing else.
_FOR_UV = re.compile(
    r"(UV|PYENV|SSL|XDG|LC)_.*|GIT_(CONFIG|SSH|SSL).*|(HTTPS?|ALL|NO)_PROXY"
    r"|PATH|HOME|TMPDIR|LANG|NETRC|SSH_AUTH_SOCK",
    re.IGNORECASE,
)
_DESCRIBE = """
import sys
del sys.path[0]
import json, os
library = os.path.dirname(os.__file__)
own = [library, os.path.join(library, "lib-dynload")]
folders = [each for each in sys.path if each not in own and os.path.isdir(each)]
print(json.dumps([sys.executable, sys.version, sys.version_info[:2], folders]))
"""

log = logging.getLogger("regrade")


class NoEnvironmentError(RegradeError):
    """An environment could not be built, or its Python does not run."""


class Interpreter(NamedTuple):
    program: Path
    version: str
    packages: list[Path]
    """The folders that it imports from, besides the standard library."""

    def fingerprint(self) -> str:
        """Give a text that changes when a package is installed, removed or edited."""
        files = []
        for top in self.packages:
            for folder, inner, names in os.walk(top):
                inner[:] = sorted(
                    name for name in inner if name != "__pycache__" and name[0] != "."
                )
                for name in sorted(names):
                    found = os.lstat(f"{folder}/{name}")
                    files.append((folder, name, found.st_size, found.st_mtime_ns))
        return digest(self.version, files)


def describe(python: Path) -> Interpreter:
    """Ask a Python about itself. It may be a launcher, such as pyenv's."""
    try:
        done = subprocess.run(
            [python, "-E", "-B", "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=_few_variables(),
            timeout=60,
            check=True,
        )
        program, version, numbers, folders = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise NoEnvironmentError(f"{python} is not a Python that runs") from None
    if numbers < [3, 8]:
        raise NoEnvironmentError(f"{python} is older than Python 3.8")
    return Interpreter(Path(program), version, [Path(each) for each in folders])


def built(needs: Requirements, project: Path, store: Path) -> Path:
    """Give the Python of an environment with these requirements, building it if there is none.

    `project` is a snapshot, whose name stands for its content.
    """
    code = project.name if needs.local else ""
    folder = private_folder(store) / digest(needs.python, needs.lines, needs.extra, code)
    python, finished = folder / "bin" / "python", folder / "finished"
    with FileLock(store / f"{folder.name}.lock"):
        if not (finished.exists() and python.exists()):
            if needs.install:
                log.warning("Installing the grader's requirements. Later runs will reuse them.")
            shutil.rmtree(folder, ignore_errors=True)
            _build(needs, project, folder)
            finished.touch()
            forget_unused(store)
        os.utime(folder)
    return python


def _build(needs: Requirements, project: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Building a package writes beside its source.
        here = shutil.copytree(project, Path(scratch, "project"), symlinks=True) / needs.folder
        for name, text in needs.written.items():
            (here / name).unlink(missing_ok=True)
            (here / name).write_text(text)
        python = needs.python or str(PYTHON)
        _uv(Path(scratch), folder, "venv", "--no-project", "--python", python, str(folder))
        # The sandbox cannot write bytecode, and without it each start would compile everything.
        options = ("--python", str(folder / "bin" / "python"), "--compile-bytecode")
        if needs.extra:
            _uv(here, folder, "pip", "install", *needs.extra, *options)
        if needs.install:
            _uv(here, folder, *needs.install, *options)


def _uv(here: Path, environment: Path, *words: str) -> None:
    from uv import find_uv_bin

    try:
        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", *words],
            cwd=here,
            env=_few_variables() | {"VIRTUAL_ENV": str(environment), "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=BUILD_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise NoEnvironmentError(f"uv took over {BUILD_SECONDS} seconds") from None
    if done.returncode:
        said = without_logins(" ".join(done.stderr.decode(errors="replace").split()))
        raise NoEnvironmentError(
            f"uv could not build its environment ({said[:700]}). Name one that has its packages"
            " with --python"
        )


def _few_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _FOR_UV.fullmatch(name)}
