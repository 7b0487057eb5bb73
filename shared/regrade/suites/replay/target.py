"""Asks a run's graders about one request, and judges its records."""

import asyncio

from regrade.engine.model import Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.errors import TargetError
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.graders.base import Grader, GraderReply
from regrade.suites.replay.graders.choosing import Graders
from regrade.suites.replay.marking import Marking, Markings
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.standard import compare, judge, standard_for

ReplayJob = Job[Request, Expected]


class ReplayTarget:
    def __init__(self, settings: ReplaySettings, graders: Graders) -> None:
        self._settings = settings
        self._candidate, self._baseline = graders

    async def call(self, job: ReplayJob) -> Reply:
        markings, first = await self.ask(job.request)
        if not self._settings.no_recheck and _changed(job, markings):
            markings.again, _ = await _marking_or_fault(self._candidate, job.request)
        return Reply(markings, first.ms, facets=first.facets)

    def judge(self, job: ReplayJob, record: Record[Expected], reply: Markings) -> Outcome:
        return judge(record.expected, reply)

    async def ask(self, request: Request) -> tuple[Markings, GraderReply]:
        """Ask the candidate and the baseline, side by side. Also gives the candidate's reply."""
        if self._baseline is None:
            reply = await self._candidate.ask(request)
            return Markings(reply.marking, reply.body), reply
        asking_baseline = asyncio.ensure_future(_marking_or_fault(self._baseline, request))
        try:
            reply = await self._candidate.ask(request)
            baseline, fault = await asking_baseline
        finally:
            asking_baseline.cancel()
        if baseline and baseline.kind == "malformed":
            fault, baseline = baseline.message, None
        markings = Markings(reply.marking, reply.body, baseline=baseline, baseline_fault=fault)
        return markings, reply


async def _marking_or_fault(grader: Grader, request: Request) -> tuple[Marking | None, str]:
    try:
        return (await grader.ask(request)).marking, ""
    except TargetError as error:
        return None, str(error)


def _changed(job: ReplayJob, markings: Markings) -> bool:
    if markings.candidate.kind == "malformed":
        return False
    for record in job.records:
        standard = standard_for(record.expected, markings)
        if standard and compare(standard, markings.candidate) == "changed":
            return True
    return False
