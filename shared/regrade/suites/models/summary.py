"""What a model test found: each SUT's rate, results and tokens, side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from regrade.engine import gate
from regrade.engine.model import Outcome, Result
from regrade.engine.view import Cell, RunView, Summary, Table
from regrade.errors import UsageError
from regrade.host.python import users_code
from regrade.inputs.jsontext import as_text
from regrade.suites.models.intervals import clustered_wilson
from regrade.suites.models.items import MeasuredTestItem, Response
from regrade.suites.models.jobs import content_of
from regrade.suites.models.loaded import LoadedCode
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.stored import StoredValue, SutRequest
from regrade.suites.models.target import NOT_JUDGED, TRUNCATED

MAX_DISAGREEMENTS = 200


@dataclass
class _Score:
    """Everything counted for one SUT."""

    statuses: Counter[str] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)
    """By the digest of an item's prompts."""
    tries: Counter[str] = field(default_factory=Counter)
    usage: Counter[str] = field(default_factory=Counter)
    measured: list[MeasuredTestItem] = field(default_factory=list)


class _Reading:
    """One pass over the run's results."""

    def __init__(self, settings: ModelSettings, view: RunView, code: LoadedCode) -> None:
        self.scores = defaultdict(
            _Score, {source: _Score() for source in view.run.notes["records"]}
        )
        self.prompts: dict[str, str] = {}
        self.errors: Counter[str] = Counter()
        self.annotator_usage: Counter[str] = Counter()
        self.unmeasurable = ""
        self.unjudged = False
        self.test = None
        try:
            self.test = code.test
        except UsageError as error:
            # A finished run must stay readable after its test's file has been edited.
            if not view.run.finished:
                raise
            self.unmeasurable = f"The test's results are in this run's report_data.json: {error}."
        self._several = len(settings.sut) > 1
        for result in view.results():
            self._add(result)

    def _add(self, result: Result) -> None:
        request: SutRequest | None = result.request
        assert request is not None
        content = content_of(request.prompts)
        if self._several:
            self.prompts[content] = request.prompts[0].as_text()[:200]
        if result.reply:
            _count(self.scores[result.outcomes[0].source].usage, result.reply.responses)
            _count(self.annotator_usage, result.reply.annotator_responses)
        for outcome in result.outcomes:
            score = self.scores[outcome.source]
            score.statuses[outcome.status] += 1
            if outcome.status != "skipped":
                score.tries[content] += 1
                score.passes[content] += outcome.status == "passed"
            if outcome.status == "errored":
                self.errors[_error_text(outcome)] += 1
            self.unjudged |= outcome.reason == NOT_JUDGED
            if self.test and outcome.measurements and outcome.expected:
                item = outcome.expected.test_item(request)
                score.measured.append(MeasuredTestItem(item, outcome.measurements))


def summarise(settings: ModelSettings, view: RunView, code: LoadedCode) -> Summary:
    reading = _Reading(settings, view, code)
    planned = view.run.notes["records"]
    figures = {
        source: _figures(settings, reading, score, planned[source])
        for source, score in reading.scores.items()
    }
    summary = Summary(source_name="Model", diff_names=("Answer", "Reply"))
    summary.lines = list(_lines(reading, view))
    summary.panels.append(_side_by_side(figures, reading.unjudged or bool(settings.pytest_name)))
    if rows := _disagreements(reading):
        shown = f" (first {MAX_DISAGREEMENTS} of {len(rows):,})" * (len(rows) > MAX_DISAGREEMENTS)
        title = f"Where the SUTs differ{shown}"
        summary.panels.append(Table(title, ["Prompt", *figures], rows[:MAX_DISAGREEMENTS]))
    if short := [source for source, each in figures.items() if not each["meets_threshold"]]:
        needed = gate.percent(settings.pass_threshold)
        summary.veto = f"Below the threshold of {needed}: {', '.join(short)}."
    if silent := [
        source for source, each in figures.items() if not each["passed"] + each["failed"]
    ]:
        summary.unchecked = f"Nothing was judged for {', '.join(silent)}."
    summary.data = {
        "suts": figures,
        "items": view.run.notes["items"],
        "repeat": settings.repeat,
        "data_versions": view.run.notes.get("data_versions", {}),
        "annotator_usage": _usage(reading.annotator_usage),
    }
    return summary


def _figures(
    settings: ModelSettings, reading: _Reading, score: _Score, planned: int
) -> dict[str, Any]:
    counts = {name: score.statuses[name] for name in ("passed", "failed", "errored", "skipped")}
    denominator, not_run = planned - counts["skipped"], planned - score.statuses.total()
    interval = None
    if counts["passed"] + counts["failed"] and not not_run:
        clusters = [(score.passes[content], tries) for content, tries in score.tries.items()]
        interval = [100 * bound for bound in clustered_wilson(clusters)]
    figures = {
        **counts,
        "not_run": not_run,
        "sampled": planned,
        "denominator": denominator,
        "pass_rate": gate.pass_rate(counts["passed"], denominator, settings.pass_threshold),
        "interval": interval,
        "meets_threshold": gate.meets(counts["passed"], denominator, settings.pass_threshold),
        "usage": _usage(score.usage),
    }
    if reading.test:
        results = None
        if score.measured:
            with users_code("aggregate_measurements"):
                results = _plain(reading.test.aggregate_measurements(score.measured))
        # A mean over the survivors must not be mistaken for the test's result.
        whole = len(score.measured) == planned
        figures["measured"] = len(score.measured)
        figures["results"] = results if whole else None
        figures["partial_results"] = None if whole else results
    return figures


