"""What start and its callers say to each other."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from regrade.cloud.policy import key_prefix
from regrade.engine.access import Access, Endpoint
from regrade.engine.model import Tally
from regrade.engine.run import RunStatus, Verdict
from regrade.engine.settings import validate
from regrade.errors import UsageError

MAX_REQUEST_BYTES = 16_000_000


class Endpoints(Struct, kw_only=True):
    endpoint: str | None = None
    headers: dict[str, str] = {}
    baseline_endpoint: str | None = None
    baseline_headers: dict[str, str] = {}

    def access(self) -> Access:
        access = {}
        for role, url, headers in (
            ("target", self.endpoint, self.headers),
            ("baseline", self.baseline_endpoint, self.baseline_headers),
        ):
            if url:
                access[role] = Endpoint(url.strip(), headers)
            elif headers:
                raise UsageError(f"{key_prefix(role)}headers: there is no endpoint to send them to")
        return access


class StartOptions(Endpoints, kw_only=True):
    """Every other key of a start request is one of the suite's settings."""

    suite: str = "replay"
    idempotency_key: str | None = None
    run_id: str | None = None
    use_ceiling: bool = False


class ResumeOptions(Endpoints, kw_only=True):
    allow_new_endpoint: bool = False


class RunState(Struct):
    format_version: int
    project: str
    run_id: str
    suite: str
    subject: str
    status: RunStatus
    finished: bool
    sampled: int | None
    progress: Tally
    verdict: Verdict | None
    reason: str | None
    exit_code: int | None
    links: dict[str, str]
    reports: dict[str, str]
    """Where a person finds each report. A program asks start for the file."""


def split(body: Mapping[str, Any]) -> tuple[StartOptions, dict[str, Any]]:
    """A start request's own options, and the settings for its suite."""
    names = StartOptions.__struct_fields__
    options = validate({name: body[name] for name in names if name in body}, StartOptions)
    return options, {name: value for name, value in body.items() if name not in names}


def endpoint_keys(access: Access) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for role, endpoint in access.items():
        keys[f"{key_prefix(role)}endpoint"] = endpoint.url
        keys[f"{key_prefix(role)}headers"] = endpoint.headers
    return keys


def run_id_for(key: str, body: Mapping[str, Any]) -> str:
    """The request counts too: a key reused for another grader must not get this one's verdict."""
    return hashlib.sha256(msgspec.json.encode([key, body], order="sorted")).hexdigest()[:16]
