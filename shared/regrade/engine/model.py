"""What flows through the pipeline. All of it is stored, so all of it is JSON."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from msgspec import Struct, field

Status = Literal["passed", "failed", "errored", "skipped"]
Category = Literal["errors", "network_errors", "feedback_warnings", "parsing_warnings", "warnings"]
CATEGORIES: tuple[Category, ...] = (
    "errors",
    "network_errors",
    "feedback_warnings",
    "parsing_warnings",
)
"""The categories of a grader replay. Other suites may also use plain `warnings`."""


class Record(Struct, array_like=True, gc=False):
    """The unit that is counted. Its id is unique in a run and stable between runs."""

    id: str
    expected: Any = None
    source: str = ""
    """Where it came from: a response area, a model, a service."""


class Job(Struct, omit_defaults=True, gc=False):
    """One request to the target, and every record that is judged on its reply."""

    request: Any
    records: list[Record]
    key: str = ""
    """Names the request, the same in every run."""
    facets: dict[str, str] = {}
    """Traits of the request by which failures are grouped, such as its parameter set."""
    skip: str = ""
    """A reason not to send it: its records are skipped."""


class Finding(Struct, omit_defaults=True, gc=False):
    category: Category
    type: str
    message: str
    details: dict[str, Any] = {}


class Outcome(Struct, omit_defaults=True, gc=False):
    """The judgement of one record. The engine fills in `id`, `source` and `expected`."""

    status: Status
    findings: tuple[Finding, ...] = ()
    reason: str = ""
    """Why it was skipped."""
    labels: tuple[str, ...] = ()
    """Counted in the run's tally: `flaky`, `accepted`."""
    measurements: dict[str, float] | None = None
    id: str = ""
    source: str = ""
    expected: Any = None
    """Kept when the request and reply are."""

    @property
    def plain_pass(self) -> bool:
        return self.status == "passed" and not (self.findings or self.labels or self.measurements)


class Result(Struct, omit_defaults=True, gc=False):
    """A job, done. Request and reply are dropped when all its outcomes are plain passes."""

    outcomes: list[Outcome]
    key: str = ""
    facets: dict[str, str] = {}
    ms: float | None = None
    request: Any = None
    reply: Any = None


class Tally(Struct):
    jobs: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    """Findings by category, and outcomes by label."""

    @property
    def records(self) -> int:
        return self.passed + self.failed + self.errored + self.skipped

    @classmethod
    def of(cls, results: Iterable[Result]) -> Self:
        tally = cls()
        for result in results:
            tally.count(result)
        return tally

    def count(self, result: Result) -> None:
        self.jobs += 1
        for outcome in result.outcomes:
            setattr(self, outcome.status, getattr(self, outcome.status) + 1)
            for finding in outcome.findings:
                self.counts[finding.category] = self.counts.get(finding.category, 0) + 1
            for label in outcome.labels:
                self.counts[label] = self.counts.get(label, 0) + 1

    def add(self, other: "Tally") -> None:
        self.jobs += other.jobs
        self.passed += other.passed
        self.failed += other.failed
        self.errored += other.errored
        self.skipped += other.skipped
        for name, count in other.counts.items():
            self.counts[name] = self.counts.get(name, 0) + count


class Commit(Struct):
    """The results of jobs `first`, `first + 1`, ... A run has one commit per `first`."""

    run_id: str
    first: int
    lane: int
    results: list[Result]
    tally: Tally
