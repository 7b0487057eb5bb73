"""What a replay found, in sentences, causes and report_data.json's keys."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from regrade.engine.gate import wilson
from regrade.engine.view import RunView, Summary
from regrade.suites.replay.analysis import traits
from regrade.suites.replay.analysis.causes import Causes
from regrade.suites.replay.analysis.evidence import EXCEPTION, Evidence
from regrade.suites.replay.judge import PARTIAL_MARK, Expected
from regrade.suites.replay.settings import ReplaySettings


def summarise(settings: ReplaySettings, view: RunView) -> Summary:
    tally = view.closing.tally
    summary = Summary(
        source_name="Area",
        diff_names=("Recorded feedback", "Feedback now"),
        merge_alike=True,
        data={
            "seed": settings.seed,
            "eval_function_name": settings.eval_function_name,
            "source_eval_function_name": settings.source,
            "api_mode": settings.api_mode,
            "sampling": settings.sampling,
            "partial": bool(settings.rerun),
            "coverage": _coverage(view),
            "directions": {},
        },
    )
    if tally.failed or tally.errored:
        _explain(settings, view, summary)
    if tally.skipped:
        summary.lines.append(f"{tally.skipped:,} skipped: {PARTIAL_MARK}.")
        if view.closing.verdict == "passed" and _on_another_scale(view):
            summary.unchecked = (
                "The history's marks go above 1, so its correct submissions were skipped. Divide"
                " each grade by the full mark, or use --api_mode mued."
            )
    summary.lines += _counted(tally.counts)
    if tally.failed and "baseline" in view.run.endpoints and (count := _not_compared(view)):
        summary.lines.append(
            f"{count:,} failed with no usable answer from the baseline, so may be stale history;"
            " check --baseline_endpoint and --baseline_header."
        )
    if "stale" in tally.counts and not settings.rerun and _only_exceptions(view):
        summary.unchecked = (
            "Nothing was graded: the grader raised an exception for every request, as the baseline"
            " did. Check --api_mode and the parameters."
        )
    if exclusions := view.run.notes.get("exclusions"):
        summary.lines.append(f"{exclusions:,} submissions are on the exclusion list.")
    if not settings.rerun:
        summary.lines += _reach(settings, view, summary)
    return summary


def _on_another_scale(view: RunView) -> bool:
    """Whether marks above 1 outnumber marks of 1, as they do where the full mark is 10."""
    lead = 0
    for result, outcome in view.outcomes():
        if outcome.expected:
            grade = Expected(*outcome.expected).grade
            lead += (grade > 1) - (grade == 1)
        else:
            lead -= result.facets["traits"].startswith(traits.CORRECT)
    return lead > 0


def _not_compared(view: RunView) -> int:
    count = 0
    for result, outcome in view.outcomes():
        exchange = Evidence(result, outcome).exchange if outcome.status == "failed" else None
        if exchange and exchange.answer.kind != "malformed":
            count += not exchange.baseline or exchange.baseline.kind == "malformed"
    return count


def _only_exceptions(view: RunView) -> bool:
    answers = (Evidence(*each).answer for each in view.outcomes() if each[1].status != "errored")
    return all(answer and answer.kind == "exception" for answer in answers)


def _explain(settings: ReplaySettings, view: RunView, summary: Summary) -> None:
    causes = Causes(view)
    accept = f"regrade accept --eval_function_name {shlex.quote(settings.eval_function_name)}"
    exclude = f"regrade exclusions --eval_function_name {shlex.quote(settings.source)} add"
    summary.causes, summary.cause_of = causes.ranked(), causes.id_of
    for cause in summary.causes:
        if cause.what.startswith(("was ", "mark ", EXCEPTION)):
            cause.command = f"{accept} --run_id {view.run.id} --group {cause.id}"
    summary.doubts = causes.doubts()
    summary.panels = [
        panel
        for panel in (
            causes.by_area.panel("By response area"),
            causes.by_param_set.panel("By parameter set"),
        )
        if causes.has_passes
    ]
    summary.lines.append(_directions(causes.directions))
    summary.data["directions"] = dict(causes.directions.most_common())
    summary.csv_commands = [f"{command} --from_csv ticked.csv" for command in (accept, exclude)]
    summary.next_command = f"regrade analyze --run_id {view.run.id}"


def _directions(directions: Counter[str]) -> str:
    said = (f"{name} ({count:,})" for name, count in directions.most_common())
    return f"What changed: {'; '.join(said)}."


def _coverage(view: RunView) -> dict[str, Any]:
    """What the sample reached, less what a run that stopped early never got to."""
    notes = view.run.notes
    if not view.closing.not_run or "areas" not in notes:
        return notes
    places = {(o.source, result.facets["param_set"]) for result, o in view.outcomes()}
    return notes | {
        "areas_tested": len({area for area, _ in places}),
        "param_sets_tested": len({param_set for _, param_set in places}),
    }


def _counted(counts: dict[str, int]) -> Iterator[str]:
    sentences = {
        "flaky": "flaky: asked again, the grader disagreed with itself",
        "stale": "passed as stale history: production makes the same change",
        "accepted": "judged against an accepted verdict",
        "parsing_warnings": "passed with a parsing warning: an exception now, as originally",
        "feedback_warnings": "with different feedback",
    }
    yield from (f"{counts[name]:,} {text}." for name, text in sentences.items() if name in counts)


def _reach(settings: ReplaySettings, view: RunView, summary: Summary) -> Iterator[str]:
    notes, tally = summary.data["coverage"], view.closing.tally
    judged = tally.passed + tally.failed
    # Records that got no answer may be the very ones that would change.
    answered = judged and judged == view.closing.denominator and not summary.unchecked
    if settings.submission_limit == view.closing.sampled and answered:
        low, high = wilson(tally.failed, judged)
        summary.data["change_rate_interval"] = [100 * low, 100 * high]
        if tally.failed:
            yield f"Across the whole history, {low:.2%} to {high:.2%} would change (95% interval)."
        else:
            yield f"This rules out changes to more than {high:.2%} of history (95% interval)."
    if "areas" in notes:
        yield (
            f"Untested: {notes['areas'] - notes['areas_tested']:,} of {notes['areas']:,} response"
            f" areas, {notes['param_sets'] - notes['param_sets_tested']:,} of"
            f" {notes['param_sets']:,} parameter sets."
        )
    since = f", submissions since {settings.since}" if settings.since else ""
    yield f"Seed {settings.seed}{since}."
