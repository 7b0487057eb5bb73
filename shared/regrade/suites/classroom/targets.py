"""The ways to get a student's marks, and the one way to judge them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from regrade.engine.model import Finding, Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.host import git
from regrade.host.processes import MachineTooBusyError, SessionError
from regrade.suites.classroom.marks import Marks
from regrade.suites.classroom.roster import Repository
from regrade.suites.classroom.running.faults import fault
from regrade.suites.classroom.running.grader import Grader
from regrade.suites.classroom.settings import ClassroomSettings

if TYPE_CHECKING:
    from regrade.suites.classroom.services.github import Actions


class _Judge:
    def judge(self, job: Job, record: Record, reply: Marks) -> Outcome:
        measurements = {"score": float(reply.score)}
        for name, check in reply.by_name().items():
            measurements[f"[{name}]"] = check.score
        if reply.perfect:
            return Outcome("passed", measurements=measurements)
        return Outcome("failed", (_finding(reply),), measurements=measurements)


def _finding(marks: Marks) -> Finding:
    if marks.absent:
        return Finding("errors", "Nothing To Grade", marks.absent)
    reasons = [check.error or "Wrong output" for check in marks.checks if not check.passed]
    message = "; ".join(dict.fromkeys(reasons)) or "Short of full marks"
    return Finding("errors", "Build Failed" if marks.build_error else "Tests Failed", message)


class LocalTarget(_Judge):
    def __init__(self, settings: ClassroomSettings, grader: Grader) -> None:
        self._settings, self._grader = settings, grader

    async def call(self, job: Job) -> Reply:
        settings = self._settings
        repository = Repository(settings.project, job.key, settings.suffix)
        folder = Path(settings.folder, repository.folder)
        if not folder.exists() and repository.failed_clone(folder.parent).exists():
            raise fault("The repository could not be cloned; run grade clone again.")
        if repository.failed_move(folder.parent).exists():
            raise fault("The repository was not moved to the date; run grade clone again.")
        with _machine_faults():
            marks = await self._grader.grade(folder)
        if marks.obstacle and not settings.fail_withheld:
            raise fault(f"{marks.obstacle} As it is, it earns {marks.fraction}.")
        if settings.org and (commit := await asyncio.to_thread(git.head, folder)):
            marks.link = f"https://github.com/{settings.org}/{repository.name}/tree/{commit}"
        return Reply(marks)


class SolutionTarget(_Judge):
    """Tests the instructor's solution in the sandbox, and after a failure also outside it."""

    def __init__(self, folder: Path, inside: Grader, outside: Grader | None) -> None:
        self._folder, self._inside, self._outside = folder, inside, outside

    async def call(self, job: Job) -> Reply:
        with _machine_faults():
            marks = await self._inside.grade(self._folder)
            if self._outside and marks.checks and not marks.perfect:
                outside = await self._outside.try_out(self._folder)
                for check, again in zip(marks.checks, outside.checks, strict=True):
                    check.passed_outside = again.passed
        return Reply(marks)


@contextmanager
def _machine_faults() -> Iterator[None]:
    """Turn a failure of this machine into "Not graded"."""
    try:
        yield
    except MachineTooBusyError as error:
        raise fault(f"{error} Try a smaller -j.") from error
    except (OSError, SessionError) as error:
        raise fault(str(error)) from error


class ActionsTarget(_Judge):
    def __init__(self, settings: ClassroomSettings, actions: "Actions") -> None:
        self._project, self._actions = settings.project, actions

    async def call(self, job: Job) -> Reply:
        return Reply(await self._actions.marks(Repository(self._project, job.key).name))
