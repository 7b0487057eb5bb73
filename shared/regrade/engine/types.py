"""Gives a suite its own types back, out of the JSON that stores and queues hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from regrade.engine.model import Job, Result


@dataclass(frozen=True)
class Types:
    """The types of a suite's requests, expectations and replies. `Any` leaves plain JSON."""

    request: Any = Any
    expected: Any = Any
    reply: Any = Any
    migrate_request: Callable[[Any], Any] | None = None
    """Brings a request that an earlier format version stored to today's form."""

    def job(self, job: Job) -> Job:
        """The same job, changed in place."""
        if job.request is not None:
            job.request = self._request(job.request)
        if self.expected is not Any:
            for record in job.records:
                if record.expected is not None:
                    record.expected = msgspec.convert(record.expected, self.expected)
        return job

    def result(self, result: Result) -> Result:
        """The same result, changed in place."""
        if result.request is not None:
            result.request = self._request(result.request)
        if result.reply is not None and self.reply is not Any:
            result.reply = msgspec.convert(result.reply, self.reply)
        if self.expected is not Any:
            for outcome in result.outcomes:
                if outcome.expected is not None:
                    outcome.expected = msgspec.convert(outcome.expected, self.expected)
        return result

    def copy_of(self, result: Result) -> Result:
        """A typed copy, for a result that has still to be stored as it is."""
        outcomes = [replace(outcome) for outcome in result.outcomes]
        return self.result(replace(result, outcomes=outcomes))

    def _request(self, stored: Any) -> Any:
        if self.migrate_request:
            stored = self.migrate_request(stored)
        return stored if self.request is Any else msgspec.convert(stored, self.request)
