"""What a class run stores, so that another process can resume it. It holds no token."""

from pathlib import Path

from msgspec import field

from regrade.engine.settings import Settings
from regrade.suites.classroom.config import SandboxSection, TestsSection
from regrade.suites.classroom.marks import results_name


class ClassroomSettings(Settings, kw_only=True):
    project: str
    students: list[str]
    folder: str
    """Holds the repositories, and gets the results file."""
    config_path: str
    suffix: str = ""
    deadline: str = ""
    """The milestone's, in ISO 8601 with its zone."""
    org: str = ""
    paths: TestsSection = field(default_factory=TestsSection)
    fingerprint: str = ""
    """Of the tests, when the run began."""
    test_name: str | None = None
    github_action: bool = False
    no_sandbox: bool = False
    sandbox: SandboxSection = field(default_factory=SandboxSection)
    private: list[str] = []
    """Hidden even inside a mount."""
    keep_output: bool = False
    """Of tests that passed, too."""
    fail_withheld: bool = False
    """Give a score even if the sandbox withheld something from the project."""
    solution: str = ""
    """The folder of the instructor's own solution, to be tested in place of the class."""
    solution_is_own: bool = False
    """It is no student's repository, so it may also be tried without the sandbox."""

    @property
    def writes_results(self) -> bool:
        """A single test's marks, or the solution's, must never be what `grade upload` finds."""
        return self.test_name is None and not self.solution

    @property
    def results_file(self) -> Path:
        return Path(self.folder, results_name(self.project, self.suffix))
