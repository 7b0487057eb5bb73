"""What the application layer gives back of a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from regrade.engine.model import Finding, Result, Status
from regrade.engine.run import Verdict
from regrade.engine.view import RunView
from regrade.reports import console


@dataclass(frozen=True)
class Record:
    """One record and its outcome. A plain pass keeps no request, expectation or reply."""

    id: str
    status: Status
    source: str
    findings: tuple[Finding, ...]
    reason: str
    """Why it was skipped."""
    labels: tuple[str, ...]
    measurements: dict[str, float]
    request: Any
    expected: Any
    reply: Any


class Records:
    """A run's records. They are read from its store on each pass, so memory stays flat."""

    def __init__(self, results: Callable[[], Iterator[Result]], count: int) -> None:
        self._results, self._count = results, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        for result in self._results():
            for outcome in result.outcomes:
                for record_id in outcome.ids:
                    yield Record(
                        id=record_id,
                        status=outcome.status,
                        source=outcome.source,
                        findings=outcome.findings,
                        reason=outcome.reason,
                        labels=outcome.labels,
                        measurements=outcome.measurements or {},
                        request=result.request,
                        expected=outcome.expected,
                        reply=result.reply,
                    )


@dataclass(frozen=True)
class RunResult:
    """A run that has ended. Gate on `exit_code`; `print` it for the console's summary."""

    run_id: str
    verdict: Verdict
    exit_code: int
    reason: str
    sampled: int
    passed: int
    failed: int
    errored: int
    skipped: int
    not_run: int
    pass_rate: float
    interrupted: bool = field(repr=False)
    records: Records = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    """What report_data.json holds."""
    view: RunView | None = field(repr=False)
    """For the suite's own callers. A run that was followed in the cloud has none."""

    @classmethod
    def of(
        cls,
        report: dict[str, Any],
        results: Callable[[], Iterator[Result]],
        interrupted: bool,
        view: RunView | None = None,
    ) -> "RunResult":
        names = ("run_id", "verdict", "exit_code", "reason", "sampled", "pass_rate")
        values = {name: report[name] for name in (*names, *console.OUTCOMES)}
        records = Records(results, report["sampled"] - report["not_run"])
        return cls(**values, interrupted=interrupted, records=records, report=report, view=view)

    def __str__(self) -> str:
        return console.summary(self.report)

    def __bool__(self) -> bool:
        """True only for exit code 0, so that `assert regrade.run(...)` is a true gate."""
        return self.exit_code == 0
