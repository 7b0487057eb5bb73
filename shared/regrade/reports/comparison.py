"""What differs between two runs of any one suite, record by record."""

from collections.abc import Collection, Iterator
from typing import Any

from msgspec import Struct

from regrade.engine.gate import EXIT_CODES
from regrade.engine.model import Outcome, Result
from regrade.engine.view import TROUBLE, RunView
from regrade.errors import UsageError
from regrade.reports import console, difference, records
from regrade.reports.difference import PASS_RATE, Gate, Pairs

ABSENT = "absent"
_JUDGED = {"passed", "failed"}
HEADINGS = {
    "newly_failing": "Newly failing",
    "fixed": "Fixed",
    "still_failing": "Still failing",
    "excused": "Passing now only because what is expected changed (accepted, revoked or stale)",
    "failing_not_judged_before": "Failing now, and not sampled or not judged before",
    "not_rechecked": "Failed or errored before, and not sampled or not judged now",
    "newly_errored": "Newly errored",
    "recovered": "Errored before, and passing now",
    "measurements_changed": "Changed measurements",
}


class Entry(Struct, omit_defaults=True, gc=False):
    id: str
    source: str
    before: str
    after: str
    message: str = ""
    measurements: dict[str, tuple[float | None, float | None]] | None = None
    """Before and after, of those that changed."""
    fields: dict[str, str] | None = None
    """The suite's description, for the first few of each list."""

    @property
    def about_a(self) -> bool:
        """The message and fields are of the first run, where the trouble was."""
        return self.before in TROUBLE and self.after not in TROUBLE and not self.measurements


class _Before(Struct, gc=False):
    status: str
    source: str = ""
    message: str = ""
    measurements: dict[str, float] | None = None
    excuse: Any = None
    ms: float | None = None


_NOT_THERE = _Before(ABSENT)


def compare(
    first: RunView, second: RunView, examples: int, margin: float | None = None
) -> dict[str, Any]:
    """List the differences and estimate their size. With a margin, also give a verdict."""
    if first.run.suite != second.run.suite:
        raise UsageError(
            f"Run {first.run.id} is a {first.run.suite} run and {second.run.id} a"
            f" {second.run.suite} run, so they have no record in common."
        )
    excuses = first.suite.excuses
    earlier = {
        record: _before(outcome, excuses, result.ms)
        for record, result, outcome in _matched(first, second)
    }
    kept = [len(earlier), 0]
    lists: dict[str, list[Entry]] = {name: [] for name in HEADINGS}
    shared = paired = 0
    main, apart = Pairs(), Pairs()
    for record, result, now in _matched(second, first):
        before = earlier.pop(record, _NOT_THERE)
        kept[1] += 1
        if before is not _NOT_THERE:
            shared += 1
        name = _list_for(before, now, excuses)
        if before.status in _JUDGED:
            paired += 1
            pairs = apart if second.suite.weighed_apart in now.labels else main
            pairs.begin(record, result, before.ms)
            _add_pair(pairs, before, now, excused=name == "excused")
        if name:
            message = records.message(now) if now.status in TROUBLE else before.message
            lists[name].append(Entry(record, now.source, before.status, now.status, message))
        if changed := _changed_measurements(before, now):
            entry = Entry(record, now.source, before.status, now.status, measurements=changed)
            lists["measurements_changed"].append(entry)
    lists["not_rechecked"] += [
        Entry(record, before.source, before.status, ABSENT, before.message)
        for record, before in earlier.items()
        if before.status in TROUBLE
    ]
    _describe([entry for each in lists.values() for entry in each[:examples]], second, first)
    caveats = [*_caveats(first, kept[0]), *_caveats(second, kept[1])]
    if first.run.created_at > second.run.created_at:
        caveats.append("A is the later run, so these are the changes of going back to B.")
    parts = [each for each in (main, apart) if each.estimates()] or [main]
    sizes = _sizes(parts[0])
    if margin is not None:
        gate = _gate(first, second, parts, paired, margin)
        sizes["gate"] = {**gate._asdict(), "exit_code": EXIT_CODES[gate.verdict]}
    return {
        **sizes,
        "in_both": shared,
        "only_in_a": len(earlier),
        "only_in_b": kept[1] - shared,
        "caveats": caveats,
        "counts": {name: len(each) for name, each in lists.items()},
        **lists,
    }


