"""One bubblewrap sandbox for each repository."""

import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.suites.classroom.config import SandboxSection
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running.mounts import Mounts
from regrade.suites.classroom.running.places import Place
from regrade.suites.classroom.running.session import MEGABYTE, PYTHON, Session, open_session

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--as-pid-1", "--die-with-parent", "--new-session", "--hostname", "localhost"),
)
LOCALE = ("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "TZ")
MOUNT_IT = "add it to mounts under [Sandbox] in config.toml"

_NOT_FOUND = re.compile(r"(?:^|: )([\w/.+-]{1,200}): (?:(?:command )?not found|No such file)", re.M)
_NO_NETWORK = re.compile(
    r"disabled by GOPROXY=off|Temporary failure in name resolution|Could not resolve host"
    r"|dial tcp: lookup \S{1,253} on |java\.net\.UnknownHostException|Network is unreachable"
)


class Sandbox(Place):
    def __init__(self, limits: SandboxSection, project: Project, private: Iterable[Path]) -> None:
        super().__init__(limits)
        self._project = project
        self._bwrap = shutil.which("bwrap") or "bwrap"
        self._mounts = Mounts(project, limits.mounts, private, limits.network)
        self._mount_arguments = list(self._mounts.arguments())
        path = [folder for folder in os.get_exec_path() if self._mounts.shows(Path(folder))]
        self._env = {"PATH": os.pathsep.join(path), "HOME": str(Path.home())}
        if not limits.network:
            self._env |= {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true"}
        self._env |= {k: os.environ[k] for k in (*LOCALE, *limits.env) if k in os.environ}

    def check(self) -> None:
        command = [*self._command("check"), str(PYTHON), "-I", "-S", "-c", ""]
        try:
            subprocess.run(command, capture_output=True, env=self._env, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            why = getattr(error, "stderr", b"bwrap is not installed").decode(errors="replace")
            raise UsageError(
                f"There is no sandbox here ({why.strip()[:300]}). Install bubblewrap 0.8 or later"
                " on Linux, or add --no_sandbox to run students' code with all your own rights."
            ) from None
        for program in self._project.tools():
            if path := self._withheld(program):
                raise UsageError(f"The sandbox does not show {path}; {MOUNT_IT}.")
        for word in self._project.words:
            if word.startswith("/") and not word.startswith("/proc/") and self._hides_file(word):
                raise UsageError(f"A test names {word}, which the sandbox hides; {MOUNT_IT}.")

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        command = self._command(name)
        async with open_session(command, Path("/"), self._env, self.limits.memory_mb) as session:
            yield session

    def obstacle(self, output: str) -> str:
        for program in list(dict.fromkeys(_NOT_FOUND.findall(output)))[:10]:
            if path := self._withheld(program):
                return f"It needs {path}, which the sandbox does not show; {MOUNT_IT}."
        beside_tests = re.escape(f"{self._project.folder}/../") + r"[\w/.+-]{1,200}"
        for name in re.findall(beside_tests, output)[:10]:
            if self._hides_file(name):
                return f"It needs {name}, which the sandbox does not show; {MOUNT_IT}."
        if not self.limits.network and _NO_NETWORK.search(output):
            return "It needs the network, which the sandbox shuts off; see network under [Sandbox]."
        if "Read-only file system" in output and str(self._project.folder) in output:
            return "It writes in the tests folder, which is read-only in the sandbox."
        return ""

    def _hides_file(self, name: str) -> bool:
        return os.path.isfile(name) and not self._mounts.shows(absolute(name))  # noqa: PTH113

    def _withheld(self, program: str) -> Path | None:
        """The hidden file that the user's own shell would run by that name."""
        found = shutil.which(program)
        paths = [Path(found), Path(found).resolve()] if found and found.startswith("/") else []
        return next((path for path in paths if not self._mounts.shows(path)), None)

    def _command(self, name: str) -> list[str]:
        size = ("--size", str(self.limits.disk_mb * MEGABYTE))
        folder = f"/student/{name}"
        command = [self._bwrap, *ISOLATION, *(["--share-net"] if self.limits.network else [])]
        command += ["--proc", "/proc", "--dev", "/dev"]
        for writable in ("/tmp", "/dev/shm", self._env["HOME"], folder):
            command += [*size, "--tmpfs", writable]
        command += [*self._mount_arguments, "--remount-ro", "/dev", "--remount-ro", "/"]
        return [*command, "--chdir", folder, "--"]
