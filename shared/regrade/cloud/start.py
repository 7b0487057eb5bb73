"""The start function: begins runs, and tells of, cancels, resumes and deletes them."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from flask import Request, Response
from werkzeug.exceptions import Conflict, HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.routing import Map, Rule

from regrade.backends.google import CLOUD_TRIGGERS
from regrade.backends.google.files import content_type
from regrade.cloud import log, policy, protocol
from regrade.cloud.deployment import Deployment
from regrade.engine import start as engine
from regrade.engine.access import Access
from regrade.engine.gate import EXIT_CODES
from regrade.engine.run import FORMAT_VERSION, Run, Stop, checked_run_id, now
from regrade.engine.services import Services
from regrade.engine.settings import AUTO_CEILING, typed, validate
from regrade.engine.suite import Suite
from regrade.errors import RegradeError, UsageError
from regrade.inputs import jsontext

DOWNLOAD_CHUNK_BYTES = 1 << 20
_SCHEDULER_HEADERS = ("X-CloudScheduler-JobName", "X-CloudScheduler-ScheduleTime")


def handle(deployment: Deployment, request: Request) -> Response:
    route: dict[str, Any] = {}
    try:
        action, found = _ROUTES.bind("").match(request.path, request.method)
        route = dict(found)
        response: Response = action(deployment, request, **route)
        return response
    except HTTPException as error:
        status, message = error.code or 400, str(error.description)
    except UsageError as error:
        status, message = 400, str(error)
    except RegradeError as error:
        status, message = 503, str(error)
        log.failure("request_failed", error, run_id=route.get("run_id"))
    except Exception as error:
        status, message = 500, "An unexpected error; see the logs of the start function."
        log.failure("request_failed", error, run_id=route.get("run_id"))
    if status < 500 and _trigger(request) == "scheduler":
        # No run was made, and a night without one must not pass for a quiet night.
        job = request.headers[_SCHEDULER_HEADERS[0]]
        fields = {"run_id": None, "verdict": "no_verdict", "trigger": "scheduler", "job": job}
        log.event("run_finished", "ERROR", refused=message.partition(":")[0][:80], **fields)
    return _json({"error": message}, status)


def _begin(deployment: Deployment, request: Request) -> Response:
    began = time.monotonic()
    body = _body(request)
    options, values = protocol.split(body)
    suite = _suite(deployment.services, options, values)
    run_id = _run_id(deployment, request, options, body)
    services, access = _with_access(deployment, suite, options.access())
    run = engine.start(services, suite, access, run_id, _trigger(request))
    seconds = round(time.monotonic() - began, 3)
    log.event("run_started", run_id=run.id, suite=run.suite, trigger=run.trigger, seconds=seconds)
    return _state(deployment, request, run, 202)


def _show(deployment: Deployment, request: Request, run_id: str) -> Response:
    return _state(deployment, request, _run(deployment, run_id), 200)


def _stored(deployment: Deployment, request: Request, run_id: str) -> Response:
    return _json(_run(deployment, run_id), 200)


def _cancel(deployment: Deployment, request: Request, run_id: str) -> Response:
    _cloud_run(deployment, run_id)
    run = engine.stop(deployment.services, run_id, Stop("cancelled", "The run was cancelled."))
    log.event("run_cancelled", run_id=run_id)
    return _state(deployment, request, run, 202)


def _resume(deployment: Deployment, request: Request, run_id: str) -> Response:
    suite = deployment.services.suite_of(_cloud_run(deployment, run_id))
    options = validate(_body(request), protocol.ResumeOptions)
    services, access = _with_access(deployment, suite, options.access())
    run = engine.resume(services, run_id, access, options.allow_new_endpoint)
    log.event("run_resumed", run_id=run_id, attempt=run.attempt)
    return _state(deployment, request, run, 202)


def _delete(deployment: Deployment, request: Request, run_id: str) -> Response:
    if not (run := _cloud_run(deployment, run_id)).finished:
        raise Conflict(f"Run {run_id} is still running; cancel it first.")
    engine.delete(deployment.services, run)
    log.event("run_deleted", run_id=run_id)
    return Response(status=204)


def _list_reports(deployment: Deployment, request: Request, run_id: str) -> Response:
    return _json(_report_names(deployment, _cloud_run(deployment, run_id)), 200)


def _download(deployment: Deployment, request: Request, run_id: str, name: str) -> Response:
    run = _cloud_run(deployment, run_id)
    if name not in _report_names(deployment, run):
        raise NotFound(f"Run {run_id} has no such report.")
    opened = ExitStack()
    stream = opened.enter_context(deployment.services.files.read(f"{run.folder}/{name}"))

    def chunks() -> Iterator[bytes]:
        # A response that is not streamed may hold only 32 MB.
        with opened:
            yield from iter(lambda: stream.read(DOWNLOAD_CHUNK_BYTES), b"")

    headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
    return Response(chunks(), content_type=content_type(name), headers=headers)


_ROUTES = Map(
    Rule(path, methods=[method], endpoint=action)
    for method, path, action in (
        ("POST", "/", _begin),
        ("GET", "/runs/<run_id>", _show),
        ("DELETE", "/runs/<run_id>", _delete),
        ("POST", "/runs/<run_id>/cancel", _cancel),
        ("POST", "/runs/<run_id>/resume", _resume),
        ("GET", "/runs/<run_id>/stored", _stored),
        ("GET", "/runs/<run_id>/reports", _list_reports),
        ("GET", "/runs/<run_id>/reports/<path:name>", _download),
    )
)


def _body(request: Request) -> dict[str, Any]:
    if len(content := request.get_data()) > protocol.MAX_REQUEST_BYTES:
        raise RequestEntityTooLarge(f"body: over {protocol.MAX_REQUEST_BYTES:,} bytes")
    try:
        body = jsontext.parse(content.strip() or b"{}")
        # The old start_test took its keys in the event, or as JSON text under `body`.
        if isinstance(body, dict) and isinstance(body.get("body"), str):
            body = jsontext.parse(body["body"])
        msgspec.json.encode(body)
    except ValueError as error:
        raise UsageError(f"body: expected a JSON object ({error})") from None
    if not isinstance(body, dict):
        raise UsageError("body: expected a JSON object")
    return body


def _suite(services: Services, options: protocol.StartOptions, given: dict[str, Any]) -> Suite[Any]:
    kind = services.suite_type(options.suite)
    policy.refuse_local_only(kind)
    if given.pop("mued_schema_path", None):
        raise UsageError("mued_schema_path: a cloud run reads no file; give it to `regrade run`")
    types = {field.name: field.type for field in msgspec.structs.fields(kind.settings_type)}
    values = {name: typed(value, types.get(name, str)) for name, value in given.items()}
    if values.get("max_concurrency") == "auto":
        if not options.use_ceiling:
            raise UsageError(
                "max_concurrency: the lanes of a cloud run cannot adapt; give a number, or add"
                f" use_ceiling to run at auto's ceiling of {AUTO_CEILING}"
            )
        values["max_concurrency"] = AUTO_CEILING
    suite = kind(validate(values, kind.settings_type))
    suite.check_for_cloud()
    return suite


def _run_id(
    deployment: Deployment, request: Request, options: protocol.StartOptions, body: dict[str, Any]
) -> str | None:
    if options.run_id is not None:
        if deployment.services.store.run(checked_run_id(options.run_id)):
            raise Conflict(f"run_id: there is already a run {options.run_id}")
        return options.run_id
    key = options.idempotency_key or request.headers.get("Idempotency-Key")
    if _trigger(request) == "scheduler":
        # Only its time tells one night from the next: any fixed key would repeat the first verdict.
        key = _scheduled_call(request)
    return protocol.run_id_for(key, body) if key else None


def _scheduled_call(request: Request) -> str | None:
    job, moment = (request.headers.get(name, "") for name in _SCHEDULER_HEADERS)
    try:
        ahead = datetime.fromisoformat(moment).astimezone(UTC) - now()
    except (ValueError, OverflowError):
        return None
    # A job forced by hand may carry its next time, and must not take the place of that night's run.
    return f"{job} {moment}" if ahead < timedelta(minutes=1) else None


def _trigger(request: Request) -> str:
    return "scheduler" if _SCHEDULER_HEADERS[0] in request.headers else "api"


def _with_access(
    deployment: Deployment, suite: Suite[Any], given: Access
) -> tuple[Services, Access]:
    """Services whose messages name the secrets, and the access with their values."""
    hosts = deployment.settings.allowed_hosts
    access = policy.resolve(suite, given, hosts, deployment.read_secret)
    queue = dataclasses.replace(deployment.queue, references=given)
    return dataclasses.replace(deployment.services, queue=queue), access


def _run(deployment: Deployment, run_id: str) -> Run:
    if (run := deployment.services.store.run(run_id)) is None:
        raise NotFound(f"There is no run {run_id!r}.")
    return run


def _cloud_run(deployment: Deployment, run_id: str) -> Run:
    if (run := _run(deployment, run_id)).trigger not in CLOUD_TRIGGERS:
        raise Conflict(f"Run {run_id} was not started in the cloud; leave out --cloud.")
    return run


def _report_names(deployment: Deployment, run: Run) -> list[str]:
    names = deployment.list_files(run.folder) if run.finished else []
    return [name for name in names if name.partition("/")[0] in run.reports]


def _state(deployment: Deployment, request: Request, run: Run, status: int) -> Response:
    services = deployment.services
    closing = run.closing if run.finished else None
    # Cloud Run ends TLS before the function sees the request.
    scheme = request.headers.get("X-Forwarded-Proto", request.scheme)
    own = f"{scheme}://{request.host}/runs/{run.id}"
    links = {"self": own, **{name: f"{own}/{name}" for name in ("cancel", "resume", "reports")}}
    in_bucket = run.reports if run.trigger in CLOUD_TRIGGERS else []
    state = protocol.RunState(
        format_version=FORMAT_VERSION,
        project=deployment.settings.project,
        run_id=run.id,
        suite=run.suite,
        subject=run.subject,
        status=run.status,
        finished=run.finished,
        sampled=run.plan.records if run.plan else None,
        progress=closing.tally if closing else services.store.progress(run.id).tally,
        verdict=closing.verdict if closing else None,
        reason=closing.reason if closing else run.stop.message if run.stop else None,
        exit_code=EXIT_CODES[closing.verdict] if closing else None,
        links={**links, "console": deployment.console_link(run.id)},
        reports={name: services.files.link(f"{run.folder}/{name}") for name in in_bucket},
    )
    return _json(state, status)


def _json(value: Any, status: int) -> Response:
    return Response(msgspec.json.encode(value) + b"\n", status, mimetype="application/json")
