"""Turns chosen failures of a run into entries of the acceptance ledger."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from regrade.engine.run import now
from regrade.engine.view import TROUBLE
from regrade.errors import UsageError
from regrade.suites.replay.analysis import traits
from regrade.suites.replay.analysis.doubts import doubt
from regrade.suites.replay.analysis.evidence import Evidence, ReplayView, evidence
from regrade.suites.replay.expected import Accepted
from regrade.suites.replay.standard import FLAKY

_DISAGREES = "flaky: the grader disagreed with itself, so there is no one verdict to expect"


class Choice(NamedTuple):
    """An outcome, and those of its records that the user chose."""

    seen: Evidence
    ids: list[str]


@dataclass
class Decision:
    run_id: str
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What was accepted, by request key."""
    changes: Counter[str] = field(default_factory=Counter)
    """Failed submissions of the run that the entries settle, chosen or not, by direction."""
    refused: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Ids, by why they cannot be accepted."""
    unchanged: int = 0
    """Chosen submissions that did not fail."""
    doubts: list[str] = field(default_factory=list)
    saved_in: Path | None = None
    """The file that holds the entries, if they are not in a store."""


def by_ids(view: ReplayView, ids: Collection[str]) -> list[Choice]:
    """Choose records by id. An id is matched exactly, or else whatever its case."""
    wanted = {each.lower(): each for each in ids}
    found: defaultdict[str, list[Choice]] = defaultdict(list)
    for seen in evidence(view):
        for record_id in seen.outcome.ids:
            if record_id.lower() in wanted:
                found[record_id.lower()].append(Choice(seen, [record_id]))
    missing = [each for folded, each in wanted.items() if folded not in found]
    if missing:
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise UsageError(
            f"Run {view.run.id} has no submission {missing[0]!r:.80}{more}, so nothing was changed."
            " Name the run that they came from with --run_id."
        )
    as_typed = set(ids)
    chosen = []
    for matches in found.values():
        chosen += [match for match in matches if match.ids[0] in as_typed] or matches
    return chosen


def by_groups(view: ReplayView, groups: Collection[str]) -> list[Choice]:
    """Choose every record of these causes."""
    known = {cause.id for cause in view.summary.causes}
    missing = [group for group in groups if group not in known]
    if missing:
        raise UsageError(
            f"Run {view.run.id} has no group {missing[0]!r};"
            f" `regrade analyze --run_id {view.run.id}` lists its groups."
        )
    return [
        Choice(seen, list(seen.outcome.ids))
        for seen in evidence(view)
        if seen.outcome.status in TROUBLE and _group_of(view, seen) in groups
    ]


def decide(view: ReplayView, chosen: list[Choice], why: str | None) -> Decision:
    """Work out what accepting these records would record, and what it must refuse."""
    decision = Decision(view.run.id)
    inconsistent = _answered_differently(view, {seen.result.key for seen, _ in chosen})
    titles = {cause.id: cause.title for cause in view.summary.causes}
    stamp = {"when": now().isoformat(timespec="seconds"), "run": view.run.id}
    for seen, ids in chosen:
        key = seen.result.key
        if seen.outcome.status not in TROUBLE:
            decision.unchanged += len(ids)
            continue
        refusal = _refusal(seen, inconsistent)
        if refusal:
            decision.refused[refusal] += ids
        elif key not in decision.entries and seen.new:
            group = _group_of(view, seen)
            about = {"why": why or titles[group], "group": group, "request": seen.example}
            decision.entries[key] = msgspec.structs.asdict(Accepted.of(seen.new)) | stamp | about
            decision.doubts += _doubts(seen)
    if decision.entries:
        for seen in evidence(view):
            if seen.outcome.status == "failed" and seen.result.key in decision.entries:
                decision.changes[seen.change.direction] += seen.outcome.records
    return decision


def _doubts(seen: Evidence) -> list[str]:
    if found := doubt(seen):
        return [found[1]]
    if seen.new and seen.new.kind == "exception" and seen.old and seen.old.points:
        return [f"{seen.example} earned a mark, and now raises an exception."]
    return []


def _refusal(seen: Evidence, inconsistent: Collection[str]) -> str:
    if seen.outcome.status == "errored":
        return "errored: the grader gave no answer, so there is nothing to expect"
    if not seen.result.request or not seen.new:
        return "stored by the old tool without the request or the verdict; replay it first"
    if seen.new.kind == "malformed":
        return "malformed: the reply was neither a verdict nor an exception"
    if FLAKY in seen.outcome.labels or seen.result.key in inconsistent:
        return _DISAGREES
    return ""


def _answered_differently(view: ReplayView, keys: Collection[str]) -> set[str]:
    """With --no_dedupe, a request is sent many times, and may not always get the same answer."""
    if not view.suite.settings.no_dedupe:
        return set()
    marks: defaultdict[str, set[float | None]] = defaultdict(set)
    for seen in evidence(view):
        key = seen.result.key
        if key not in keys:
            continue
        if seen.new:
            marks[key].add(None if FLAKY in seen.outcome.labels else seen.new.points)
        elif seen.outcome.plain_pass:
            grade_class = seen.result.facets["traits"][0]
            if grade_class in (traits.CORRECT, traits.INCORRECT):
                marks[key].add(float(grade_class))
    return {key for key, given in marks.items() if len(given) > 1}


def _group_of(view: ReplayView, seen: Evidence) -> str:
    if view.summary.cause_of is None:
        raise UsageError(f"Run {view.run.id} could not be analysed: {view.conclusion.reason}")
    return view.summary.cause_of(seen.result, seen.outcome)
