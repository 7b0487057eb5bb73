"""Start a run on a deployed system, follow it, and fetch its reports."""

import argparse
import asyncio
import logging
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

from regrade.backends.embedded.files import FolderFiles
from regrade.backends.embedded.runner import sigterm_as_ctrl_c
from regrade.backends.google import credentials
from regrade.cli.progress import ProgressDisplay
from regrade.cloud import policy, protocol
from regrade.cloud.protocol import RunState
from regrade.engine.access import Access, Endpoint, check_endpoint
from regrade.engine.http import JSON_HEADERS, Http, Response
from regrade.engine.run import Run
from regrade.engine.settings import Settings
from regrade.engine.suite import Suite
from regrade.errors import RegradeError, TargetError, UsageError
from regrade.reports import data

T = TypeVar("T")

# start may sample for half an hour before it answers.
START = Settings(timeout=1860, max_retry_attempts=4)
ASK = Settings(timeout=300, max_retry_attempts=3)
# Two minutes of retries: a long run must not lose its verdict to a short outage.
FOLLOW = Settings(timeout=300, max_retry_attempts=7)
POLL_SECONDS = (0.2, 30.0)
# By then the sweep should have closed a stalled run.
SILENCE_SECONDS = 3600.0
MAX_REPORT_BYTES = 1 << 30

log = logging.getLogger("regrade")


class Cloud:
    """A deployment's start function."""

    def __init__(self, url: str) -> None:
        self._url = url.strip().rstrip("/")
        check_endpoint(Endpoint(self._url), "cloud")
        parts = urlsplit(self._url)
        here = policy.is_loopback(parts.hostname or "")
        if parts.scheme != "https" and not here:
            raise UsageError("cloud: expected the https:// URL of the start function")
        self._identity = None
        named = ("GOOGLE_CREDENTIALS_JSON", "GOOGLE_APPLICATION_CREDENTIALS")
        if not here or any(map(os.environ.get, named)):
            from regrade.backends.google.identity import Identity

            self._identity = Identity(self._url)

    def start(self, body: dict[str, Any]) -> RunState:
        return _decoded(self._call("POST", "/", body, START), RunState)

    def resume(self, run_id: str, body: dict[str, Any]) -> RunState:
        return _decoded(self._call("POST", _path(run_id, "resume"), body, START), RunState)

    def state(self, run_id: str) -> RunState:
        return _decoded(self._call("GET", _path(run_id), patience=FOLLOW), RunState)

    def stored(self, run_id: str) -> Run:
        return _decoded(self._call("GET", _path(run_id, "stored")), Run)

    def cancel(self, run_id: str) -> RunState:
        return _decoded(self._call("POST", _path(run_id, "cancel"), {}), RunState)

    def delete(self, run_id: str) -> None:
        self._call("DELETE", _path(run_id), patience=START)

    def report_names(self, run_id: str) -> list[str]:
        return _decoded(self._call("GET", _path(run_id, "reports")), list[str])

    def report(self, run_id: str, name: str) -> bytes:
        return self._call("GET", _path(run_id, "reports", name), patience=FOLLOW)

    def _call(self, method: str, path: str, body: Any = None, patience: Settings = ASK) -> bytes:
        async def send(renew: bool) -> Response:
            headers = dict(JSON_HEADERS)
            if self._identity:
                headers["Authorization"] = f"Bearer {self._identity.token(renew)}"
            content = None if body is None else msgspec.json.encode(body)
            async with Http(patience) as http:
                url = self._url + path
                return await http.request(method, url, content, headers, max_bytes=MAX_REPORT_BYTES)

        try:
            response = asyncio.run(send(renew=False))
            if response.status == 401 and self._identity:
                response = asyncio.run(send(renew=True))
        except TargetError as error:
            raise RegradeError(f"Cannot reach the start function: {error}") from None
        if not 200 <= response.status < 300:
            raise _refusal(response)
        return response.body


