"""What a suite tells reports, and what reports read. All text is plain; reports escape it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from regrade.engine.model import Outcome, Result
from regrade.engine.ports import Store
from regrade.engine.run import Closing, Run

if TYPE_CHECKING:
    from regrade.engine.suite import Suite


class Cell(Struct):
    text: str
    status: str = ""
    """An outcome's status, to colour the cell."""


class Table(Struct):
    title: str
    columns: list[str]
    rows: list[list[str | Cell]]


class Bars(Struct):
    title: str
    bars: list[tuple[str, float]]
    unit: str = ""


class Summary(Struct):
    lines: list[str] = []
    """Sentences for the console and the top of each report."""
    panels: list[Table | Bars] = []
    data: dict[str, Any] = {}
    """More keys for report_data.json."""
    next_command: str = ""


class Detail(Struct):
    """One outcome, as a person reads it."""

    fields: dict[str, str] = {}
    """Shown side by side: the response and the answer, the old grade and the new."""
    diff: tuple[str, str] | None = None
    """Expected and actual text."""
    command: str = ""
    """A shell command that repeats the request, with the endpoint as `$ENDPOINT`."""


@dataclass
class RunView:
    """A closed run. Results are read from the store on each pass, so memory stays flat."""

    run: Run
    closing: Closing
    suite: "Suite[Any]"
    store: Store
    summary: Summary = field(default_factory=Summary)

    def results(self) -> Iterator[Result]:
        gaps = iter(self.closing.gaps)
        gap = next(gaps, None)
        for commit in self.store.commits(self.run.id):
            while gap and gap[1] <= commit.first:
                gap = next(gaps, None)
            if not gap or commit.first < gap[0]:
                yield from commit.results

    def outcomes(self) -> Iterator[tuple[Result, Outcome]]:
        for result in self.results():
            for outcome in result.outcomes:
                yield result, outcome
