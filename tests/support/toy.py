"""The smallest suite: each job's request says what should become of its records."""

import asyncio
from contextlib import asynccontextmanager

from regrade.engine.model import Finding, Job, Outcome, Record
from regrade.engine.settings import Settings
from regrade.engine.start import new_run, start
from regrade.engine.suite import Reply, Suite
from regrade.errors import TargetError

# What each behaviour must end as.
STATUS_OF = {
    "pass": "passed",
    "fail": "failed",
    "skip": "skipped",
    "unsent": "skipped",
    "no answer": "errored",
    "call raises": "errored",
    "call exits": "errored",
    "judge raises": "errored",
    "unstorable": "errored",
}


class ToySettings(Settings, kw_only=True):
    script: list[tuple[str, int]] = []
    """A behaviour and a number of records for each job."""


class ToySuite(Suite[ToySettings]):
    name = "toy"
    settings_type = ToySettings
    subject = "toy"
    roles = ()

    def sample(self, sampling):
        for number, (behaviour, size) in enumerate(self.settings.script):
            records = [Record(f"{number}.{each}") for each in range(size)]
            yield Job(behaviour, records, str(number), skip="no" if behaviour == "unsent" else "")

    @asynccontextmanager
    async def connect(self, access, http):
        yield self

    async def call(self, job):
        await asyncio.sleep(0)
        match job.request:
            case "no answer":
                raise TargetError("ConnectionError", "nobody there")
            case "call raises":
                raise ZeroDivisionError
            case "call exits":
                raise SystemExit(0)
        return Reply(job.request, 1.0)

    def judge(self, job, record, reply):
        match reply:
            case "judge raises":
                raise KeyError(record.id)
            case "unstorable":
                return Outcome("passed", measurements={"score": float("nan")})
            case "fail":
                return Outcome("failed", (Finding("errors", "Wrong", "It is wrong."),))
            case "skip":
                return Outcome("skipped", reason="not comparable")
        return Outcome("passed")


def start_run(services, suite, run_id=None, trigger="cli"):
    """Starts a suite that needs no endpoint, on the engine alone."""
    return start(services, suite, new_run(suite, {}, run_id, trigger), {})


def finish_run(runner, suite, run_id=None):
    return runner.run(suite, new_run(suite, {}, run_id), {})
