"""Which of this machine's files a sandbox shows, and which it hides among them."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running.session import PYTHON

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Only what compilers and run-times read: other files in /etc hold passwords.
ETC = ("alternatives", "ld.so.cache", "passwd", "group", "hosts", "localtime", "java*", "fonts")
ETC_NETWORK = ("resolv.conf", "nsswitch.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust")
HOME_TOOLCHAINS = (
    ".cargo/bin",
    ".cargo/registry",
    ".rustup",
    "go/pkg/mod",
    ".pyenv",
    ".local/lib",
    ".local/share/uv/python",
    ".nvm/versions",
    ".sdkman/candidates",
)


class Mounts:
    def __init__(
        self, project: Project, extra: Iterable[str], private: Iterable[Path], network: bool
    ) -> None:
        chosen = [absolute(path) for path in extra]
        if missing := [path for path in chosen if not path.exists()]:
            raise UsageError(f"[Sandbox] mounts: {missing[0]} does not exist")
        wanted = {*_system(network), *_toolchains(), *_test_files(project), *chosen}
        self.shown = {path for path in wanted if path.exists()}
        secrets = {path.resolve() for path in (*private, *_answers(project)) if path.exists()}
        self.hidden = {
            path / secret.relative_to(real)
            for path in self.shown
            for real in [path.resolve()]
            for secret in secrets
            if secret.is_relative_to(real)
        }
        if project.folder in self.hidden:
            raise UsageError(f"Run grade class outside {project.folder}, which students can read.")

    def shows(self, path: Path) -> bool:
        """The nearest mount above a path decides."""
        for above in (path, *path.parents):
            if above in self.hidden or above in self.shown:
                return above not in self.hidden
        return False

    def arguments(self) -> Iterator[str]:
        for path in sorted(self.shown | self.hidden):
            covered = path != path.parent and self.shows(path.parent)
            if path not in self.hidden:
                if not covered:
                    yield from ("--ro-bind", str(path), str(path))
            elif covered and path.is_dir():
                yield from ("--size", "4096", "--tmpfs", str(path))
            elif covered and not path.is_symlink():
                yield from ("--ro-bind", os.devnull, str(path))


def _system(network: bool) -> Iterator[Path]:
    yield from map(Path, SYSTEM)
    for pattern in (*ETC, *(ETC_NETWORK if network else ())):
        yield from Path("/etc").glob(pattern)
    base = Path(sys.base_prefix).resolve()
    yield from (PYTHON, base / "lib", base / sys.platlibdir)


def _toolchains() -> Iterator[Path]:
    yield from (Path.home() / path for path in HOME_TOOLCHAINS)
    for folder in filter(Path.is_absolute, map(Path, os.get_exec_path())):
        root = folder.parent
        if folder.is_relative_to("/opt") and len(folder.parts) > 3:
            yield root
        elif any(os.path.exists(root / mark) for mark in ("pyvenv.cfg", "conda-meta")):  # noqa: PTH110
            yield from (folder, root / "lib", root / "lib64", root / "pyvenv.cfg")
            interpreter = (folder / "python").resolve().parent
            yield from (interpreter, interpreter.parent / "lib")


def _test_files(project: Project) -> Iterator[Path]:
    yield project.folder
    tests_root = project.folder.parent
    for word in project.words:
        if word.startswith(f"{project.folder}/") and absolute(word).is_relative_to(tests_root):
            yield absolute(word)
    if project.uses_digital:
        yield from (project.digital, project.digital.with_name("lib"), Path.home() / ".digital.cfg")
    for link in filter(Path.is_symlink, project.folder.rglob("*")):
        target = absolute(link.parent / link.readlink())
        if target.is_relative_to(tests_root):
            yield target


def _answers(project: Project) -> Iterator[Path]:
    """Every project's test file, with the copies that editors and git keep."""
    yield from (project.folder / ".git", project.folder.parent / ".git")
    for folder in project.folder.parent.glob("*/"):
        for path in folder.glob("*.toml*"):
            if folder.name in path.name:
                yield path
