"""Whether to ship, in one sentence. The gate decides; this says what its verdict asks for."""

from regrade.engine.run import Verdict
from regrade.engine.view import RunView, Summary
from regrade.reports.console import counted
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.objections import Submissions
from regrade.suites.replay.settings import ReplaySettings


def by_verdict(
    settings: ReplaySettings, view: RunView, analysis: Analysis, summary: Summary
) -> dict[Verdict, str]:
    """A sentence for each verdict, since a run is summarised before it is given one."""
    return {
        "passed": _after_a_pass(settings, view, analysis, summary),
        "failed": _after_a_failure(view, analysis),
        "no_verdict": "Do not ship on this run: it did not check enough to say.",
    }


def _after_a_pass(
    settings: ReplaySettings, view: RunView, analysis: Analysis, summary: Summary
) -> str:
    tally = view.conclusion.tally
    if tally.failed + tally.errored:
        allowed = counted(tally.failed + tally.errored, "record")
        return f"The threshold lets this ship, though {allowed} failed or errored: read them first."
    if summary.data["partial"]:
        return "What was replayed passes, but it is only part of a run: ship on a whole one."
    if settings.noisy:
        found = "its marks differ from the baseline's by less than the margin"
    elif analysis.moves.students:
        found = "every changed mark has been accepted"
    elif Submissions.of(view, analysis).sampled:
        found = "no mark changed in what was checked"
    else:
        found = "every probe that was judged passed"
    if analysis.beyond.groups:
        return f"Ready to ship: {found}. Read what changed beyond the mark first."
    return f"Ready to ship: {found}."


def _after_a_failure(view: RunView, analysis: Analysis) -> str:
    totals, calls = view.conclusion, analysis.opinions.calls
    wrong, right = calls.get("wrong", 0), calls.get("right", 0)
    undecided = totals.tally.failed - wrong - right
    if wrong:
        more = f", and {_need_a_person(undecided, 'more')}" if undecided else ""
        # Probes alone may have had no earlier version to change from.
        noun = "change" if Submissions.of(view, analysis).sampled else "mark"
        return f"Do not ship: the referee calls {counted(wrong, noun)} wrong{more}."
    if totals.not_run:
        return f"Do not ship yet: the run stopped with {counted(totals.not_run, 'record')} to go."
    if undecided:
        noun = "change" if undecided == 1 else "changes"
        return f"Do not ship yet: {_need_a_person(undecided, noun)}."
    if totals.tally.errored:
        return f"Do not ship yet: {counted(totals.tally.errored, 'record')} got no answer."
    if right:
        return "Do not ship yet: the referee calls every change right; accept them and run again."
    return "Do not ship: the candidate differs from the baseline over the run as a whole."


def _need_a_person(count: int, noun: str) -> str:
    return f"{count:,} {noun} {'needs' if count == 1 else 'need'} a person's decision"
