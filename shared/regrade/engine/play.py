"""Turns one job into one result. Whatever goes wrong, every record gets an outcome."""

from typing import Any

import msgspec

from regrade.engine.access import Scrubber
from regrade.engine.model import Finding, Job, Outcome, Result
from regrade.engine.suite import Target
from regrade.errors import TargetError

MAX_MESSAGE_CHARS = 4000

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Result).decode
# Users' judges and models are Python code, which may call sys.exit().
_FAULTS = (Exception, SystemExit)


class Player:
    def __init__(self, target: Target, scrub: Scrubber, keeps_passes: bool) -> None:
        self._target = target
        self._scrub = scrub
        self._keeps_passes = keeps_passes

    async def play(self, job: Job) -> tuple[Result, int]:
        """The result, and the bytes of evidence kept in it."""
        if job.skip:
            return self._result(job, [Outcome("skipped", reason=job.skip) for _ in job.records])
        try:
            reply = await self._target.call(job)
            outcomes = []
            for record in job.records:
                try:
                    outcomes.append(self._target.judge(job, record, reply.data))
                except _FAULTS as error:
                    outcomes.append(_errored(error))
            return self._result(job, outcomes, reply.data, reply.ms)
        except _FAULTS as error:
            return self.give_up(job, error)

    def give_up(self, job: Job, error: BaseException) -> tuple[Result, int]:
        return self._result(job, [_errored(error) for _ in job.records])

    def _result(
        self, job: Job, outcomes: list[Outcome], reply: Any = None, ms: float | None = None
    ) -> tuple[Result, int]:
        keep = self._keeps_passes
        for record, outcome in zip(job.records, outcomes, strict=True):
            outcome.id, outcome.source = record.id, record.source
            keep = keep or not outcome.plain_pass
        result = Result(outcomes, job.key, job.facets, None if ms is None else round(ms, 2))
        if not keep:
            return result, 0
        result.request, result.reply = job.request, reply
        for record, outcome in zip(job.records, outcomes, strict=True):
            outcome.expected = record.expected
        # A value that cannot be stored must fail here, for one job, and not in the batch's commit.
        stored = _encode(result)
        result = _decode(stored)
        if self._scrub.finds(stored):
            self._hide_secrets(result, reply)
        return result, len(stored)

    def _hide_secrets(self, result: Result, reply: Any) -> None:
        result.reply = self._scrub.within(reply, result.reply)
        for outcome in result.outcomes:
            outcome.reason = self._scrub(outcome.reason)
            for finding in outcome.findings:
                finding.message = self._scrub(finding.message)
                finding.details = {k: self._scrub(v) for k, v in finding.details.items()}


def _errored(error: BaseException) -> Outcome:
    message = str(error)[:MAX_MESSAGE_CHARS].encode(errors="backslashreplace").decode()
    if isinstance(error, TargetError):
        finding = Finding("network_errors", error.kind, message, error.details)
    else:
        finding = Finding("errors", "Unexpected Exception", f"{type(error).__name__}: {message}")
    return Outcome("errored", (finding,))
