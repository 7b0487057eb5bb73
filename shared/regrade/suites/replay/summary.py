"""What a replay found, in sentences, causes and report_data.json's keys."""

import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from regrade.engine.gate import wilson
from regrade.engine.view import Rates, RunView, Summary
from regrade.suites.replay import excuses
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.analysis.causes import CauseFinder
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.standard import ACCEPTED, FLAKY

_COUNTED = {
    FLAKY: "flaky: asked again, the grader disagreed with itself",
    ACCEPTED: "judged against an accepted verdict",
    "parsing_warnings": "passed with a parsing warning: the same exception as before",
    "feedback_warnings": "with different feedback",
}
_COVERAGE = ("areas", "areas_tested", "param_sets", "param_sets_tested")


def summarise(settings: ReplaySettings, view: RunView) -> Summary:
    """Put the run's stored analysis into words."""
    analysis = msgspec.convert(view.run.analysis, Analysis)
    notes, tally = view.run.notes, view.conclusion.tally
    summary = Summary(
        source_name="Area",
        diff_names=("Feedback before", "Feedback now"),
        data=_data(settings, view, analysis),
    )
    if tally.failed or tally.errored:
        _explain(settings, view, analysis, summary)
    summary.lines += excuses.lines(tally, analysis)
    for name, text in _COUNTED.items():
        if name in tally.counts:
            summary.lines.append(f"{tally.counts[name]:,} {text}.")
    summary.unchecked = excuses.too_many(view.conclusion, settings.max_excused)
    if "acceptances_unconfirmed" in notes:
        summary.unchecked = (
            f"{notes['acceptances_unconfirmed']}, so the acceptances in force are not known, and a"
            " grader that lost an accepted fix could pass."
        )
        summary.lines.append(summary.unchecked)
    if notes.get("exclusions"):
        summary.lines.append(f"{notes['exclusions']:,} submissions are on the exclusion list.")
    if not summary.data["partial"]:
        summary.lines += _reach(settings, view, summary)
    return summary


def _data(settings: ReplaySettings, view: RunView, analysis: Analysis) -> dict[str, Any]:
    notes = view.run.notes
    coverage = {k: notes[k] for k in (*_COVERAGE, "exclusions", "acceptances") if k in notes}
    if "areas" in notes and analysis.tested:
        coverage["areas_tested"], coverage["param_sets_tested"] = analysis.tested
    return {
        "seed": settings.seed,
        "eval_function_name": settings.eval_function_name,
        "source_eval_function_name": settings.history_of,
        "api_mode": settings.api_mode,
        "sampling": settings.sampling,
        "partial": bool(settings.rerun or notes.get("partial")),
        "coverage": coverage,
        "directions": analysis.directions,
        "excused": excuses.count(view.conclusion.tally),
        "max_excused": settings.max_excused,
        "exclusions_applied": notes.get("exclusions_applied", True),
        "acceptances_applied": "acceptances_unconfirmed" not in notes,
    }


def _explain(settings: ReplaySettings, view: RunView, analysis: Analysis, summary: Summary) -> None:
    accept = f"regrade accept --eval_function_name {shlex.quote(settings.eval_function_name)}"
    exclude = f"regrade exclusions --eval_function_name {shlex.quote(settings.history_of)} add"
    summary.settle_command = f"{accept} --run_id {view.run.id} --group"
    for group in analysis.groups:
        if group.change.can_be_accepted:
            group.cause.command = f"{summary.settle_command} {group.cause.id}"
    found = [group.cause for group in analysis.groups if group.cause.records]
    summary.causes = sorted(found, key=lambda cause: (-cause.records, cause.id))
    summary.cause_of = CauseFinder(analysis.groups).id_of
    summary.doubts = analysis.doubts
    if analysis.has_passes:
        summary.panels = [
            Rates("By response area", analysis.by_area),
            Rates("By parameter set", analysis.by_param_set),
        ]
    changes = (f"{words} ({count:,})" for words, count in analysis.directions.items())
    summary.lines.append(f"What changed: {'; '.join(changes)}.")
    summary.csv_commands = [f"{command} --from_csv ticked.csv" for command in (accept, exclude)]
    summary.next_command = f"regrade analyze --run_id {view.run.id}"


def _reach(settings: ReplaySettings, view: RunView, summary: Summary) -> Iterator[str]:
    coverage, totals = summary.data["coverage"], view.conclusion
    tally = totals.tally
    # Records that got no answer, or were excused, may be the very ones that would change.
    all_answered = not (tally.errored or totals.not_run or summary.unchecked)
    if settings.submission_limit == totals.sampled and all_answered:
        unknown = excuses.count(tally)
        low, _ = wilson(tally.failed, totals.sampled)
        _, high = wilson(min(totals.sampled, tally.failed + unknown), totals.sampled)
        summary.data["change_rate_interval"] = [100 * low, 100 * high]
        if tally.failed:
            yield f"Across the whole history, {low:.2%} to {high:.2%} would change (95% interval)."
        else:
            yield f"This rules out changes to more than {high:.2%} of history (95% interval)."
    if "areas" in coverage:
        areas, areas_tested, sets, sets_tested = (coverage[name] for name in _COVERAGE)
        yield (
            f"Untested: {areas - areas_tested:,} of {areas:,} response areas,"
            f" {sets - sets_tested:,} of {sets:,} parameter sets."
        )
    since = f", submissions since {settings.since}" if settings.since else ""
    yield f"Seed {settings.seed}{since}."
