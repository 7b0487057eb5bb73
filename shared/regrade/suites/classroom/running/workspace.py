"""Where a student's code runs. This workspace has no sandbox; `sandbox` has the one that does."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from regrade.host.processes import Session, open_session
from regrade.suites.classroom.config import SandboxSection
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running import toolchains
from regrade.suites.classroom.running.copying import Listing


class Workspace:
    def __init__(self, limits: SandboxSection, project: Project) -> None:
        self.limits, self._project = limits, project

    def check(self) -> None:
        """Refuse now what would otherwise fail for every student."""

    def shows(self, path: Path) -> bool:
        """Say whether students' code can read the path."""
        return True

    @asynccontextmanager
    async def session(self, listing: Listing) -> AsyncIterator[Session]:
        """Open a session in a new, empty folder that has the repository's name."""
        if "java" in self._project.words:
            toolchains.furnish_own_home_for_java()
        with TemporaryDirectory(prefix="grade-", ignore_cleanup_errors=True) as parent:
            folder = Path(parent, listing.name)
            folder.mkdir()
            async with open_session([], folder, os.environ, self.limits.memory_mb) as session:
                yield session

    def obstacle(self, session: Session, listing: Listing, outputs: list[str]) -> str:
        """Say what this workspace withheld from the commands that printed these, if anything."""
        return ""