def run_in_cloud(
    suite: Suite[Any], access: Access, args: argparse.Namespace, run_id: str | None = None
) -> dict[str, Any]:
    # start checks all this too, but a key or a file's name should not even leave this machine.
    policy.refuse_local_only(type(suite))
    suite.check_for_cloud()
    policy.check_headers(access)
    body = {
        **msgspec.to_builtins(suite.settings),
        **protocol.endpoint_keys(access),
        "suite": suite.name,
        "use_ceiling": getattr(args, "use_ceiling", False),
    }
    if run_id:
        body["run_id"] = run_id
    else:
        # Makes a retry harmless, and tells us the id while start is still sampling.
        body["idempotency_key"] = key = secrets.token_hex(16)
        run_id = protocol.run_id_for(key, body)
    cloud = Cloud(args.cloud)
    return _see_through(cloud, run_id, lambda: cloud.start(body), args.report_dir)


def resume_in_cloud(
    cloud: Cloud, run_id: str, access: Access, args: argparse.Namespace
) -> dict[str, Any]:
    policy.check_headers(access)
    body = {**protocol.endpoint_keys(access), "allow_new_endpoint": args.allow_new_endpoint}
    return _see_through(cloud, run_id, lambda: cloud.resume(run_id, body), args.report_dir)


def _see_through(
    cloud: Cloud, run_id: str, begin: Callable[[], RunState], report_dir: Path | None
) -> dict[str, Any]:
    try:
        with sigterm_as_ctrl_c():
            state = _follow(cloud, begin())
    except KeyboardInterrupt:
        log.warning("Cancelling run %s.", run_id)
        try:
            state = _follow(cloud, cloud.cancel(run_id))
        except UsageError as error:
            raise RegradeError(f"Interrupted, and the run was not cancelled: {error}") from None
    report = _decoded(cloud.report(state.run_id, data.FILE_NAME), dict[str, Any])
    if (report.get("verdict"), report.get("exit_code")) != (state.verdict, state.exit_code):
        raise RegradeError(f"The report of run {run_id} is of another attempt than its verdict.")
    if report_dir:
        folder = FolderFiles(report_dir)
        for name in cloud.report_names(state.run_id):
            with folder.write(name) as stream:
                stream.write(cloud.report(state.run_id, name))
    if not report["complete"]:
        report["next_command"] += " --cloud URL"
    elif report["next_command"] and not credentials.project():
        # Other commands find a cloud run in Firestore.
        report["next_command"] = f"GCP_PROJECT_ID={state.project} {report['next_command']}"
    links = {"firestore_doc_id": state.run_id, "firestore_link": state.links["console"]}
    return {**report, **links, "reports": state.reports}


def _follow(cloud: Cloud, state: RunState) -> RunState:
    began = moved = time.monotonic()
    with ProgressDisplay() as progress:
        while not state.finished:
            if state.sampled:
                progress.show(state.run_id, state.sampled, state.progress)
            if time.monotonic() - moved > SILENCE_SECONDS:
                raise RegradeError(f"Run {state.run_id} has stalled; see the functions' logs.")
            # Each look is billed, and a long run loses little by being noticed late.
            shortest, longest = POLL_SECONDS
            time.sleep(min(max(shortest, (time.monotonic() - began) / 25), longest))
            before, state = state, cloud.state(state.run_id)
            moved = moved if state == before else time.monotonic()
    return state


def _path(run_id: str, *rest: str) -> str:
    return "/".join(("/runs", quote(run_id, safe=""), *map(quote, rest)))


def _decoded(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError:
        raise RegradeError("cloud: the reply is not from regrade's start function") from None


def _refusal(response: Response) -> RegradeError:
    if response.status in (401, 403):
        return UsageError(
            f"cloud: refused with status {response.status}; the caller needs roles/run.invoker"
            " on the start function"
        )
    try:
        message = msgspec.json.decode(response.body, type=dict[str, str])["error"]
    except (msgspec.DecodeError, KeyError):
        message = f"cloud: the start function answered with status {response.status}"
    return (UsageError if response.status < 500 and response.status != 429 else RegradeError)(
        message
    )
