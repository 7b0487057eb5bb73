"""Asks a run's graders and referee about one request, and judges its records."""

import asyncio
from collections import Counter

from regrade.engine.model import Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.errors import TargetError
from regrade.stats.noise import next_ask
from regrade.suites.replay import aspects
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.graders.base import Grader, GraderReply
from regrade.suites.replay.graders.choosing import BASELINE, Graders
from regrade.suites.replay.judge import judge
from regrade.suites.replay.marking import Marking, Markings
from regrade.suites.replay.referees import Referee
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.standard import compare, standard_for

# A field that gates nothing is taken for steady once it has come back alike so many times.
FIELD_RECHECKS = 20

ReplayJob = Job[Request, Expected]


class ReplayTarget:
    def __init__(self, settings: ReplaySettings, graders: Graders, referee: Referee) -> None:
        self._settings, self._referee = settings, referee
        self._candidate, self._baseline = graders
        self._noisy_fields: set[str] = set()
        self._field_rechecks: Counter[str] = Counter()

    async def call(self, job: ReplayJob) -> Reply:
        first, second = await self._ask_both(job.request)
        markings = Markings(first.marking, first.body)
        other_ms = None
        if isinstance(second, str):
            markings.baseline_fault = second
        elif second:
            markings.baseline = second.marking
            if first.ms is not None and second.ms is not None:
                other_ms = {BASELINE.name: round(second.ms, 2)}
                markings.slowed = aspects.slowed(first.ms, second.ms)
        markings.opinion = await self._referee.opinion(job.request)
        if self._settings.noisy:
            await self._repeat(job.request, markings)
        elif not self._settings.no_recheck:
            await self._recheck(job, markings)
        return Reply(markings, first.ms, other_ms, first.facets, keep=markings.slowed)

    def judge(self, job: ReplayJob, record: Record[Expected], reply: Markings) -> Outcome:
        return judge(record.expected, reply, self._settings.fail_on)

    async def _ask_both(self, request: Request) -> tuple[GraderReply, GraderReply | str | None]:
        """Side by side. The baseline's reply is text if it failed, and None if there is none."""
        if self._baseline is None:
            return await self._candidate.ask(request), None
        asking_baseline = asyncio.ensure_future(_reply_or_fault(self._baseline, request))
        try:
            return await self._candidate.ask(request), await asking_baseline
        finally:
            asking_baseline.cancel()

    async def _recheck(self, job: ReplayJob, markings: Markings) -> None:
        """Ask the candidate again, to tell a change from a grader that disagrees with itself."""
        if markings.candidate.kind == "malformed":
            return
        mark_changed, fields = False, set()
        for record in job.records:
            standard = standard_for(record.expected, markings)
            if standard and compare(standard, markings.candidate) == "changed":
                mark_changed = True
            elif standard:
                old, new = standard.marking, markings.candidate
                fields.update(aspects.differing_fields(old, new, standard.is_whole))
        if mark_changed or any(map(self._may_be_noise, fields)):
            self._field_rechecks.update(fields)
            again = await _reply_or_fault(self._candidate, job.request)
            if not isinstance(again, str):
                markings.again = again.marking
                if again.marking.agrees_with(markings.candidate):
                    noise = aspects.differing_fields(markings.candidate, again.marking, True)
                    self._noisy_fields.update(noise)
        markings.noise = sorted(self._noisy_fields.intersection(markings.candidate.fields))

    def _may_be_noise(self, field: str) -> bool:
        if field in self._noisy_fields:
            return False
        return "fields" in self._settings.fail_on or self._field_rechecks[field] < FIELD_RECHECKS

    async def _repeat(self, request: Request, markings: Markings) -> None:
        """Gather marks from both versions. A request that either cannot mark is judged strictly."""
        new, old = markings.candidate, markings.baseline
        if self._baseline is None or old is None or old.points is None or new.points is None:
            return
        candidate, baseline = [new.points], [old.points]
        markings.repeats = (candidate, baseline)
        while any(calls := next_ask(candidate, baseline)):
            answered = await asyncio.gather(
                _add_marks(self._candidate, request, candidate, calls[0]),
                _add_marks(self._baseline, request, baseline, calls[1]),
            )
            if not all(answered):
                return


async def _reply_or_fault(grader: Grader, request: Request) -> GraderReply | str:
    try:
        reply = await grader.ask(request)
    except TargetError as error:
        return str(error) or error.kind
    return reply.marking.message if reply.marking.kind == "malformed" else reply


async def _add_marks(grader: Grader, request: Request, marks: list[float], calls: int) -> bool:
    """False if a call gave no answer."""
    for _ in range(calls):
        reply = await _reply_or_fault(grader, request)
        if isinstance(reply, str):
            return False
        marks.append(_mark_of(reply.marking))
    return True


def _mark_of(marking: Marking) -> float:
    # A student gets nothing for a crash.
    return marking.points or 0.0
