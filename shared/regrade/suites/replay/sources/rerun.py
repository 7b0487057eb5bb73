"""History made of what an earlier run left unsettled: failures, errors and records not run."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from regrade.engine.model import Outcome, Record
from regrade.engine.plan import jobs_not_run
from regrade.engine.suite import Sampling
from regrade.engine.types import Types
from regrade.engine.view import TROUBLE
from regrade.errors import UsageError
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.migration import migrate_request
from regrade.suites.replay.request import Params, Request
from regrade.suites.replay.sources.base import Submissions
from regrade.suites.replay.sources.settings import SourceSettings


class RerunHistory:
    def __init__(
        self, settings: SourceSettings, excluded: Collection[str], sampling: Sampling
    ) -> None:
        run = sampling.store.run(settings.rerun or "")
        if run is None or run.suite != "replay":
            raise UsageError(f"rerun: there is no replay run {settings.rerun!r}")
        self._run, self._sampling = run, sampling
        self._overrides = settings.eval_function_params
        self._excluded = excluded
        migrate = partial(migrate_request, api_mode=run.settings["api_mode"])
        self._types = Types(Request, Expected, migrate_request=migrate)
        self.areas: dict[str, str] = {}

    def submissions(self) -> Iterator[Submissions]:
        run, sampling = self._run, self._sampling
        committed = []
        for commit in sampling.store.commits(run.id):
            committed.append(range(commit.first, commit.first + len(commit.results)))
            for result in commit.results:
                unsettled = [each for each in result.outcomes if each.status in TROUBLE]
                if unsettled:
                    yield from self._of(self._types.result(result).request, unsettled)
        if run.status == "completed":
            return
        for job in jobs_not_run(sampling.files, run, committed):
            job = self._types.job(job)
            yield from self._of(job.request, job.records, job.fault)

    def _of(
        self,
        request: Request | None,
        records: Sequence[Record[Expected] | Outcome[Expected]],
        fault: str = "",
    ) -> Iterator[Submissions]:
        for record in records:
            ids = [each for each in record.ids if each.lower() not in self._excluded]
            if not ids:
                continue
            if request is None or record.expected is None:
                raise UsageError(f"rerun: run {self._run.id} did not keep enough to be replayed")
            params = Params.of({**request.exact().params, **self._overrides})
            # The acceptances in force now are applied afresh.
            recorded = replace(record.expected, accepted=None)
            texts = request.response, request.answer
            yield Submissions(ids, record.source, params, *texts, recorded, fault)
