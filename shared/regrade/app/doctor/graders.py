"""Asks each grader a few requests. If it gives no mark, finds which format it would answer."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from regrade.app.doctor.answers import FORMATS, Answer, failure, verdicts
from regrade.app.doctor.checks import Check
from regrade.engine.access import Access, Endpoint, redact
from regrade.engine.http import Http
from regrade.engine.model import Job
from regrade.engine.reach import check_reachable
from regrade.engine.roles import Role
from regrade.engine.suite import Suite
from regrade.errors import RegradeError, TargetError
from regrade.suites.replay.graders.base import Grader
from regrade.suites.replay.graders.choosing import BASELINE, CANDIDATE, open_graders
from regrade.suites.replay.graders.http import HttpGrader
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.wires import wire_for

REQUESTS = 3
NAMES = {CANDIDATE: "grader", BASELINE: "baseline"}
MADE_UP = Request.of("1", "1", {"symbols": {}, "cases": []})


def need_sandbox(suite: Suite[Any]) -> bool:
    """Whether a grader would run on this machine, in a sandbox."""
    return bool(suite.targets()) and not getattr(suite.settings, "no_sandbox", False)


def check(suite: Suite[Any], access: Access, jobs: Sequence[Job]) -> list[Check]:
    """A check of the candidate, and one of the baseline if there is one."""
    # Responses that once earned a mark come first: an exception for those means something.
    likeliest = sorted(jobs, key=lambda job: -(job.records[0].expected.grade or 0))
    requests = [job.request for job in likeliest[:REQUESTS]] or [MADE_UP]
    try:
        return asyncio.run(_checks(suite, access, requests))
    except RegradeError as error:
        remedy = "Check --grader, --baseline_ref and --python, and that the grader starts by hand."
        return [Check.failed("grader", error, remedy)]


async def _checks(suite: Suite[Any], access: Access, requests: list[Request]) -> list[Check]:
    settings: ReplaySettings = suite.settings
    once_more = replace(settings, max_retry_attempts=min(1, settings.max_retry_attempts))
    async with Http(once_more) as http, open_graders(settings, access, http) as graders:
        trial = _Trial(settings, http, requests)
        checks = []
        for role, grader in zip(NAMES, graders, strict=True):
            if role.name in access:
                checks.append(await trial.at_url(role, access[role.name]))
            elif grader:
                name = suite.targets().get(role.name, "It")
                checks.append(trial.judged(role, name, await trial.answers(grader)))
        return checks


class _Trial:
    def __init__(self, settings: ReplaySettings, http: Http, requests: list[Request]) -> None:
        self._settings, self._http, self._requests = settings, http, requests

    async def at_url(self, role: Role, endpoint: Endpoint) -> Check:
        try:
            check_reachable(endpoint)
        except RegradeError as error:
            remedy = f"Check --{role.flag}, that the grader is up, and HTTPS_PROXY and NO_PROXY."
            return Check.failed(NAMES[role], error, remedy)
        api_mode = self._settings.api_mode
        answers = await self.answers(HttpGrader(endpoint, wire_for(self._settings), self._http))
        spoken = await self._other_format(endpoint) if _misunderstood(answers) else None
        if spoken:
            found = f"It gives no mark in {_format(api_mode)}, but it speaks {_format(spoken)}."
            return Check.failed(NAMES[role], found, f"Use --api_mode {spoken}.")
        return self.judged(role, f"{redact(endpoint.url)}, in {_format(api_mode)},", answers)

    async def answers(self, grader: Grader) -> list[Answer]:
        """One at a time, and no more after a request that got none."""
        answers: list[Answer] = []
        for request in self._requests:
            try:
                answers.append((await grader.ask(request)).marking)
            except TargetError as error:
                return [*answers, error]
        return answers

    def judged(self, role: Role, who: str, answers: list[Answer]) -> Check:
        marked = f"{len(verdicts(answers))} of {len(answers)}"
        failed = failure(NAMES[role], role, answers)
        return failed or Check.passed(NAMES[role], f"{who} marked {marked} requests.")

    async def _other_format(self, endpoint: Endpoint) -> str | None:
        for api_mode in ("legacy", "mued"):
            if api_mode != self._settings.api_mode:
                wire = wire_for(replace(self._settings, api_mode=api_mode, wire=None))
                if verdicts(await self.answers(HttpGrader(endpoint, wire, self._http))):
                    return api_mode
        return None


def _misunderstood(answers: list[Answer]) -> bool:
    """Whether the server replied, but never with a mark."""
    last = answers[-1]
    silent = isinstance(last, TargetError) and "response_text" not in last.details
    return not silent and not verdicts(answers)


def _format(api_mode: str) -> str:
    return FORMATS.get(api_mode, api_mode)
