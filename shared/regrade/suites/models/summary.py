"""What a model test found, and whatever stands against a pass."""

from collections.abc import Iterator

import msgspec

from regrade.engine import gate
from regrade.engine.view import Cause, RunView, Summary
from regrade.errors import UsageError
from regrade.suites.models import panels
from regrade.suites.models.causes import cause_of
from regrade.suites.models.conditions import flattened
from regrade.suites.models.loaded import LoadedCode
from regrade.suites.models.panels import Figures
from regrade.suites.models.rescoring import NEVER_ASKED, asked_in_parts
from regrade.suites.models.scores import Scores
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.target import NOT_JUDGED, TRUNCATED, has_item_rule


def summarise(settings: ModelSettings, view: RunView, code: LoadedCode) -> Summary:
    """Put each variant's figures side by side, and hold each to the gate on its own."""
    summary = Summary(source_name="Model", diff_names=("Answer", "Reply"), cause_of=cause_of)
    summary.causes = msgspec.convert(view.run.analysis, list[Cause])
    try:
        test = code.test
    except UsageError as error:
        # A finished run must stay readable after its test's file has been edited.
        if not view.run.finished:
            raise
        test = None
        summary.lines.append(f"The test's results are in this run's report_data.json: {error}.")
    scores = Scores(settings, view, measuring=test is not None)
    figures = {
        name: score.figures(settings.pass_threshold, test)
        for name, score in scores.by_variant.items()
    }
    has_rate = not settings.pytest_name and (test is None or has_item_rule(settings, test))
    summary.panels.append(panels.side_by_side(figures, has_rate))
    disagreements = panels.disagreements(scores)
    if disagreements.rows:
        summary.panels.append(disagreements)
    summary.lines += _lines(settings, view, scores)
    _hold_to_threshold(settings, figures, summary)
    if test:
        _hold_to_result_rules(settings, figures, summary)
    summary.unchecked = _doubt(view, scores) or summary.unchecked
    if scores.can_retry and view.run.trigger == "cli" and not settings.pytest_name:
        server = " --base_url URL" if "target" in view.run.endpoints else ""
        summary.next_command = f"regrade resume {view.run.id} --retry_errors{server}"
    summary.data = {
        "suts": figures,
        "items": view.run.notes["items"],
        "repeat": settings.repeat,
        "system_prompts": settings.system_prompts,
        "data_versions": view.run.notes.get("data_versions", {}),
        "annotator_usage": msgspec.to_builtins(scores.annotator_usage),
    }
    return summary


def _hold_to_threshold(settings: ModelSettings, figures: Figures, summary: Summary) -> None:
    short = [
        name
        for name, each in figures.items()
        if each["denominator"] and not each["meets_threshold"]
    ]
    if short:
        needed = gate.percent(settings.pass_threshold)
        summary.veto = f"Below the threshold of {needed}: {', '.join(short)}."
        if len(figures) > 1:
            summary.advice["failed"] = f"{len(short):,} of {len(figures):,} SUTs fell short."
    silent = [name for name, each in figures.items() if not each["passed"] + each["failed"]]
    if silent:
        summary.unchecked = f"Nothing was judged for {', '.join(silent)}."


def _hold_to_result_rules(settings: ModelSettings, figures: Figures, summary: Summary) -> None:
    for name, each in figures.items():
        results = dict(flattened(each["results"] or {}))
        for rule in settings.result_rules:
            if each["results"] is None:
                summary.unchecked = f"Not every item of {name} was measured, as {rule} needs."
                continue
            try:
                holds = rule.holds(results)
            except LookupError as error:
                summary.unchecked = f"{error}. --rescore judges these replies again."
                continue
            found = f"{name} has {rule.name} = {results[rule.name]:.15g}"
            if holds:
                summary.lines.append(f"{found}, which meets {rule}.")
            elif summary.veto:
                summary.veto += f" {found}, but {rule} is required."
            else:
                summary.veto = f"{found}, but {rule} is required."


def _doubt(view: RunView, scores: Scores) -> str:
    never_asked = scores.skip_reasons[NEVER_ASKED]
    if never_asked:
        return f"The run that is rescored has no reply for {never_asked:,} of these records."
    for name, score in scores.by_variant.items():
        if len(score.models) > 1 and asked_in_parts(view.run):
            return (
                f"{name} answered as {' and as '.join(sorted(score.models))}, and two versions"
                " must not share one verdict. Start a new run."
            )
    return ""


def _lines(settings: ModelSettings, view: RunView, scores: Scores) -> Iterator[str]:
    if len(settings.system_prompts) > 1:
        for number, prompt in enumerate(settings.system_prompts, 1):
            yield f"system{number}: {prompt!r:.100}"
    for text, count in scores.errors.most_common(3):
        yield f"{count:,} errored: {text}"
    truncated = view.conclusion.tally.counts.get(TRUNCATED)
    if truncated:
        yield f"{truncated:,} had a reply cut off at the token limit (--max_tokens)."
    if scores.skip_reasons[NOT_JUDGED]:
        yield (
            "The test does not say what passes. Give it passed(), or add --pass_if 'NAME>=VALUE'"
            " for each item or --require 'NAME>=VALUE' for its results."
        )
    tokens = scores.annotator_usage.tokens()
    if tokens:
        yield f"Annotators' tokens: {tokens}."
