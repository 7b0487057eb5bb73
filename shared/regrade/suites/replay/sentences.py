"""A replay's findings as sentences and tables."""

from collections.abc import Iterator

from regrade.engine.view import RunView, Table
from regrade.reports.console import amount, counted
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.analysis.noisy import Noise
from regrade.suites.replay.judge import ACCEPTED, FLAKY
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.sources import left_out

# --noisy is suggested once this many records, and this share of those that failed, were flaky.
MANY_FLAKY, MANY_FLAKY_SHARE = 5, 0.2

_COUNTED = {
    FLAKY: "flaky: asked again, the grader disagreed with itself",
    ACCEPTED: "judged against an accepted verdict",
    "parsing_warnings": "passed with a parsing warning: the same exception as before",
}
_ASPECTS = {
    "feedback": "with other feedback",
    "fields": "with other fields in the reply",
    "exceptions": "whose crash ended",
}


def what_changed(view: RunView, analysis: Analysis) -> Iterator[str]:
    """The changes of mark: which way, for how many students, and whether rightly."""
    if analysis.directions:
        changes = (f"{words} ({count:,})" for words, count in analysis.directions.items())
        yield f"What changed: {'; '.join(changes)}."
    moves = analysis.moves
    if moves.students:
        yield (
            f"Marks gained: {amount(moves.marks_gained)}, by"
            f" {counted(moves.students_gaining, 'submission')}. Marks lost:"
            f" {amount(moves.marks_lost)}, by {moves.students_losing:,}. marks.csv lists them."
        )
    calls = analysis.opinions.calls
    if calls:
        wrong, undecided, right = (calls.get(name, 0) for name in ("wrong", "undecided", "right"))
        fixes = "; `regrade accept --refereed` accepts those" if right else ""
        yield (
            f"The referee calls {wrong:,} wrong, leaves {undecided:,} undecided and calls"
            f" {right:,} right{fixes}."
        )
    if analysis.edited:
        yield f"{analysis.edited:,} of the failures are in questions that were edited since."
    if analysis.noise:
        yield from _noise(analysis.noise)
    yield from _probes(view, analysis)


def also_counted(settings: ReplaySettings, view: RunView, analysis: Analysis) -> Iterator[str]:
    """What does not by itself bear on the verdict."""
    tally, beyond = view.conclusion.tally, analysis.beyond
    for name, text in _COUNTED.items():
        if name in tally.counts:
            yield f"{tally.counts[name]:,} {text}."
    if tally.counts.get(FLAKY, 0) >= max(MANY_FLAKY, MANY_FLAKY_SHARE * tally.failed):
        yield "If this grader is noisy by nature, compare it with a baseline under --noisy."
    same_mark = [
        f"{beyond.records[k]:,} {text}" for k, text in _ASPECTS.items() if k in beyond.records
    ]
    if same_mark:
        yield f"The same mark, but: {'; '.join(same_mark)}. changes.csv lists them."
    if beyond.noisy_fields:
        names = ", ".join(f"`{name}`" for name in beyond.noisy_fields[:10])
        yield f"Not compared, because they differ from call to call: {names}."
    if beyond.slowdown and beyond.slowdown.slower:
        yield f"The candidate is {beyond.slowdown.words}."
    losing = sum(each.students for each in analysis.opinions.mismarked if each.losing)
    if losing:
        yield f"By the referee, {counted(losing, 'right submission')} earned nothing, then as now."
    if view.run.notes.get("exclusions"):
        yield f"{view.run.notes['exclusions']:,} submissions are on the exclusion list."
    yield from left_out.lines(view.run.notes)


def tables(analysis: Analysis) -> Iterator[Table]:
    """The requests that moved or slowed most, and what both versions mark wrongly."""
    if analysis.noise and analysis.noise.moved:
        rows = [
            [m.record, m.example, _marks(m.before), _marks(m.now)] for m in analysis.noise.moved
        ]
        columns = ["Moved most consistently", "Request", "Baseline", "Candidate"]
        yield Table("Moved most consistently", columns, rows, on_console=True)
    slowdown = analysis.beyond.slowdown
    if slowdown and slowdown.slowed_most:
        rows = [
            [name, amount(old, "ms"), amount(new, "ms")] for name, old, new in slowdown.slowed_most
        ]
        columns = ["Slowed most", "Baseline", "Candidate"]
        yield Table("Slowed most", columns, rows, on_console=True)
    if analysis.opinions.mismarked:
        rows = [
            [
                "right, but earns nothing" if each.losing else "wrong, but earns the mark",
                each.what,
                f"{each.students:,}",
                f"{each.probes:,}",
                each.example,
                each.reason,
            ]
            for each in analysis.opinions.mismarked
        ]
        columns = ["Marked wrongly", "Kind", "Submissions", "Probes", "Example", "The referee"]
        yield Table("Marked wrongly by both versions", columns, rows)


def _probes(view: RunView, analysis: Analysis) -> Iterator[str]:
    notes, outcomes = view.run.notes, analysis.probes.outcomes
    if "probed_questions" not in notes:
        return
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(outcomes.items()))
    questions = counted(notes["probed_questions"], "question")
    yield (
        f"Probes, which no student sent: {counts or 'none'}. They checked"
        f" {analysis.probes.questions_checked:,} of {questions}."
    )
    if notes.get("probes_without_standard"):
        left_out = counted(notes["probes_without_standard"], "more probe")
        yield f"{left_out} went unsent: there is no baseline, and the referee had no opinion."


def _noise(noise: Noise) -> Iterator[str]:
    yield f"Shift in marks a record: {noise.shift.in_words()}."
    yield f"Disagreement beyond the baseline's with itself: {noise.disagreement.in_words()}."
    requests = counted(noise.requests, "request")
    yield f"{noise.calls:,} calls for {requests}; the margin is {noise.margin:g}."


def _marks(marks: tuple[float, ...]) -> str:
    return ", ".join(f"{mark:g}" for mark in marks)