def _plain(results: Any) -> dict[str, Any]:
    def unknown(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else StoredValue.of(value).value

    plain = msgspec.json.decode(msgspec.json.encode(results, enc_hook=unknown))
    return plain if isinstance(plain, dict) else {"result": plain}


def _count(usage: Counter[str], responses: list[Response]) -> None:
    for response in responses:
        if response.cached:
            usage["cached"] += 1
            continue
        usage["calls"] += 1
        if response.completion_tokens is None:
            usage["calls_without_usage"] += 1
        usage["prompt_tokens"] += response.prompt_tokens or 0
        usage["completion_tokens"] += response.completion_tokens or 0


def _usage(usage: Counter[str]) -> dict[str, int]:
    names = ("calls", "cached", "prompt_tokens", "completion_tokens", "calls_without_usage")
    return {name: usage[name] for name in names}


def _tokens(usage: dict[str, int]) -> str:
    if usage["calls_without_usage"] == usage["calls"]:
        return ""
    text = f"{usage['prompt_tokens']:,} in, {usage['completion_tokens']:,} out"
    return f"at least {text}" if usage["calls_without_usage"] else text


def _error_text(outcome: Outcome) -> str:
    finding = outcome.findings[0]
    words = (f"{finding.type}:", finding.message, finding.details.get("response_text", ""))
    return " ".join(" ".join(words).split())[:300]


def _lines(reading: _Reading, view: RunView) -> Iterator[str]:
    yield from (f"{count:,} errored: {text}" for text, count in reading.errors.most_common(3))
    if truncated := view.conclusion.tally.counts.get(TRUNCATED):
        yield f"{truncated:,} had a reply cut off at the token limit (--max_tokens)."
    if reading.unjudged:
        yield "The test does not say what passes. Give it passed(), or add --pass_if 'NAME>=VALUE'."
    if reading.unmeasurable:
        yield reading.unmeasurable
    if tokens := _tokens(_usage(reading.annotator_usage)):
        yield f"Annotators' tokens: {tokens}."


def _side_by_side(figures: dict[str, dict[str, Any]], unjudged: bool) -> Table:
    """A column for each SUT, and a row for each thing that is known of any."""
    columns = [_column(each, unjudged) for each in figures.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    rows: list[list[str | Cell]] = [
        [name, *(column.get(name) or "-" for column in columns)]
        for name in names
        if any(column.get(name) for column in columns)
    ]
    return Table("Results", ["SUT", *figures], rows, on_console=True)


def _column(figures: dict[str, Any], unjudged: bool) -> dict[str, str | Cell]:
    column: dict[str, str | Cell] = {}
    if not unjudged:
        rate = gate.percent(figures["pass_rate"])
        column["Passed"] = Cell(
            f"{rate} ({figures['passed']:,} of {figures['denominator']:,})",
            "passed" if figures["meets_threshold"] else "failed",
        )
    interval, usage = figures["interval"], figures["usage"]
    column["95% interval"] = "{:.1f}% to {:.1f}%".format(*interval) if interval else ""
    column["Errored"] = f"{figures['errored']:,}" if figures["errored"] else ""
    column["Calls"] = f"{usage['calls']:,}" + f" (+{usage['cached']:,} cached)" * (
        usage["cached"] > 0
    )
    column["Tokens"] = _tokens(usage)
    partial = figures.get("partial_results")
    note = f" (only {figures['measured']:,} of {figures['sampled']:,} measured)" if partial else ""
    for name, value in _flat(figures.get("results") or partial or {}):
        # The space keeps a result called Passed or Calls from replacing that row.
        column[f"{name} " if name in column else name] = _value(value) + note
    return column


def _flat(results: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in results.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _value(value: Any) -> str:
    if not isinstance(value, float):
        return as_text(value)[:200]
    short = f"{value:.6g}"
    # 0.9999999 must not read as 1.
    return repr(value) if float(short).is_integer() and float(short) != value else short


def _disagreements(reading: _Reading) -> list[list[str | Cell]]:
    rows: list[list[str | Cell]] = []
    for content, prompt in reading.prompts.items():
        counts = [(each.passes[content], each.tries[content]) for each in reading.scores.values()]
        if len(set(counts)) > 1:
            rows.append([prompt, *(_cell(passes, tries) for passes, tries in counts)])
    return rows


def _cell(passes: int, tries: int) -> Cell:
    status = "" if not tries else "passed" if passes == tries else "failed"
    return Cell(f"{passes} of {tries}", status)
