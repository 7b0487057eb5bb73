"""What a suite tells reports, and what reports read. All text is plain; reports escape it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from regrade.engine.model import Outcome, Result
from regrade.engine.ports import Store
from regrade.engine.run import Closing, Run

if TYPE_CHECKING:
    from regrade.engine.suite import Suite

TROUBLE = ("failed", "errored")


class Cell(Struct):
    text: str
    status: str = ""
    """An outcome's status, to colour the cell."""


class Table(Struct):
    title: str
    columns: list[str]
    rows: list[list[str | Cell]]
    on_console: bool = False
    """Also printed in the console's summary."""


class Bars(Struct):
    title: str
    bars: list[tuple[str, float]]
    unit: str = ""


class Rates(Struct):
    """Where failures concentrate. Without one, the page draws its own by source."""

    title: str
    rows: list[tuple[str, int, int]]
    """A label, how many of its records failed or errored, and out of how many."""


class RateCounter:
    """Counts the rows of a `Rates`. Skipped records are left out, as in the pass rate."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, label: str, status: str, records: int = 1) -> None:
        self._counts[label, status] += records

    def rows(self) -> list[tuple[str, int, int]]:
        """Every label, with the most trouble first."""
        counts, rows = self._counts, []
        for label in {label for label, status in counts if status != "skipped"}:
            bad = sum(counts[label, status] for status in TROUBLE)
            rows.append((label, bad, bad + counts[label, "passed"]))
        return sorted(rows, key=lambda row: (-row[1], row[2], row[0]))

    def panel(self, title: str) -> Rates:
        return Rates(title, [row for row in self.rows() if row[1]])


class Cause(Struct):
    """Failed or errored records that probably have one explanation."""

    id: str
    what: str
    where: str = ""
    """What sets them apart from the records that passed."""
    records: int = 0
    requests: int = 0
    passing: int | None = None
    """Records that `where` also describes, and that passed."""
    doubted: int = 0
    """Records that have a `Detail.doubt`."""
    example: str = ""
    command: str = ""
    """Settles the whole group."""

    @property
    def title(self) -> str:
        return f"{self.what}: {self.where}" if self.where else self.what


class Doubt(Struct):
    """A failure that is worth reading before the others."""

    text: str
    record: str
    source: str


class Summary(Struct):
    lines: list[str] = []
    """Sentences for the console and the top of each report."""
    panels: list[Table | Bars | Rates] = []
    data: dict[str, Any] = {}
    """More keys for report_data.json."""
    next_command: str = ""
    veto: str = ""
    """A reason to fail a run that met the threshold, such as one model of several missing it."""
    unchecked: str = ""
    """A reason why a run that met the threshold has no verdict: a check that did not happen."""
    causes: list[Cause] = []
    """Most records first."""
    cause_of: Callable[[Result, Outcome], str] | None = None
    """The id of the cause of a failed or errored outcome."""
    doubts: list[Doubt] = []
    source_name: str = "Source"
    """What `Record.source` is, as a column heading."""
    diff_names: tuple[str, str] = ("Expected", "Actual")
    """Headings for the two sides of `Detail.diff`."""
    merge_alike: bool = False
    """Outcomes of one request that differ only in their ids share a row of the page."""
    csv_commands: list[str] = []
    """Commands that read the page's CSV of ticked rows, which is called `ticked.csv`."""


class Detail(Struct):
    """One outcome, as a person reads it."""

    fields: dict[str, str] = {}
    """Shown side by side: the response and the answer, the old grade and the new.

    The first four are columns of the page's table; the rest appear when the row is opened.
    """
    diff: tuple[str, str] | None = None
    """Expected and actual text."""
    command: str = ""
    """A shell command that repeats the request, with the endpoint as `$ENDPOINT`."""
    doubt: str = ""
    """Why to read this one first."""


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


def alike(outcomes: Iterable[Outcome]) -> list[tuple[Outcome, list[str]]]:
    """Neighbours that differ only in their ids, as the first of them and all the ids."""
    merged: list[tuple[Outcome, list[str]]] = []
    previous = None
    for each in outcomes:
        same = (each.status, each.source, each.expected, each.labels, each.findings)
        if same != previous:
            previous = same
            merged.append((each, []))
        merged[-1][1].append(each.id)
    return merged
