"""What a one-hop run found: the grid of services and tests, and each outcome in words."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from regrade.engine.model import Outcome, Result
from regrade.engine.view import Cell, Detail, RunView, Summary, Table
from regrade.reports.console import counted
from regrade.suites.onehop import results
from regrade.suites.onehop.model import SCHEMA_NOT_CHECKED, TESTS, Check, Kept, Query, Resource
from regrade.suites.onehop.settings import OneHopSettings

_MOST_LINES = 5
_SHOWN_REPLY_CHARS = 4000


def summarise(settings: OneHopSettings, view: RunView) -> Summary:
    grid: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    troubles: Counter[str] = Counter()
    skips: Counter[str] = Counter()
    warnings: Counter[str] = Counter()
    unvalidated: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for _, outcome in view.outcomes():
        if outcome.expected:
            grid[outcome.source][outcome.expected.test][outcome.status] += 1
        if outcome.status == "skipped":
            skips[outcome.reason] += 1
        elif outcome.status != "passed":
            first = outcome.findings[0]
            troubles[kind := f"{outcome.status} ({first.type})"] += 1
            examples.setdefault(kind, first.message)
        for code, finding in {f.type: f for f in outcome.findings}.items():
            if code == SCHEMA_NOT_CHECKED:
                unvalidated[finding.message] += 1
            elif finding.category == "warnings":
                warnings[code] += 1

    tested = list(results.resources(view).values())
    lines = [
        f"The TRAPI schema check did not run for {counted(count, 'test')}. {why}"
        for why, count in unvalidated.most_common(_MOST_LINES)
    ]
    lines += _counted(troubles, lambda kind: f"{kind}, such as: {examples[kind]}")
    lines += _counted(skips, lambda reason: f"skipped: {reason.rstrip('.')}.")
    lines += _counted(warnings, lambda code: f"with {code}.")
    lines.append(f"Result files: test_results/{view.run.id}")
    missed = list(dict.fromkeys(each.folder for each in tested if each.fault))
    return Summary(
        lines,
        [_grid(tested, grid, settings.tests), _services(tested)],
        {
            "biolink_version": view.run.notes["biolink_version"],
            "schema_not_checked": unvalidated.total(),
            "not_tested": missed,
            "grid": grid,
        },
        # However many tests these stand for, a threshold cannot excuse them.
        unchecked=f"Could not be tested: {', '.join(missed)[:300]}." if missed else "",
        source_name="Service",
    )


def _counted(counts: Counter[str], words: Callable[[str], str]) -> Iterator[str]:
    yield from (f"{count:,} {words(key)}" for key, count in counts.most_common(_MOST_LINES))
    if len(counts) > _MOST_LINES:
        yield f"The result files list {counted(len(counts) - _MOST_LINES, 'more kind')}."


def _grid(
    tested: list[Resource], grid: dict[str, dict[str, Counter[str]]], tests: list[str]
) -> Table:
    rows: list[list[str | Cell]] = []
    for resource in tested:
        if cells := grid.get(resource.folder):
            rows.append([resource.folder, *(_cell(cells.get(test)) for test in tests)])
        elif resource.fault:
            rows.append([resource.folder, *(Cell("errored", "errored") for _ in tests)])
        elif not resource.skip:
            rows.append([resource.folder, *(_cell(None) for _ in tests)])
    columns = ["Service", *(TESTS[test] for test in tests)]
    return Table("Edges recovered, by service and test", columns, rows, on_console=True)


def _cell(counts: Counter[str] | None) -> Cell:
    if not counts:
        return Cell("not run")
    status = next(each for each in ("failed", "errored", "passed", "skipped") if counts[each])
    tried = counts.total() - counts["skipped"]
    judged = counts["passed"] + counts["failed"]
    return Cell(f"{counts['passed']}/{tried}" if judged else status, status)


def _services(tested: list[Resource]) -> Table:
    columns = ["Service", "URL", "Maturity", "TRAPI", "Declared Biolink", "Not tested because"]
    rows: list[list[str | Cell]] = [
        [r.folder, r.url, r.x_maturity, r.trapi_version, r.biolink_version, r.fault or r.skip]
        for r in tested
    ]
    return Table("Services", columns, rows)


def describe(result: Result[Query, Check, Kept], outcome: Outcome[Check]) -> Detail:
    check, query, kept = outcome.expected, result.request, result.reply
    if check is None or query is None:
        return Detail()
    fields = {"Edge": str(check.edge)}
    if not query.body:
        return Detail(fields)
    fields["Query"] = _in_words(query.body["message"]["query_graph"])
    fields["HTTP status"] = str(kept.status) if kept else ""
    if kept and kept.text and outcome.status != "passed":
        fields["Start of the reply"] = kept.text[:_SHOWN_REPLY_CHARS]
    url = shlex.quote(f"{query.url}/query") if query.url else '"$ENDPOINT/query"'
    body = shlex.quote(json.dumps(query.body))
    return Detail(fields, command=f"curl -H 'Content-Type: application/json' -d {body} {url}")


def _in_words(graph: dict[str, Any]) -> str:
    a, b = ((node.get("ids") or node["categories"])[0] for node in graph["nodes"].values())
    return f"{a} {graph['edges']['ab']['predicates'][0]} {b}".replace("biolink:", "")
