"""Asks again only what errored.

Commits never change, so this is a new run. Its sample carries the earlier run's other results,
which are counted again as they stand.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from regrade import wiring
from regrade.app.workspace import Workspace
from regrade.engine import plan as plans
from regrade.engine.access import Access, note
from regrade.engine.jobs import could_not_be_sent
from regrade.engine.model import CONTINUES, Job, Outcome, Record, Result
from regrade.engine.reach import check_reachable
from regrade.engine.recheck import check_same_target
from regrade.engine.run import Run
from regrade.engine.services import Services
from regrade.engine.start import check_same_endpoints, new_run
from regrade.engine.suite import Sampler, Sampling, Suite
from regrade.errors import UsageError


def continuation(
    workspace: Workspace, earlier: Run, access: Access, new_endpoint: bool
) -> tuple[Suite[Any], Run, Sampler]:
    """The suite, the run and the sample that retry a run's errors, if its target is the same."""
    if workspace.runner.is_live(earlier.id):
        raise UsageError(f"Run {earlier.id} is still running in another process.")
    errors = _count_errors(workspace.services, earlier)
    if not errors:
        raise UsageError(f"Run {earlier.id} has no errored record that can be asked again.")
    # Failures that are only carried over must not stop the run.
    settings = {**earlier.settings, "max_error_threshold": 1.0}
    suite = wiring.suite_of(replace(earlier, settings=settings))
    has_moved = check_endpoints(earlier, access, new_endpoint)
    check_continued_runs(workspace, suite, [*earlier.notes.get(CONTINUES, ()), earlier.id], access)
    run = new_run(suite, access)
    run.stays_local = run.stays_local or earlier.stays_local
    run.caveats = [
        *earlier.caveats,
        f"Continues run {earlier.id}, of which {errors:,} errored and were asked again.",
    ]
    if has_moved:
        run.caveats.append("The endpoint changed when the errors were asked again.")
    return suite, run, partial(_sample, workspace.services, earlier)


def check_endpoints(run: Run, access: Access, new_endpoint: bool) -> bool:
    """Refuse other endpoints than the run's, unless they are allowed. Say whether any moved."""
    notes = {role: note(endpoint, run.id) for role, endpoint in access.items()}
    check_same_endpoints(run, notes, new_endpoint)
    return any(notes[role].fingerprint != old.fingerprint for role, old in run.endpoints.items())


def check_continued_runs(
    workspace: Workspace, suite: Suite[Any], run_ids: list[str], access: Access
) -> None:
    """Refuse unless the target answers as it did in each run whose results are carried over."""
    if not suite.rechecks:
        return
    for run_id in run_ids:
        run = workspace.local.run(run_id)
        if run is None:
            raise UsageError(
                f"Run {run_id} was deleted, and with it the requests that show whether the target"
                " is still the same version. Start a new run."
            )
        for endpoint in access.values():
            check_reachable(endpoint)
        check_same_target(workspace.services, suite, run, access)


def _count_errors(services: Services, run: Run) -> int:
    results = (result for commit in services.store.commits(run.id) for result in commit.results)
    return sum(each.records for result in results for each in result.outcomes if _to_ask(each))


def _to_ask(outcome: Outcome) -> bool:
    return outcome.status == "errored" and not could_not_be_sent(outcome)


def _sample(services: Services, earlier: Run, sampling: Sampling) -> Iterator[Job]:
    sampling.notes.update(earlier.notes)
    sampling.notes[CONTINUES] = [*earlier.notes.get(CONTINUES, ()), earlier.id]
    committed = []
    for commit in services.store.commits(earlier.id):
        committed.append(range(commit.first, commit.first + len(commit.results)))
        for result in commit.results:
            yield from _jobs_of(result)
    if earlier.status != "completed":
        yield from plans.jobs_not_run(services.files, earlier, committed)


def _jobs_of(result: Result) -> Iterator[Job]:
    """A record that failed gets no second chance, even where its neighbour errored."""
    settled = [each for each in result.outcomes if not _to_ask(each)]
    errored = [each for each in result.outcomes if _to_ask(each)]
    if settled:
        records = [Record(each.id, twins=each.twins) for each in settled]
        yield Job(None, records, result.key, settled=replace(result, outcomes=settled))
    if errored:
        yield Job(
            result.request,
            [Record(each.id, each.expected, each.source, each.twins) for each in errored],
            result.key,
            result.facets,
            repeat=result.repeat or bool(settled),
            earlier_reply=result.reply,
        )
