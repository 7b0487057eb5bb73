"""Records that a run could not truly check are counted, and a green run has few of them."""

from collections.abc import Iterator
from fractions import Fraction

from regrade.engine.model import Tally
from regrade.engine.run import Conclusion
from regrade.suites.replay import standard
from regrade.suites.replay.analysis.analysis import Analysis

_SKIPPED = "skipped"
_MEANING = {
    standard.STALE: "stale: the baseline disagrees with the recorded grade",
    standard.NO_BASELINE: "held to the recorded grade, because the baseline gave no answer",
    standard.UNMARKED: "never marked: both versions raise an exception, and no grade is recorded",
    standard.UNEXPLAINED: "raise an exception as before, but the server does not say which",
}
_REMEDY = {
    _SKIPPED: "Give each row a grade from 0 to 1 or its raw_response, or compare with a baseline.",
    standard.STALE: "Check that the baseline is the version in production and works, or replay"
    " newer history with --since.",
    standard.NO_BASELINE: "Check the baseline and its headers.",
    standard.UNMARKED: "Check that the graders work, and the parameters.",
    standard.UNEXPLAINED: "See the grader's logs. With --api_mode legacy, shimmy says more.",
}


def count(tally: Tally) -> int:
    """How many records were excused."""
    return sum(_by_kind(tally).values())


def lines(tally: Tally, analysis: Analysis) -> Iterator[str]:
    """A sentence for each kind of excuse that the run has."""
    for reason, records in analysis.skipped.items():
        yield f"{records:,} skipped: {reason}."
    for label, meaning in _MEANING.items():
        if label in tally.counts:
            yield f"{tally.counts[label]:,} {meaning}."
    if analysis.baseline_fault:
        yield f"The baseline's first failure: {analysis.baseline_fault}"


def too_many(totals: Conclusion, max_excused: float) -> str:
    """Why the run cannot pass, if more than that share of it was excused."""
    by_kind = _by_kind(totals.tally)
    excused = sum(by_kind.values())
    if excused <= Fraction(repr(max_excused)) * totals.sampled:
        return ""
    kinds = [f"{n:,} {kind.replace('_', ' ')}" for kind, n in by_kind.items() if n]
    commonest = max(by_kind, key=lambda kind: by_kind[kind])
    return (
        f"Too little was checked: {excused:,} of {totals.sampled:,} records were excused"
        f" ({', '.join(kinds)}), and --max_excused is {max_excused:g}. {_REMEDY[commonest]}"
    )


def _by_kind(tally: Tally) -> dict[str, int]:
    labelled = {label: tally.counts.get(label, 0) for label in standard.EXCUSES}
    return {_SKIPPED: tally.skipped, **labelled}
