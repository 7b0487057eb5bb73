"""The replay suite."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any

from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.engine.model import Finding, Job, Outcome, Result
from regrade.engine.roles import Role
from regrade.engine.suite import Order, Sampling, Suite
from regrade.engine.types import Types
from regrade.engine.view import Detail, RunView, Summary
from regrade.suites.replay import sample, summary
from regrade.suites.replay.analysis import describe
from regrade.suites.replay.analysis.analysis import Analysis, analyse
from regrade.suites.replay.analysis.evidence import Evidence, ReplayResult
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.graders import choosing as graders
from regrade.suites.replay.marking import Markings
from regrade.suites.replay.migration import migrate_request
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplayFlags, ReplaySettings, read_settings
from regrade.suites.replay.standard import ACCEPTED, FLAKY, STALE
from regrade.suites.replay.target import ReplayTarget
from regrade.suites.replay.wires import Wire, wire_for


class ReplaySuite(Suite[ReplaySettings]):
    """Replay a sample of past submissions against a grader, and gate the release on the result."""

    name = "replay"
    settings_type = ReplaySettings
    more_flags = ReplayFlags
    roles = (graders.CANDIDATE, graders.BASELINE)
    file_settings = ("from_file",)
    alternatives = (
        ("endpoint", "grader"),
        ("baseline_endpoint", "baseline_ref"),
        ("from_file", "query_file", "source", "rerun"),
    )
    excuses = (ACCEPTED, STALE)
    checks_ids = True
    rechecks = True

    def __init__(self, settings: ReplaySettings) -> None:
        super().__init__(settings)
        self.keeps_passes = settings.keep_passes
        migrate = partial(migrate_request, api_mode=settings.api_mode)
        self.types = Types(Request, Expected, Markings, migrate)

    @classmethod
    def read_settings(cls, order: Order) -> ReplaySettings:
        return read_settings(order)

    @property
    def subject(self) -> str:
        return self.settings.eval_function_name

    @cached_property
    def wire(self) -> Wire:
        return wire_for(self.settings)

    def uses(self, role: Role) -> bool:
        return graders.uses(self.settings, role)

    def access(self, given: Access) -> Access:
        graders.check(self.settings, given)
        return given

    def targets(self) -> dict[str, str]:
        return graders.targets(self.settings)

    def check_for_cloud(self) -> None:
        graders.check_for_cloud(self.settings)

    def sample(self, sampling: Sampling) -> Iterable[Job]:
        return sample.jobs(self.settings, sampling)

    @asynccontextmanager
    async def connect(self, access: Access, http: Http) -> AsyncIterator[ReplayTarget]:
        async with graders.open_graders(self.settings, access, http) as opened:
            yield ReplayTarget(self.settings, opened)

    def agrees(self, earlier: ReplayResult, later: ReplayResult) -> bool:
        if any(FLAKY in outcome.labels for outcome in earlier.outcomes):
            return True
        if earlier.reply and later.reply:
            return earlier.reply.candidate.agrees_with(later.reply.candidate)
        return super().agrees(earlier, later)

    def announce(self, result: ReplayResult) -> str:
        seen = Evidence(result, next(each for each in result.outcomes if each.status == "failed"))
        return f"{seen.change.direction}: {seen.example}"

    def analyse(self, view: RunView) -> Analysis:
        return analyse(view)

    def summarise(self, view: RunView) -> Summary:
        return summary.summarise(self.settings, view)

    def describe(self, result: Result, outcome: Outcome) -> Detail:
        return describe.detail(self.settings.api_mode, self.wire, Evidence(result, outcome))

    def finding_fields(self, result: Result, outcome: Outcome, finding: Finding) -> dict[str, Any]:
        return describe.finding_fields(self.wire, Evidence(result, outcome), finding)
