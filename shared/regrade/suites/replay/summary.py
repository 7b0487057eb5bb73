"""What a replay found, in sentences and in report_data.json's keys."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from regrade.engine.gate import wilson
from regrade.engine.model import Outcome, Result
from regrade.engine.view import RunView, Summary
from regrade.suites.replay.judge import GRADE_MISMATCH
from regrade.suites.replay.settings import ReplaySettings


def summarise(settings: ReplaySettings, view: RunView) -> Summary:
    tally = view.closing.tally
    changes: Counter[str] = Counter()
    if tally.records > tally.passed:
        changes.update(_change(r, o) for r, o in view.outcomes() if o.status != "passed")
    lines = [f"{count:,} {change}." for change, count in changes.most_common(6)]
    lines += _counted(tally.counts)
    data: dict[str, Any] = {
        "seed": settings.seed,
        "eval_function_name": settings.eval_function_name,
        "source_eval_function_name": settings.source,
        "api_mode": settings.api_mode,
        "sampling": settings.sampling,
        "partial": bool(settings.rerun),
        "coverage": view.run.notes,
    }
    if not settings.rerun:
        lines += _reach(settings, view, data)
    trouble = tally.failed or tally.errored
    return Summary(lines, [], data, f"regrade analyze --run_id {view.run.id}" if trouble else "")


def _change(result: Result, outcome: Outcome) -> str:
    if outcome.status == "skipped":
        return f"skipped: {outcome.reason}"
    finding = outcome.findings[0]
    if finding.type == GRADE_MISMATCH:
        return "marks changed"
    return finding.type


def _counted(counts: dict[str, int]) -> Iterator[str]:
    sentences = {
        "flaky": "flaky: asked again, the grader disagreed with itself",
        "stale": "passed as stale history: production makes the same change",
        "accepted": "judged against an accepted verdict",
        "parsing_warnings": "passed with a parsing warning: an exception now, as originally",
        "feedback_warnings": "with different feedback",
    }
    yield from (f"{counts[name]:,} {text}." for name, text in sentences.items() if name in counts)


def _reach(settings: ReplaySettings, view: RunView, data: dict[str, Any]) -> Iterator[str]:
    notes, tally = view.run.notes, view.closing.tally
    judged = tally.passed + tally.failed
    if settings.submission_limit == view.closing.sampled and judged and not view.closing.not_run:
        low, high = wilson(tally.failed, judged)
        data["change_rate_interval"] = [100 * low, 100 * high]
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
    if notes.get("exclusions"):
        yield f"{notes['exclusions']:,} submissions are on the exclusion list."
    since = f", submissions since {settings.since}" if settings.since else ""
    yield f"Seed {settings.seed}{since}."
