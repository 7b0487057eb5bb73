"""The worker function: replays the batch in one push."""

import asyncio
import time

from flask import Request, Response

from regrade.cloud import log, policy, push
from regrade.cloud.deployment import Deployment
from regrade.engine.access import Access, Scrubber, note
from regrade.engine.run import Batch, Run, Stop
from regrade.engine.start import stop
from regrade.engine.work import Shift, open_worker, run_wanting
from regrade.errors import RegradeError, StorageError, UsageError


def handle(deployment: Deployment, request: Request) -> Response:
    return push.receive(request, Batch, lambda batch, _: work(deployment, batch))


def work(deployment: Deployment, batch: Batch) -> None:
    began = time.monotonic()
    if (run := run_wanting(deployment.services, batch)) is None:
        return
    access: Access = {}
    try:
        access = _access(deployment, run, batch.access)
        asyncio.run(_work(deployment, run, access, deployment.queue.with_jobs(batch), began))
    except StorageError:
        raise
    except RegradeError as error:
        # Another delivery would fail alike.
        log.failure("run_stopped", error, run_id=run.id)
        stop(deployment.services, run.id, Stop("fault", Scrubber(access)(str(error))), run.attempt)
    else:
        seconds = round(time.monotonic() - began, 3)
        log.event("batch_done", run_id=run.id, lane=batch.lane, first=batch.first, seconds=seconds)


async def _work(
    deployment: Deployment, run: Run, access: Access, batch: Batch, began: float
) -> None:
    settings = deployment.settings
    left = settings.work_seconds - (time.monotonic() - began)
    shift = Shift(settings.commit_seconds, max(left, settings.commit_seconds), all_lanes=False)
    async with open_worker(deployment.services, run, access, shift) as worker:
        await worker.work(batch)


def _access(deployment: Deployment, run: Run, given: Access) -> Access:
    """Checked again here: the allowlist or a secret may have changed since the run began."""
    policy.refuse_local_only(deployment.services.suite_type(run.suite))
    suite = deployment.services.suite_of(run)
    suite.check_for_cloud()
    hosts = deployment.settings.allowed_hosts
    access = policy.resolve(suite, given, hosts, deployment.read_secret)
    for role, known in run.endpoints.items():
        named = role in given and policy.is_reference(given[role].url)
        if named and note(access[role], run.id).fingerprint != known.fingerprint:
            raise UsageError(f"The secret that holds the {role} endpoint changed during the run.")
    return access
