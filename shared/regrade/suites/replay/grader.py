"""Asks a grader over HTTP. Only a changed verdict costs further calls."""

import json

from regrade.engine.access import Access, Endpoint
from regrade.engine.http import JSON_HEADERS, Http, Response
from regrade.engine.model import Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.errors import TargetError
from regrade.inputs import jsontext
from regrade.suites.replay import answers, mued, wire
from regrade.suites.replay.answers import Answer, Exchange
from regrade.suites.replay.judge import Expected, compare, judge
from regrade.suites.replay.settings import ReplaySettings

KEPT_BODY_BYTES = 20_000


class Grader:
    def __init__(self, settings: ReplaySettings, access: Access, http: Http) -> None:
        self._http = http
        self._recheck = not settings.no_recheck
        self._checks = mued.Checks(settings.mued_schemas) if settings.api_mode == "mued" else None
        self._endpoints = {
            role: Endpoint(wire.url(settings.api_mode, each.url), {**JSON_HEADERS, **each.headers})
            for role, each in access.items()
        }

    async def call(self, job: Job) -> Reply:
        if self._checks and (problem := self._checks.request(json.loads(job.request))):
            return Reply(Exchange(answers.malformed("Schema Validation Error", problem)))
        body = job.request.encode()
        answer, response = await self._ask("target", body)
        kept = response.body[:KEPT_BODY_BYTES].decode(errors="replace")
        exchange = Exchange(answer, response.status, kept)
        if answer.kind != "malformed" and _changed(job, answer):
            if self._recheck:
                exchange.again = await self._second_opinion("target", body)
            if "baseline" in self._endpoints:
                exchange.baseline = await self._second_opinion("baseline", body)
        return Reply(exchange, response.ms)

    def judge(self, job: Job, record: Record, reply: Exchange) -> Outcome:
        return judge(Expected(*record.expected), reply)

    async def _ask(self, role: str, body: bytes) -> tuple[Answer, Response]:
        endpoint = self._endpoints[role]
        response = await self._http.request("POST", endpoint.url, body, endpoint.headers)
        if response.status != 200:
            return _exception_in(response), response
        if self._checks:
            return answers.from_mued(response.json(), self._checks.feedback), response
        return answers.from_legacy(response.json()), response

    async def _second_opinion(self, role: str, body: bytes) -> Answer | None:
        """Without one, the failure simply stands."""
        try:
            return (await self._ask(role, body))[0]
        except TargetError:
            return None


def _changed(job: Job, answer: Answer) -> bool:
    previous = None
    for record in job.records:
        if record.expected != previous:
            previous = record.expected
            if compare(Expected(*previous).standard, answer).status == "failed":
                return True
    return False


def _exception_in(response: Response) -> Answer:
    try:
        answer = answers.from_error_status(response.status, jsontext.parse(response.body))
    except ValueError:
        answer = None
    if answer is None:
        raise response.http_error()
    return answer
