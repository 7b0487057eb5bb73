"""How much better or worse one run did than another, on the records that both have."""

from collections import defaultdict
from typing import Any, NamedTuple

from regrade.engine.model import Result
from regrade.engine.run import Verdict
from regrade.stats.latency import Timings
from regrade.stats.paired import MAX_DIFFERENCE, Differences, Estimate

# A gate needs this share of each run's records in the other.
MIN_SHARED = 0.8
PASS_RATE = "pass rate"


class Gate(NamedTuple):
    verdict: Verdict
    reason: str


class Pairs:
    """Is shown run B's records in order, each beside its match in run A."""

    def __init__(self) -> None:
        self._differences: defaultdict[str, Differences] = defaultdict(Differences)
        self._reach: defaultdict[str, float] = defaultdict(float)
        self._of_request: defaultdict[str, list[float]] = defaultdict(list)
        self._timings: Timings[str] = Timings()
        self._result: Result | None = None

    def begin(self, record: str, result: Result, ms_in_a: float | None) -> None:
        """Move to the next record. Those of one request are one piece of evidence."""
        last, self._result = self._result, result
        if last is result or (last and result.key and last.key == result.key):
            return
        self._end_request()
        if ms_in_a is not None and result.ms is not None:
            self._timings.add(result.ms, ms_in_a, record)

    def add(self, name: str, in_a: float, in_b: float) -> None:
        """A value that the record has in both runs."""
        if abs(in_a) + abs(in_b) <= MAX_DIFFERENCE:
            self._of_request[name].append(in_b - in_a)
            self._reach[name] = max(self._reach[name], abs(in_a), abs(in_b))

    def estimates(self) -> dict[str, Estimate]:
        """The mean of B less A, by name."""
        self._end_request()
        return {
            name: differences.estimate(reach=self._reach[name] or 1.0)
            for name, differences in self._differences.items()
        }

    def latency(self) -> dict[str, Any] | None:
        found = self._timings.conclude()
        if found is None:
            return None
        slowed = [[each.label, each.baseline_ms, each.candidate_ms] for each in found.slowed_most]
        return {
            "words": found.in_words("A"),
            "ratio": found.ratio,
            "interval": [found.low, found.high],
            "slower": found.slower,
            "slowed_most": slowed if found.slower else [],
        }

    def _end_request(self) -> None:
        for name, each in self._of_request.items():
            self._differences[name].add(sum(each) / len(each), len(each))
        self._of_request.clear()


def described(estimate: Estimate, scale: float = 1.0) -> dict[str, Any]:
    """An estimate, for `--json`."""
    return {
        "difference": scale * estimate.mean,
        "interval": [scale * estimate.low, scale * estimate.high],
        "requests": estimate.units,
    }


def gate(pass_rate: Estimate | None, margin: float, shared: float, all_run: bool) -> Gate:
    """Pass only if a fall in the pass rate of more than `margin` points is ruled out."""
    if pass_rate and 100 * pass_rate.at_most < 0 and 100 * pass_rate.mean < -margin:
        return Gate("failed", f"B's pass rate is lower by more than {margin:g} points.")
    if not all_run:
        return Gate("no_verdict", "A run stopped early, so what it left out is not a fair sample.")
    if pass_rate is None or shared < MIN_SHARED:
        return Gate(
            "no_verdict",
            f"Only {shared:.0%} of the records can be compared, and {MIN_SHARED:.0%} are needed."
            " Give both runs the same items, or the same --seed.",
        )
    if 100 * pass_rate.at_least < -margin:
        return Gate(
            "no_verdict",
            f"B's pass rate may be up to {-100 * pass_rate.at_least:.1f} points lower."
            " Compare more records, or allow more with --gate.",
        )
    return Gate("passed", f"A fall in the pass rate of more than {margin:g} points is ruled out.")
