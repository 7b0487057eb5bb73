"""Whether history can be read: a few submissions are sampled as a run would sample them."""

import os
from typing import Any

from msgspec.structs import replace

from regrade.app.doctor.checks import Check
from regrade.app.running import Prepared
from regrade.app.workspace import Workspace
from regrade.engine.model import Job
from regrade.engine.start import new_sampling
from regrade.engine.suite import Suite
from regrade.errors import RegradeError
from regrade.reports.console import counted
from regrade.suites.replay.settings import ReplaySettings

SUBMISSIONS = 20
_NOTHING_SAMPLED = (
    "Loosen --since, --grade_params_json or --exclude_grade_param. In the database, only published"
    " questions count, and row-level security can hide rows."
)


def check(prepared: Prepared) -> tuple[list[Check], list[Job]]:
    """The checks of the history, and the jobs that it gave."""
    settings: ReplaySettings = prepared.suite.settings
    checks = []
    if not (settings.from_file or settings.source):
        from regrade.app.doctor import database

        checks = database.check(os.environ, platform_schema=not settings.query)
    if any(each.status == "failed" for each in checks):
        return [*checks, Check.skipped("history", "It cannot be read until that is mended.")], []
    sampled, jobs = _sample(prepared)
    return [*checks, sampled], jobs


def with_small_sample(suite: Suite[Any], submissions: int, **more: Any) -> Suite[Any]:
    """The same replay, of a few submissions."""
    small = {"sql_limit": submissions, "sampling": "uniform", "rerun": None}
    return type(suite)(replace(suite.settings, **small, **more))


def nothing_sampled() -> Check:
    return Check.failed("history", "No submission is eligible.", _NOTHING_SAMPLED)


def _sample(prepared: Prepared) -> tuple[Check, list[Job]]:
    suite = with_small_sample(prepared.suite, SUBMISSIONS)
    # Firestore has a check of its own, and must not hold this one up.
    workspace = Workspace(prepared.workspace.home, stay_local=True)
    try:
        jobs = list(suite.sample(new_sampling(workspace.services, suite, prepared.endpoints)))
    except RegradeError as error:
        return Check.failed("history", error, _remedy(suite.settings)), []
    if not jobs:
        return nothing_sampled(), []
    usable = [job for job in jobs if not (job.fault or job.skip)]
    probes = _records([job for job in jobs if job.records[0].expected.probe])
    found = counted(_records(jobs) - probes, "submission")
    found += f" and {counted(probes, 'probe')} sampled" if probes else " sampled"
    if len(usable) == len(jobs):
        return Check.passed("history", f"{found}."), usable
    why = next(job.fault or job.skip for job in jobs if job.fault or job.skip)
    found += f", of which {_records(jobs) - _records(usable)} cannot be judged: {why}"
    remedy = "Mend or exclude those rows. Rows with no grade need a baseline."
    if any(job.fault for job in jobs) or not usable:
        return Check.failed("history", found, remedy), usable
    return Check.warning("history", found, remedy), usable


def _records(jobs: list[Job]) -> int:
    return sum(len(record.ids) for job in jobs for record in job.records)


def _remedy(settings: ReplaySettings) -> str:
    if settings.from_file or settings.source:
        return "Mend the file or its flags; docs/history.md lists the columns and formats."
    if settings.query:
        return "Mend the SQL in --query_file; docs/history.md lists the columns that it must give."
    return "Check --eval_function_name. If the schema differs, give your own SQL in --query_file."
