"""Where a student's code runs. This workspace has no sandbox; `sandbox` has the one that does."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from regrade.host.processes import Session, open_session
from regrade.suites.classroom.config import SandboxSection


class Workspace:
    def __init__(self, limits: SandboxSection) -> None:
        self.limits = limits

    def check(self) -> None:
        """Refuse now what would otherwise fail for every student."""

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        """Open a session in a new, empty folder of that name."""
        with TemporaryDirectory(prefix="grade-", ignore_cleanup_errors=True) as parent:
            folder = Path(parent, name)
            folder.mkdir()
            async with open_session([], folder, os.environ, self.limits.memory_mb) as session:
                yield session

    def obstacle(self, output: str) -> str:
        """What a failed command's output shows that this workspace withheld, if anything."""
        return ""