def _gate(first: RunView, second: RunView, parts: list[Pairs], paired: int, margin: float) -> Gate:
    """The worst of the parts' verdicts. It is no pass if a run's own passes show too little."""
    all_run = not (first.conclusion.not_run or second.conclusion.not_run)
    shared = paired / max(first.conclusion.denominator, second.conclusion.denominator, 1)
    rates = (each.estimates().get(PASS_RATE) for each in parts)
    gates = [difference.gate(rate, margin, shared, all_run) for rate in rates]
    for view in (second, first):
        if view.summary.unchecked:
            gates.append(Gate("no_verdict", f"Run {view.run.id}: {view.summary.unchecked}"))
        if view.summary.judged_as_a_whole:
            why = "was judged as a whole, and not record by record. Gate on its own verdict."
            gates.append(Gate("no_verdict", f"Run {view.run.id} {why}"))
    return min(gates, key=lambda gate: ("failed", "no_verdict", "passed").index(gate.verdict))


def _add_pair(pairs: Pairs, before: _Before, now: Outcome, excused: bool) -> None:
    # An error or a skip in B may hide a failure, and an acceptance is no improvement.
    passes = now.status == "passed" and not excused
    pairs.add(PASS_RATE, float(before.status == "passed"), float(passes))
    if now.status in _JUDGED and before.measurements and now.measurements:
        for name in before.measurements.keys() & now.measurements.keys() - {PASS_RATE}:
            pairs.add(name, before.measurements[name], now.measurements[name])


def _sizes(pairs: Pairs) -> dict[str, Any]:
    estimates = pairs.estimates()
    pass_rate = estimates.pop(PASS_RATE, None)
    return {
        "pass_rate": difference.described(pass_rate, scale=100) if pass_rate else None,
        "measurements": {name: difference.described(estimates[name]) for name in sorted(estimates)},
        "latency": pairs.latency(),
    }


def _matched(view: RunView, other: RunView) -> Iterator[tuple[str, Result, Outcome]]:
    """Each outcome, under the id that its record has in both runs."""
    for result, outcome in view.outcomes():
        yield view.suite.match_id(outcome, other.suite), result, outcome


def _before(outcome: Outcome, excuses: Collection[str], ms: float | None) -> _Before:
    message = records.message(outcome) if outcome.status in TROUBLE else ""
    excuse = _excuse(outcome, excuses)
    return _Before(outcome.status, outcome.source, message, outcome.measurements, excuse, ms)


def _excuse(outcome: Outcome, excuses: Collection[str]) -> Any:
    """What the record was held to, where that was not simply its history."""
    labels = [label for label in outcome.labels if label in excuses]
    return (labels, outcome.expected) if labels else None


def _list_for(before: _Before, now: Outcome, excuses: Collection[str]) -> str:
    match before.status, now.status:
        case "passed", "failed":
            return "newly_failing"
        case "failed", "failed":
            return "still_failing"
        case _, "failed":
            return "failing_not_judged_before"
        case "failed", "passed":
            return "fixed" if before.excuse == _excuse(now, excuses) else "excused"
        case "errored", "passed":
            return "recovered"
        case "failed" | "errored", _:
            return "not_rechecked"
        case _, "errored":
            return "newly_errored"
    return ""


def _changed_measurements(
    before: _Before, now: Outcome
) -> dict[str, tuple[float | None, float | None]]:
    both_judged = {before.status, now.status} <= _JUDGED
    if before.measurements == now.measurements or not both_judged:
        return {}
    old, new = before.measurements or {}, now.measurements or {}
    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _describe(entries: list[Entry], second: RunView, first: RunView) -> None:
    wanted: dict[tuple[bool, str], list[Entry]] = {}
    for entry in entries:
        wanted.setdefault((entry.about_a, entry.id), []).append(entry)
    for from_first, view, other in ((False, second, first), (True, first, second)):
        left = sum(side == from_first for side, _ in wanted)
        if not left:
            continue
        for record, result, outcome in _matched(view, other):
            if found := wanted.get((from_first, record)):
                for entry in found:
                    entry.fields = records.detail(view.suite, result, outcome).fields
                left -= 1
                if not left:
                    break


def _caveats(view: RunView, kept: int) -> Iterator[str]:
    name = f"Run {view.run.id}"
    if kept < view.conclusion.tally.records:
        yield f"{name} kept no passes, so a record that it lacks may not have been sampled."
    if view.conclusion.not_run:
        left = console.counted(view.conclusion.not_run, "record")
        yield f"{name} did not finish: {left} not run."
    yield from (f"{name}: {caveat}" for caveat in view.run.caveats)
