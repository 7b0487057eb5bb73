"""The page's records, streamed as JSON in one pass that also gathers latencies."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from regrade.engine.model import Outcome, Result
from regrade.engine.view import TROUBLE, Call, Cause, RunView
from regrade.reports import records

MAX_TEXT = 20_000
MAX_COMMAND = 100_000
# However full the page is, every cause gets this many rows.
ROWS_PER_CAUSE = 10


@dataclass
class RowBudget:
    rows: int
    size: int
    left_out: int = 0
    """Records that did not fit."""

    @property
    def full(self) -> bool:
        return self.rows <= 0 or self.size <= 0


TROUBLE_ROOM = (50_000, 60_000_000)
OTHER_ROOM = (5_000, 15_000_000)


class Row(msgspec.Struct, array_like=True, gc=False):
    """assets/script/rows.js reads these by position."""

    ids: list[str]
    status: str
    source: str
    groups: list[str]
    labels: tuple[str, ...]
    findings: list[tuple[str, str]]
    measurements: dict[str, float] | None
    fields: dict[str, str]
    diff: list[str | None] | None
    command: str
    """Less its two ends: see `shared_ends`."""
    featured: list[str]
    diff_featured: bool
    call: Call | None
    request: str
    refusal: str
    shared_ends: tuple[int, int]
    """How many characters at each end the command shares with its source's first, which is whole.

    Commands repeat a question's parameters, and would otherwise be half of a large page.
    """


class Rows:
    def __init__(self, view: RunView) -> None:
        self._view = view
        self._encode = msgspec.json.Encoder().encode
        self._owed_causes = _owed(view.summary.causes)
        self._owed_others = _owed(view.summary.other_changes)
        self._doubted = {doubt.record for doubt in view.summary.doubts}
        self._latencies = array("f")
        self._first_commands: dict[str, str] = {}
        self.trouble, self.others = RowBudget(*TROUBLE_ROOM), RowBudget(*OTHER_ROOM)
        self.source_names: dict[str, tuple[str, str]] = {}
        """The title and the label of each source that has them, once `lines` is exhausted."""

    def lines(self) -> Iterator[str]:
        """One JSON array a line, safe inside a script element."""
        for result in self._view.results():
            if result.ms is not None:
                self._latencies.append(result.ms)
            if result.request is None and result.reply is None and _all_plain(result):
                continue
            for outcome in result.outcomes:
                if line := self._line(result, outcome):
                    yield line

    def latency(self) -> dict[str, float]:
        """Nearest-rank percentiles, once `lines` is exhausted."""
        ordered = sorted(self._latencies)
        shares = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100} if ordered else {}
        return {name: ordered[math.ceil(len(ordered) * n / 100) - 1] for name, n in shares.items()}

    def _line(self, result: Result, outcome: Outcome) -> str:
        if outcome.status in TROUBLE:
            room, owed = self.trouble, self._owed_causes
        else:
            room, owed = self.others, self._owed_others
        fits = not room.full or outcome.id in self._doubted
        groups = self._groups(result, outcome) if fits or owed else []
        if not fits and owed.keys().isdisjoint(groups):
            room.left_out += outcome.records
            return ""
        for group in groups:
            for rows_owed in (self._owed_causes, self._owed_others):
                still_owed = rows_owed.pop(group, 0) - 1
                if still_owed > 0:
                    rows_owed[group] = still_owed
        line = self._encode(self._row(result, outcome, groups)).replace(b"<", b"\\u003c")
        room.rows -= 1
        room.size -= len(line)
        return line.decode() + "\n"

    def _groups(self, result: Result, outcome: Outcome) -> list[str]:
        summary, groups = self._view.summary, []
        if summary.cause_of and outcome.status in TROUBLE:
            groups.append(summary.cause_of(result, outcome))
        if summary.other_changes_of:
            groups += summary.other_changes_of(result, outcome)
        return list(dict.fromkeys(groups))

    def _row(self, result: Result, outcome: Outcome, groups: list[str]) -> Row:
        detail = records.detail(self._view.suite, result, outcome)
        if detail.source_label:
            self.source_names.setdefault(outcome.source, (detail.source_title, detail.source_label))
        findings = [(each.type, _cut(each.message)) for each in outcome.findings]
        # Half a command would repeat another request.
        command = detail.command if len(detail.command) <= MAX_COMMAND else ""
        head, tail = _shared_ends(command, self._first_commands.get(outcome.source, ""))
        self._first_commands.setdefault(outcome.source, command)
        return Row(
            list(outcome.ids),
            outcome.status,
            outcome.source,
            groups,
            outcome.labels,
            [("Skipped", outcome.reason), *findings] if outcome.reason else findings,
            outcome.measurements,
            {name: _cut(text) for name, text in detail.fields.items()},
            [text and _cut(text) for text in detail.diff] if detail.diff else None,
            command[head : len(command) - tail],
            detail.featured,
            detail.diff_featured,
            detail.call,
            detail.request,
            detail.refusal,
            (head, tail),
        )


def _shared_ends(text: str, other: str) -> tuple[int, int]:
    """The lengths of the longest start and end that two texts share, without overlapping."""
    lengths = range(1, min(len(text), len(other)) + 1)
    head = bisect_left(lengths, True, key=lambda n: text[:n] != other[:n])
    tail = bisect_left(lengths, True, key=lambda n: text[-n:] != other[-n:])
    return head, min(tail, len(lengths) - head)


def _owed(groups: list[Cause]) -> dict[str, int]:
    return {each.id: min(ROWS_PER_CAUSE, each.requests) for each in groups}


def _all_plain(result: Result) -> bool:
    outcomes = result.outcomes
    return outcomes[0].plain_pass if len(outcomes) == 1 else all(o.plain_pass for o in outcomes)


def _cut(text: str) -> str:
    return records.cut(text, MAX_TEXT)
