"""Turns chosen failures of a run into entries of the acceptance ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from regrade.engine.model import Outcome, Result
from regrade.engine.run import now
from regrade.engine.view import TROUBLE, RunView, alike
from regrade.errors import UsageError
from regrade.suites.replay.analysis import traits
from regrade.suites.replay.analysis.doubts import doubt
from regrade.suites.replay.analysis.evidence import FLAKY, Evidence, quoted
from regrade.suites.replay.judge import acceptance_of

Chosen = list[tuple[Evidence, list[str]]]
"""Alike outcomes, and their ids."""

_DISAGREES = "flaky: the grader disagreed with itself, so there is no one verdict to expect"


@dataclass
class Decision:
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By request key."""
    changes: Counter[str] = field(default_factory=Counter)
    """Failed submissions of the run that the entries settle, chosen or not, by direction."""
    refused: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Ids, by why they cannot be accepted."""
    unchanged: int = 0
    """Chosen submissions that did not fail."""
    doubts: list[str] = field(default_factory=list)


def by_ids(view: RunView, ids: Collection[str]) -> Chosen:
    """An id is matched exactly or else whatever its case."""
    wanted = {each.lower(): each for each in ids}
    exact = set(ids)
    found: defaultdict[str, Chosen] = defaultdict(list)
    for result, outcome in view.outcomes():
        if outcome.id.lower() in wanted:
            found[outcome.id.lower()].append((Evidence(result, outcome), [outcome.id]))
    if missing := [each for folded, each in wanted.items() if folded not in found]:
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise UsageError(
            f"Run {view.run.id} has no submission {missing[0]!r:.80}{more}, so nothing was changed."
            " Name the run that they came from with --run_id."
        )
    return [
        match
        for matches in found.values()
        for match in [each for each in matches if each[1][0] in exact] or matches
    ]


def by_groups(view: RunView, groups: Collection[str]) -> Chosen:
    known = {cause.id for cause in view.summary.causes}
    if missing := [group for group in groups if group not in known]:
        raise UsageError(
            f"Run {view.run.id} has no group {missing[0]!r};"
            f" `regrade analyze --run_id {view.run.id}` lists its groups."
        )
    return [
        (Evidence(result, outcome), ids)
        for result in view.results()
        for outcome, ids in alike(result.outcomes)
        if outcome.status in TROUBLE and _cause_of(view)(result, outcome) in groups
    ]


def decide(view: RunView, chosen: Chosen, why: str | None) -> Decision:
    decision = Decision()
    torn = _answered_differently(view, {seen.result.key for seen, _ in chosen})
    titles = {cause.id: cause.title for cause in view.summary.causes}
    stamp = {"when": now().isoformat(timespec="seconds"), "run": view.run.id}
    for seen, ids in chosen:
        key = seen.result.key
        if seen.outcome.status not in TROUBLE:
            decision.unchanged += len(ids)
        elif refusal := _refusal(seen) or _DISAGREES * (key in torn):
            decision.refused[refusal] += ids
        elif key not in decision.entries and (answer := seen.answer):
            group = _cause_of(view)(seen.result, seen.outcome)
            response, reference, _ = seen.parts
            request = f"{quoted(response)} for {quoted(reference)}"
            decision.entries[key] = {
                **acceptance_of(answer),
                **stamp,
                "why": why or titles[group],
                "group": group,
                "request": request,
            }
            if found := doubt(seen):
                decision.doubts.append(found[1])
            elif answer.kind == "exception" and (expected := seen.expected) and expected.grade:
                decision.doubts.append(f"{request} earned a mark, and now raises an exception.")
    for result in view.results() if decision.entries else ():
        for outcome, ids in alike(result.outcomes) if result.key in decision.entries else ():
            if outcome.status == "failed":
                decision.changes[Evidence(result, outcome).direction] += len(ids)
    return decision


def _refusal(seen: Evidence) -> str:
    if seen.outcome.status == "errored":
        return "errored: the grader gave no answer, so there is nothing to expect"
    if not seen.result.request or not (answer := seen.answer):
        return "stored by the old tool without the request or the verdict; replay it first"
    if answer.kind == "malformed":
        return "malformed: the reply was neither a verdict nor an exception"
    return _DISAGREES * (FLAKY in seen.outcome.labels)


def _answered_differently(view: RunView, keys: Collection[str]) -> set[str]:
    """With --no_dedupe, a request is sent many times, and may not always get the same answer."""
    answers: defaultdict[str, set[object]] = defaultdict(set)
    for result in view.results() if view.suite.settings.no_dedupe else ():
        if result.key not in keys:
            continue
        outcome = result.outcomes[0]
        if answer := Evidence(result, outcome).answer:
            answers[result.key].add(None if FLAKY in outcome.labels else answer.points)
        elif outcome.plain_pass and (grade := result.facets["traits"][0]) != traits.PARTIAL:
            answers[result.key].add(float(grade))
    return {key for key, given in answers.items() if len(given) > 1}


def _cause_of(view: RunView) -> Callable[[Result, Outcome], str]:
    if view.summary.cause_of is None:
        raise UsageError(f"Run {view.run.id} could not be analysed: {view.closing.reason}")
    return view.summary.cause_of
