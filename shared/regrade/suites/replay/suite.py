"""The replay suite."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.engine.model import Job, Outcome, Result
from regrade.engine.suite import Sampling, Suite, Target
from regrade.engine.view import Detail, RunView, Summary
from regrade.errors import UsageError
from regrade.suites.replay import sample, summary, wire
from regrade.suites.replay.analysis.describe import describe
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.judge import Expected, original_grade
from regrade.suites.replay.settings import ReplaySettings


class ReplaySuite(Suite[ReplaySettings]):
    name = "replay"
    settings_type = ReplaySettings

    def __init__(self, settings: ReplaySettings) -> None:
        super().__init__(settings)
        self.keeps_passes = settings.keep_passes

    @property
    def subject(self) -> str:
        return self.settings.eval_function_name

    def access(self, given: Access) -> Access:
        if "target" not in given:
            raise UsageError("endpoint: give the grader's URL with --endpoint or REGRADE_ENDPOINT")
        urls = [wire.url(self.settings.api_mode, each.url).rstrip("/") for each in given.values()]
        if len(set(urls)) < len(urls):
            raise UsageError("baseline_endpoint: it is the endpoint, and would excuse every change")
        return given

    def check_for_cloud(self) -> None:
        if self.settings.from_file:
            raise UsageError("from_file: a cloud run reads the database, not a file")

    def sample(self, sampling: Sampling) -> Iterable[Job]:
        return sample.jobs(self.settings, sampling)

    @asynccontextmanager
    async def connect(self, access: Access, http: Http) -> AsyncIterator[Target]:
        from regrade.suites.replay.grader import Grader

        yield Grader(self.settings, access, http)

    def finding_fields(self, result: Result, outcome: Outcome) -> dict[str, Any]:
        grade = outcome.expected and original_grade(Expected(*outcome.expected).standard.grade)
        payload = result.request and json.loads(result.request)
        return {"request_payload": payload, "original_grade": grade}

    def describe(self, result: Result, outcome: Outcome) -> Detail:
        return describe(self.settings.api_mode, Evidence(result, outcome))

    def summarise(self, view: RunView) -> Summary:
        return summary.summarise(self.settings, view)
