"""The replay suite."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from regrade.engine.access import Access
from regrade.engine.model import Job, Outcome, Result
from regrade.engine.suite import Sampling, Suite, Target
from regrade.engine.view import RunView, Summary
from regrade.errors import UsageError
from regrade.suites.replay import sample, summary, wire
from regrade.suites.replay.judge import Expected, original_grade
from regrade.suites.replay.settings import ReplaySettings

if TYPE_CHECKING:
    from regrade.engine.http import Http


class ReplaySuite(Suite[ReplaySettings]):
    name = "replay"
    settings_type = ReplaySettings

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
    async def connect(self, access: Access, http: "Http") -> AsyncIterator[Target]:
        from regrade.suites.replay.grader import Grader

        yield Grader(self.settings, access, http)

    def finding_fields(self, result: Result, outcome: Outcome) -> dict[str, Any]:
        grade = outcome.expected and original_grade(Expected(*outcome.expected).standard.grade)
        payload = result.request and json.loads(result.request)
        return {"request_payload": payload, "original_grade": grade}

    def summarise(self, view: RunView) -> Summary:
        return summary.summarise(self.settings, view)
