"""Builds one repository and runs its tests in order."""

import errno
import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from regrade.errors import UsageError
from regrade.host.processes import MAX_OUTPUT_BYTES, MEGABYTE, Ran, Session
from regrade.suites.classroom import matching
from regrade.suites.classroom.marks import NO_FOLDER, Check, Marks
from regrade.suites.classroom.project import Case, Project, total
from regrade.suites.classroom.running.copying import Copier
from regrade.suites.classroom.running.faults import fault
from regrade.suites.classroom.running.workspace import Workspace

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
BUILDS = {
    "make": (["make"], "Program did not make successfully"),
    "go": (["go", "build"], "go build failed"),
}
STOPPED = {
    "time": "timed out (infinite loop?)",
    "flooded": "produced too much output (infinite loop?)",
    "memory": "used too much memory",
    "processes": "started too many processes",
}
UNSTARTED = {
    errno.ENOENT: "Program not found (build failed?)",
    errno.EACCES: "Program is not executable",
}
_GIT = re.compile(rb"\bgit\b")


def check_tools(project: Project) -> None:
    """A tool that this machine lacks would give everyone zero."""
    for program in project.tools():
        if not shutil.which(program):
            raise UsageError(f"{project.file} needs {program}, which is not installed.")
    if project.uses_digital and not project.digital.is_file():
        raise UsageError(f"digital_path: {project.digital} does not exist")


class Grader:
    def __init__(self, project: Project, workspace: Workspace, keep_output: bool = False) -> None:
        self._project, self._options = project, project.options
        self._workspace = workspace
        self._keep_output = keep_output
        self._disk_bytes = workspace.limits.disk_mb * MEGABYTE
        self._copier = Copier(project, self._disk_bytes // 2)
        words = project.words
        scripts = [Path(word) for word in words if word.startswith(f"{project.folder}/")]
        self._uses_git = bool(_GIT.search(" ".join(words).encode())) or _mention_git(scripts)

    async def grade(
        self, repository: Path, on_check: Callable[[Check], None] = lambda check: None
    ) -> Marks:
        folder = repository / self._options.subdir
        if not folder.is_dir():
            shown = Path(repository.name, self._options.subdir)
            return Marks(0, self._project.available, absent=f"{NO_FOLDER} ./{shown} does not exist")
        makefiles = [folder / name for name in MAKEFILES if (folder / name).is_file()]
        checks = []
        async with self._workspace.session(repository.name or "repository") as session:
            await session.tell("limit_files", self._disk_bytes // 2)
            history = self._uses_git or _mention_git(makefiles)
            leftovers = await self._copier.copy(repository, session, history)
            if build_error := await self._build(session, bool(makefiles)):
                await self._discard_leftovers(session, leftovers.aged)
            for test in self._project.tests:
                checks.append(await self._check(session, test, leftovers.omitted))
                on_check(checks[-1])
            if session.machine_ran_short and not all(check.passed for check in checks):
                raise fault("The machine ran out of memory; try a smaller -j or memory_mb.")
        score = total([check.score for check in checks])
        return Marks(score, self._project.available, checks, build_error)

    async def _build(self, session: Session, has_makefile: bool) -> str:
        options = self._options
        if options.build == "none":
            return ""
        if options.build == "make" and not has_makefile:
            return f"Makefile not found: {self._project.inside('Makefile')}"
        command, failure = BUILDS[options.build]
        ran = await session.run(command, options.subdir, options.build_timeout)
        if ran.ending == "ended" and not ran.code:
            return ""
        output = ran.output.decode(errors="replace")
        self._rule_out_obstacles(output)
        if "No space left on device" in output:
            raise fault("The build ran out of disk space; see disk_mb under [Sandbox].")
        if ran.ending in STOPPED:
            failure = f"Build {STOPPED[ran.ending]}"
        # The error that ends a build comes last, after any number of warnings.
        cut = "[...]\n" if len(output) > matching.EXCERPT_CHARS else ""
        return f"{failure}\n{cut}{output[-matching.EXCERPT_CHARS :]}".strip()

    async def _discard_leftovers(self, session: Session, aged: dict[str, bool]) -> None:
        """After a failed build, only what it made, or was never meant to make, may be run."""
        for path, compiled in aged.items():
            if compiled or await self._is_made(session, path):
                await session.tell("discard_if_stale", path)

    async def _is_made(self, session: Session, path: str) -> bool:
        options = self._options
        if options.build != "make":
            return False
        question = ["make", "-qB", "--", os.path.relpath(path, options.subdir or ".")]
        return (await session.run(question, options.subdir, options.build_timeout)).code == 1

    async def _check(self, session: Session, test: Case, omitted: set[str]) -> Check:
        file = "" if test.output == "stdout" else test.output
        ran = await session.run(
            test.input,
            self._options.subdir,
            test.timeout,
            stderr=self._options.capture_stderr,
            file=file,
            limit=MAX_OUTPUT_BYTES + 2 * len(test.expected.encode()),
        )
        error = _error(ran, file)
        if error == UNSTARTED[errno.ENOENT] and self._project.inside(test.input[0]) in omitted:
            error = "Program not built (the copy in the repository is not run)"
        try:
            text = ran.output.decode()
        except UnicodeDecodeError:
            text = ran.output.decode(errors="replace")
            error = error or "Output contains non-printable characters"
        if file:
            text = re.sub(r"\r\n?", "\n", text)
        expected = matching.lines(test.expected, test.case_sensitive)
        actual = matching.lines(matching.actual_text(text, self._options), test.case_sensitive)
        passed = not error and actual == expected
        check = Check(test.name, test.rubric, passed, shlex.join(test.input), error)
        if not passed:
            self._rule_out_obstacles(text)
        if self._keep_output or not passed:
            check.expected, check.actual = matching.excerpts(expected, actual)
        return check

    def _rule_out_obstacles(self, output: str) -> None:
        if obstacle := self._workspace.obstacle(output):
            raise fault(obstacle)


def _error(ran: Ran, file: str) -> str:
    if ran.ending == "unstarted":
        return UNSTARTED.get(ran.code) or f"OSError: {os.strerror(ran.code)}"
    if ran.ending == "unwritten":
        return f"Program did not write {file}"
    return "" if ran.ending == "ended" else f"Program {STOPPED[ran.ending]}"


def _mention_git(paths: list[Path]) -> bool:
    """History is copied only where it is used, as it is most of a small repository."""
    small = (path for path in paths if path.is_file() and 0 < path.stat().st_size < MEGABYTE)
    return any(_GIT.search(path.read_bytes()) for path in small)
