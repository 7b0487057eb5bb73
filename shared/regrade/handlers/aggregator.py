"""The aggregator function: closes a run when told to, and overdue runs when Scheduler sweeps."""

from flask import Request, Response

from regrade.backends.google import CLOUD_TRIGGERS
from regrade.cloud.deployment import Deployment
from regrade.engine import aggregate as engine
from regrade.engine.gate import EXIT_CODES
from regrade.engine.run import run_folder
from regrade.handlers import log, push


def handle(deployment: Deployment, request: Request) -> Response:
    if (request.method, request.path) != ("POST", "/sweep"):
        return push.receive(request, str, lambda run_id, again: close(deployment, run_id, again))
    try:
        unclosed = sweep(deployment)
    except Exception as error:
        log.failure("sweep_failed", error)
        return Response(status=503)
    # Such a run never logs a verdict, so it is the failing sweep that raises the alert.
    return Response(status=500 if unclosed else 204)


def close(deployment: Deployment, run_id: str, redelivered: bool = False) -> None:
    services = deployment.services
    # The last delivery may have died between finishing the run and logging it.
    if engine.aggregate(services, run_id) or redelivered:
        run = services.store.run(run_id)
        if run is None:
            # It was deleted while the last delivery was writing its reports.
            services.files.delete(run_folder(run_id))
        elif run.finished and (conclusion := run.conclusion):
            log.event(
                "run_finished",
                "INFO" if EXIT_CODES[conclusion.verdict] == 0 else "WARNING",
                run_id=run.id,
                verdict=conclusion.verdict,
                trigger=run.trigger,
                status=run.status,
                subject=run.subject,
                sampled=conclusion.sampled,
                passed=conclusion.tally.passed,
            )


def sweep(deployment: Deployment) -> list[str]:
    """Stop overdue runs. Returns those that were due to close already, and still have not."""
    services = deployment.services
    due = {run.id for run in services.store.runs(open_only=True) if run.stop or run.conclusion}
    overdue = engine.sweep(services, deployment.settings.patience, CLOUD_TRIGGERS)
    for run_id in overdue:
        log.event("run_overdue", "ERROR" if run_id in due else "WARNING", run_id=run_id)
    return [run_id for run_id in overdue if run_id in due]
