"""One sandbox for each repository: what a project shows in it, and what it keeps back."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from regrade.errors import UsageError
from regrade.host.processes import Session
from regrade.host.sandbox import Sandbox
from regrade.inputs.paths import absolute
from regrade.suites.classroom.config import SandboxSection
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running import toolchains
from regrade.suites.classroom.running.copying import Listing
from regrade.suites.classroom.running.dependencies import Fetcher, manifests
from regrade.suites.classroom.running.obstacles import MOUNT_IT, Obstacles
from regrade.suites.classroom.running.workspace import Workspace


class SandboxedWorkspace(Workspace):
    def __init__(
        self, limits: SandboxSection, project: Project, class_folder: Path, private: Iterable[Path]
    ) -> None:
        super().__init__(limits, project)
        self._class_folder = class_folder
        self._private = [*private, *_answer_files(project)]
        chosen = [absolute(path) for path in limits.mounts]
        for path in chosen:
            if not path.exists():
                raise UsageError(f"[Sandbox] mounts: {path} does not exist")
        self._toolchains = [*toolchains.installations(), *chosen]
        self._fetcher = Fetcher(limits, self._make_sandbox)
        self._fetch_problems: dict[Path, str] = {}
        self._sandbox = self._students_sandbox()
        if project.folder in self._sandbox.mounts.hidden:
            raise UsageError(f"Run grade outside {project.folder}, which students can read.")

    def check(self) -> None:
        self._sandbox.check("students' code")
        for program in self._project.tools():
            if path := self._sandbox.withheld(program):
                raise UsageError(f"The sandbox does not show {path}; {MOUNT_IT}.")
        for word in self._project.words:
            is_file = word.startswith("/") and os.path.isfile(word)  # noqa: PTH113
            if is_file and not self._sandbox.has(absolute(word)):
                raise UsageError(f"A test names {word}, which the sandbox hides; {MOUNT_IT}.")

    def shows(self, path: Path) -> bool:
        return self._sandbox.mounts.shows(path)

    @asynccontextmanager
    async def session(self, listing: Listing) -> AsyncIterator[Session]:
        seconds = self._project.options.build_timeout
        self._fetch_problems[listing.root] = await self._fetcher.fetch(listing, seconds)
        if self._fetcher.caches:
            self._sandbox = self._students_sandbox()
        sandbox = self._sandbox
        async with sandbox.session(f"/student/{listing.name}", self.limits.memory_mb) as session:
            await toolchains.furnish_for_java(session, sandbox)
            if manifests(listing, "Cargo.toml"):
                await toolchains.furnish_for_cargo(session, sandbox)
            yield session

    def obstacle(self, session: Session, listing: Listing, outputs: list[str]) -> str:
        obstacles = Obstacles(self._sandbox, self._project, self._class_folder, self._private)
        for output in outputs:
            if found := obstacles.in_output(output, self._fetch_problems[listing.root]):
                return found
        if self.limits.network:
            return ""
        return obstacles.on_network(session.network_misses(), outputs, listing)

    def _students_sandbox(self) -> Sandbox:
        show = [*_files_for_tests(self._project), *self._fetcher.caches]
        sandbox = self._make_sandbox(network=self.limits.network, show=show)
        sandbox.env |= self._fetcher.variables
        return sandbox

    def _make_sandbox(
        self, *, network: bool, show: Iterable[Path], write: Iterable[Path] = ()
    ) -> Sandbox:
        sandbox = Sandbox(
            show=[*self._toolchains, *show],
            write=write,
            hide=[self._class_folder, *self._private],
            variables=[*toolchains.VARIABLES, *self.limits.env],
            network=network,
            disk_mb=self.limits.disk_mb,
        )
        sandbox.env |= toolchains.QUIET
        return sandbox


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
