"""The one-hop suite."""

import asyncio
from collections.abc import AsyncIterator, Container, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.engine.model import Job, Outcome, Result
from regrade.engine.roles import Role
from regrade.engine.suite import Order, Sampling, Suite, Target
from regrade.engine.types import Types
from regrade.engine.view import Detail, Summary
from regrade.errors import UsageError
from regrade.suites.onehop import discovery, flags, results, sample, summary
from regrade.suites.onehop.model import Check, KeptReply, Query
from regrade.suites.onehop.releases import Releases
from regrade.suites.onehop.settings import OneHopSettings
from regrade.suites.onehop.target import ServiceTarget


class OneHopSuite(Suite[OneHopSettings]):
    name = "onehop"
    settings_type = OneHopSettings
    more_flags = flags.OneHopFlags
    roles = (flags.SERVICE,)
    file_settings = ("biolink_model",)
    types = Types(Query, Check, KeptReply)
    # The result files hold the request of every test.
    keeps_passes = True

    @classmethod
    def read_settings(cls, order: Order) -> OneHopSettings:
        return flags.read_settings(order)

    def name_run(self, order: Order) -> str | None:
        return flags.run_id(order.flags)

    def uses(self, role: Role) -> bool:
        # The environment's endpoint and headers are not for the registry's services.
        return bool(self.settings.test_data)

    @property
    def subject(self) -> str:
        settings = self.settings
        named = [each.get("infores") for each in settings.test_data if isinstance(each, dict)]
        names = [settings.ara_id, settings.kp_id, *named, settings.x_maturity]
        words = dict.fromkeys(str(name) for name in names if name and name != "SKIP")
        return " ".join(["onehop", *words])[:200]

    def access(self, given: Access) -> Access:
        if self.settings.test_data and "target" not in given:
            raise UsageError("url: give the service that --test_data is for, with --url")
        return given

    def sample(self, sampling: Sampling) -> Iterable[Job]:
        return self.jobs(None, None, sampling)

    def jobs(
        self,
        discovered: discovery.Discovered | None,
        only: Container[str] | None,
        sampling: Sampling,
    ) -> list[Job]:
        """Make the sample. A caller that has found the services can choose records by id."""
        if bool(self.settings.test_data) != ("target" in sampling.access):
            raise UsageError("url and test_data go together; with neither, the registry is used")
        return asyncio.run(self._jobs(discovered, only, sampling))

    async def _jobs(
        self,
        discovered: discovery.Discovered | None,
        only: Container[str] | None,
        sampling: Sampling,
    ) -> list[Job]:
        settings = self.settings
        async with sampling.http() as http:
            releases = Releases(settings, http)
            # A fault in the flags ends the run before any service is asked.
            await releases.default()
            discovered = discovered or await discovery.discover(settings, http)
            jobs = await sample.Planner(settings, http, releases).jobs(discovered.resources, only)
        folders = {record.source for job in jobs for record in job.records}
        tested = [each for each in discovered.resources if each.folder in folders]
        sampling.notes["resources"] = [msgspec.to_builtins(replace(r, edges=[])) for r in tested]
        sampling.caveats += discovered.caveats
        return jobs

    @asynccontextmanager
    async def connect(self, access: Access, http: Http) -> AsyncIterator[Target]:
        releases = Releases(self.settings, http)
        await releases.default()
        yield ServiceTarget(self.settings, access, http, releases)

    def summarise(self, view: results.View) -> Summary:
        return summary.summarise(self.settings, view)

    def describe(self, result: Result[Query, Check, KeptReply], outcome: Outcome[Check]) -> Detail:
        return summary.describe(result, outcome)

    def files(self, view: results.View) -> Iterable[tuple[str, bytes]]:
        return results.files(self.settings, view)

    def exports(self, view: results.View) -> Iterable[tuple[Path, bytes]]:
        return ((Path(name), content) for name, content in results.files(self.settings, view))
