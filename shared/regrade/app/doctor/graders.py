"""Asks each grader a few requests. If it gives no mark, finds which format it would answer."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from regrade.app.doctor.answers import Answer, failure, verdicts
from regrade.app.doctor.checks import Check
from regrade.engine.access import Access, redact
from regrade.engine.http import Http
from regrade.engine.model import Job
from regrade.engine.reach import check_reachable
from regrade.engine.roles import Role
from regrade.engine.suite import Suite
from regrade.errors import RegradeError, TargetError
from regrade.suites.replay.graders.base import Grader
from regrade.suites.replay.graders.choosing import BASELINE, CANDIDATE, open_graders
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings

REQUESTS = 3
NAMES = {CANDIDATE: "grader", BASELINE: "baseline"}
FORMATS = {"legacy": "the legacy format", "mued": "muEd", "template": "the format in [wire]"}
MADE_UP = Request.of("1", "1", {"symbols": {}, "cases": []})


def check(suite: Suite[Any], access: Access, jobs: Sequence[Job]) -> list[Check]:
    """A check of the candidate, and one of the baseline if there is one."""
    # Responses that once earned a mark come first: an exception for those means something.
    likeliest = sorted(jobs, key=lambda job: -(job.records[0].expected.grade or 0))
    trial = _Trial(suite, access, [job.request for job in likeliest[:REQUESTS]] or [MADE_UP])
    checks = {role: _unreachable(role, access) for role in NAMES}
    reachable = [role for role, failed in checks.items() if not failed]
    try:
        for role, answers in trial.ask(suite.settings, reachable).items():
            checks[role] = trial.judged(role, answers)
    except RegradeError as error:
        remedy = "Check --grader, --python and --baseline_ref, and that the grader starts by hand."
        return [Check.failed("grader", error, remedy)]
    return [each for each in checks.values() if each]


class _Trial:
    def __init__(self, suite: Suite[Any], access: Access, requests: list[Request]) -> None:
        self._settings: ReplaySettings = suite.settings
        self._access, self._requests = access, requests
        self._names = {role: redact(each.url) for role, each in access.items()} | suite.targets()

    def ask(self, settings: ReplaySettings, roles: Collection[Role]) -> dict[Role, list[Answer]]:
        """Open the graders as a run would, and ask those in these roles."""
        once_more = replace(settings, max_retry_attempts=min(1, settings.max_retry_attempts))

        async def asked() -> dict[Role, list[Answer]]:
            async with Http(once_more) as http, open_graders(settings, self._access, http) as both:
                return {
                    role: await self._answers(grader)
                    for role, grader in zip(NAMES, both, strict=True)
                    if grader and role in roles
                }

        return asyncio.run(asked())

    def judged(self, role: Role, answers: list[Answer]) -> Check:
        name, asked_in = NAMES[role], _format(self._settings.api_mode)
        spoken = self._other_format(role) if _misunderstood(answers) else None
        if spoken:
            found = f"It gives no mark in {asked_in}, but it speaks {_format(spoken)}."
            instead = ", in place of [wire]" if self._settings.wire else ""
            return Check.failed(name, found, f"Use --api_mode {spoken}{instead}.")
        marked = f"{len(verdicts(answers))} of {len(answers)} requests"
        found = f"{self._names[role.name]} marked {marked}, in {asked_in}."
        return failure(name, role, answers) or Check.passed(name, found)

    async def _answers(self, grader: Grader) -> list[Answer]:
        """One at a time, and no more after a request that got none."""
        answers: list[Answer] = []
        for request in self._requests:
            try:
                answers.append((await grader.ask(request)).marking)
            except TargetError as error:
                return [*answers, error]
        return answers

    def _other_format(self, role: Role) -> str | None:
        for api_mode in ("legacy", "mued"):
            if api_mode != self._settings.api_mode:
                other = replace(self._settings, api_mode=api_mode, wire=None)
                if verdicts(self.ask(other, [role])[role]):
                    return api_mode
        return None


def _unreachable(role: Role, access: Access) -> Check | None:
    if role.name in access:
        try:
            check_reachable(access[role.name])
        except RegradeError as error:
            remedy = f"Check --{role.flag}, that the grader is up, and HTTPS_PROXY and NO_PROXY."
            return Check.failed(NAMES[role], error, remedy)
    return None


def _misunderstood(answers: list[Answer]) -> bool:
    """Whether the grader replied, but never with a mark."""
    last = answers[-1]
    silent = isinstance(last, TargetError) and "response_text" not in last.details
    return not silent and not verdicts(answers)


def _format(api_mode: str) -> str:
    return FORMATS.get(api_mode, api_mode)
