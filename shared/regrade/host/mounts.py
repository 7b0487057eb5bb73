"""Which of this machine's files a sandbox shows, and which it hides among them."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from regrade.host.processes import PYTHON
from regrade.inputs.paths import absolute

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Only what compilers and run-times read: other files in /etc hold passwords.
ETC = (
    "alternatives",
    "ld.so.cache",
    "passwd",
    "group",
    "hosts",
    "nsswitch.conf",
    "services",
    "protocols",
    "mime.types",
    "os-release",
    "localtime",
    "timezone",
    "java*",
    ".java",
    "fonts",
)
ETC_NETWORK = ("resolv.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust")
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
    """Absolute paths to show read-only, and paths to hide by whatever link they are reached."""

    def __init__(self, show: Iterable[Path], hide: Iterable[Path]) -> None:
        self.shown = {path for path in show if path.exists()}
        self.hidden: set[Path] = set()
        secrets = {path.resolve() for path in hide if path.exists()}
        for path in self.shown:
            real = path.resolve()
            for secret in secrets:
                if secret.is_relative_to(real):
                    self.hidden.add(path / secret.relative_to(real))

    def shows(self, path: Path) -> bool:
        """Say whether the path can be seen. The nearest mount above it decides."""
        for above in (path, *path.parents):
            if above in self.hidden or above in self.shown:
                return above not in self.hidden
        return False

    def arguments(self) -> Iterator[str]:
        """Give bubblewrap's arguments for these mounts."""
        for path in sorted(self.shown | self.hidden):
            covered = path != path.parent and self.shows(path.parent)
            if path not in self.hidden:
                if not covered:
                    yield from self._showing(path)
            elif covered and path.is_dir():
                yield from ("--size", "4096", "--tmpfs", str(path))
            elif covered and not path.is_symlink():
                yield from ("--ro-bind", os.devnull, str(path))

    def _showing(self, path: Path) -> tuple[str, str, str]:
        """Show a path. The system's links into /usr stay links, as mounts are slow to make."""
        of_system = str(path) in SYSTEM or path.parent == Path("/etc")
        if of_system and path.is_symlink():
            real = path.resolve()
            hides_some = any(hidden.is_relative_to(path) for hidden in self.hidden)
            if real.is_relative_to("/usr") and self.shows(real) and not hides_some:
                return "--symlink", str(real), str(path)
        return "--ro-bind", str(path), str(path)


def system_files(network: bool) -> Iterator[Path]:
    """List the system's programs and libraries, and the Python that the agent runs on."""
    yield from map(Path, SYSTEM)
    patterns = list(ETC)
    if network:
        patterns += ETC_NETWORK
    for pattern in patterns:
        yield from Path("/etc").glob(pattern)
    base = Path(sys.base_prefix).resolve()
    yield from (PYTHON, base / "lib", base / sys.platlibdir)


def toolchain_files() -> Iterator[Path]:
    """List the compilers and run-times in the home folder and on the PATH."""
    yield from (Path.home() / path for path in HOME_TOOLCHAINS)
    for folder in filter(Path.is_absolute, map(Path, os.get_exec_path())):
        if folder.is_relative_to("/opt") and len(folder.parts) > 3:
            yield folder.parent
        else:
            yield from _environment_files(folder)


def interpreter_files(python: Path) -> Iterator[Path]:
    """List what another Python needs in order to run, with its environment's packages."""
    step = absolute(python)
    if not step.exists():
        return
    yield from _environment_files(step.parent)
    # Python looks for its library beside each link on the way to the real program.
    while step.is_symlink():
        yield step
        step = absolute(step.parent.resolve() / step.readlink())
        yield step.parent.parent / "lib"
    yield from (step, step.parent.parent / "lib")


def _environment_files(programs: Path) -> Iterator[Path]:
    """List the virtual or conda environment whose bin folder is `programs`, if it is one."""
    root = programs.parent
    if any(os.path.exists(root / mark) for mark in ("pyvenv.cfg", "conda-meta")):  # noqa: PTH110
        yield from (programs, root / "lib", root / "lib64", root / "pyvenv.cfg")
        interpreter = (programs / "python").resolve().parent
        yield from (interpreter, interpreter.parent / "lib")
