"""The SRI Testing harness's result files."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec

from regrade.engine.model import Outcome, Result
from regrade.engine.view import RunView
from regrade.inputs import jsontext
from regrade.suites.onehop.model import REQUIRED_TAGS, Check, Kept, Resource
from regrade.suites.onehop.sample import BREAKS_BIOLINK, EXCLUDED
from regrade.suites.onehop.settings import OneHopSettings

FORMAT_VERSION = 1

Json = dict[str, Any]

_LEVELS = {"critical": "critical", "error": "errors", "warning": "warnings", "info": "information"}
_TEST_DATA = (*REQUIRED_TAGS, "qualifiers", "association")
_SKIP_CODES = {EXCLUDED: "info.excluded", BREAKS_BIOLINK: "error.biolink.model.noncompliance"}


def resources(view: RunView) -> dict[str, Resource]:
    """What was tested, by folder, without its edges."""
    found = msgspec.convert(view.run.notes["resources"], list[Resource])
    for resource in found:
        if not resource.url and "target" in view.run.endpoints:
            resource.url = view.run.endpoints["target"].url
    return {resource.folder: resource for resource in found}


def files(settings: OneHopSettings, view: RunView) -> Iterator[tuple[str, bytes]]:
    for name, content in _documents(settings, view):
        text = msgspec.json.format(msgspec.json.encode(content)) + b"\n"
        yield f"test_results/{view.run.id}/{name}.json", text


def _documents(settings: OneHopSettings, view: RunView) -> Iterator[tuple[str, Json]]:
    summary: Json = {
        "format_version": FORMAT_VERSION,
        "mode": "FullComplianceValidation" if settings.full_validation else "HopLite",
        "verdict": view.conclusion.verdict,
        "caveats": view.run.caveats,
    }
    tested = resources(view)
    for folder, outcomes in groupby(view.outcomes(), lambda pair: pair[1].source):
        report = _Report(tested[folder], view.run.notes["biolink_version"])
        yield from report.documents(outcomes)
        report.add_to(summary)
    yield "test_run_summary", summary


class _Report:
    """The files in one resource's folder."""

    def __init__(self, resource: Resource, biolink_version: str) -> None:
        self._resource = resource
        self._where = {"url": resource.url, "x_maturity": resource.x_maturity or None}
        self._versions = {
            "trapi_version": resource.trapi_version or None,
            "biolink_version": biolink_version,
        }
        self._counts: dict[str, dict[str, int]] = {}
        self._edges: dict[int, Json] = {}
        self._details: dict[int, Json] = {}
        self._advice: dict[str, dict[str, list[Json]]] = {level: {} for level in _LEVELS.values()}

    def documents(self, outcomes: Iterable[tuple[Result, Outcome]]) -> Iterator[tuple[str, Json]]:
        """A failure's file goes out at once, because it holds a reply."""
        folder, kp = self._resource.folder, self._resource.kp
        for result, outcome in outcomes:
            if outcome.expected is None:
                return
            check: Check = outcome.expected
            kept: Kept | None = result.reply
            if kept and not self._versions["trapi_version"]:
                self._versions["trapi_version"] = kept.trapi_version or None
            self._add(check, result, outcome)
            if outcome.status in ("failed", "errored"):
                yield f"{folder}/{kp}-{check.index}-{check.test}", self._failure(outcome, kept)
        header = self._where | self._versions
        for index, details in self._details.items():
            yield f"{folder}/{kp}-{index}", header | details
        edges = dict(sorted(self._edges.items()))
        yield f"{folder}/resource_summary", header | {"test_edges": edges}
        yield f"{folder}/recommendations", header | self._advice

    def add_to(self, summary: Json) -> None:
        resource = self._resource
        where = self._where | {"test_data_location": resource.locations}
        entry = self._versions | {"no_of_edges": len(self._edges), "results": self._counts}
        entry |= {k: v for k, v in (("error", resource.fault), ("skipped", resource.skip)) if v}
        if not resource.ara:
            summary.setdefault("KP", {})[resource.kp] = where | entry
            return
        ara = summary.setdefault("ARA", {}).setdefault(resource.ara, where | {"kps": {}})
        if resource.kp:
            ara["kps"][resource.kp] = entry
        else:
            ara |= entry

    def _add(self, check: Check, result: Result, outcome: Outcome) -> None:
        # The old files know no `errored`, and their readers must not take it for a pass.
        status = "failed" if outcome.status == "errored" else outcome.status
        counts = self._counts.setdefault(check.test, {"passed": 0, "failed": 0, "skipped": 0})
        counts[status] += 1

        edge = msgspec.to_builtins(check.edge)
        test_data = {tag: edge[tag] for tag in _TEST_DATA if tag in edge}
        validation = _validation(outcome)
        row = self._edges.setdefault(check.index, {"test_data": test_data, "results": {}})
        row["results"][check.test] = {"outcome": status, "validation": validation}
        for level, by_code in validation.items():
            for code, message in by_code.items():
                advice = {"message": message, "test_data": test_data, "test": check.test}
                self._advice[level].setdefault(code, []).append(advice)

        details = self._details.setdefault(check.index, test_data | self._settings(check))
        details["results"][check.test] = {"outcome": status}
        if result.request and result.request.body:
            details["results"][check.test]["request"] = result.request.body

    def _settings(self, check: Check) -> Json:
        resource, edge = self._resource, check.edge
        ara = {"ara_id": f"infores:{resource.ara}", "ara_source": check.ara_source}
        return {
            "idx": check.index,
            "kp_id": f"infores:{resource.kp}",
            "kp_source": edge.kp_source or None,
            "kp_source_type": edge.kp_source_type,
            "ks_test_data_location": edge.location,
            "exclude_tests": edge.exclude_tests,
            **(ara if resource.ara else {}),
            "results": {},
        }

    def _failure(self, outcome: Outcome, kept: Kept | None) -> Json:
        return self._where | {
            "unit_test_key": outcome.id,
            "http_status_code": kept and kept.status,
            "response": kept and _json_or_text(kept.text),
            **({"response_abridged": True} if kept and kept.abridged else {}),
        }


def _json_or_text(text: str) -> Any:
    try:
        jsontext.check_depth(value := jsontext.parse_exact(text))
    except (ValueError, RecursionError):
        return text
    return value


def _validation(outcome: Outcome) -> dict[str, Json]:
    """Messages by level, code, scope and identifier."""
    said = [(f.type, f.details.get("identifier", f.type), f.message) for f in outcome.findings]
    if outcome.status == "errored":
        said = [("critical.trapi.response.no_answer", kind, text) for kind, _, text in said]
    elif outcome.status == "skipped":
        code = _SKIP_CODES.get(outcome.reason.partition(":")[0], "info.skipped")
        said = [(code, outcome.id.rpartition("/")[2], outcome.reason)]
    levels: dict[str, Json] = {level: {} for level in _LEVELS.values()}
    for code, identifier, text in said:
        scope = levels[_LEVELS[code.partition(".")[0]]].setdefault(code, {"global": {}})
        scope["global"].setdefault(identifier, []).append({"reason": text})
    return levels
