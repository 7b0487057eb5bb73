"""One sandbox for each repository: what a project shows in it, and what it keeps back."""

import os
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from regrade.errors import UsageError
from regrade.host.processes import Session
from regrade.host.sandbox import Sandbox
from regrade.inputs.paths import absolute
from regrade.suites.classroom.config import SandboxSection
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running.workspace import Workspace

MOUNT_IT = "add it to mounts under [Sandbox] in config.toml"

_NOT_FOUND = re.compile(r"(?:^|: )([\w/.+-]{1,200}): (?:(?:command )?not found|No such file)", re.M)
_NO_NETWORK = re.compile(
    r"disabled by GOPROXY=off|Temporary failure in name resolution|Could not resolve host"
    r"|dial tcp: lookup \S{1,253} on |java\.net\.UnknownHostException|Network is unreachable"
)


class SandboxedWorkspace(Workspace):
    def __init__(self, limits: SandboxSection, project: Project, private: Iterable[Path]) -> None:
        super().__init__(limits)
        self._project = project
        chosen = [absolute(path) for path in limits.mounts]
        for path in chosen:
            if not path.exists():
                raise UsageError(f"[Sandbox] mounts: {path} does not exist")
        self._sandbox = Sandbox(
            show=[*_files_for_tests(project), *chosen],
            hide=[*private, *_answer_files(project)],
            variables=limits.env,
            network=limits.network,
            disk_mb=limits.disk_mb,
        )
        if project.folder in self._sandbox.mounts.hidden:
            raise UsageError(f"Run grade class outside {project.folder}, which students can read.")

    def check(self) -> None:
        self._sandbox.check("students' code")
        for program in self._project.tools():
            if path := self._sandbox.withheld(program):
                raise UsageError(f"The sandbox does not show {path}; {MOUNT_IT}.")
        for word in self._project.words:
            if word.startswith("/") and not word.startswith("/proc/") and self._hides_file(word):
                raise UsageError(f"A test names {word}, which the sandbox hides; {MOUNT_IT}.")

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        async with self._sandbox.session(f"/student/{name}", self.limits.memory_mb) as session:
            yield session

    def obstacle(self, output: str) -> str:
        for program in list(dict.fromkeys(_NOT_FOUND.findall(output)))[:10]:
            if path := self._sandbox.withheld(program):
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
        return os.path.isfile(name) and not self._sandbox.mounts.shows(absolute(name))  # noqa: PTH113


def _files_for_tests(project: Project) -> Iterator[Path]:
    """List the tests' folder, and what the tests name or link to beside it."""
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


def _answer_files(project: Project) -> Iterator[Path]:
    """List every project's test file, with the copies that editors and git keep."""
    yield from (project.folder / ".git", project.folder.parent / ".git")
    for folder in project.folder.parent.glob("*/"):
        for path in folder.glob("*.toml*"):
            if folder.name in path.name:
                yield path
