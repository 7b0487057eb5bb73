"""What start and its callers say to each other."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from regrade.cloud.policy import key_prefix
from regrade.engine.access import Access, Endpoint
from regrade.engine.model import Tally
from regrade.engine.roles import Role
from regrade.engine.run import RunStatus, Verdict
from regrade.engine.settings import validate
from regrade.errors import UsageError

FORMAT_VERSION = 1
MAX_REQUEST_BYTES = 16_000_000
# A function's reply may hold 10 MB if it is streamed, and 32 MB if not.
PIECE_BYTES = 8_000_000


class StartOptions(Struct, kw_only=True):
    """Every other key of a start request names an endpoint, or is one of the suite's settings."""

    suite: str = "replay"
    idempotency_key: str | None = None
    run_id: str | None = None
    use_ceiling: bool = False


class ResumeOptions(Struct, kw_only=True):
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
    """A start request's own options, and the keys that are left."""
    names = StartOptions.__struct_fields__
    options = validate({name: body[name] for name in names if name in body}, StartOptions)
    return options, {name: value for name, value in body.items() if name not in names}


def take_endpoints(keys: dict[str, Any], roles: Iterable[Role]) -> Access:
    """Remove each role's keys from a request, and return the endpoints that they name."""
    access = {}
    for role in roles:
        prefix = key_prefix(role.name)
        url, headers = keys.pop(f"{prefix}endpoint", None), keys.pop(f"{prefix}headers", {})
        if not isinstance(url, str | None):
            raise UsageError(f"{prefix}endpoint: expected a URL as text")
        if not (isinstance(headers, dict) and all(isinstance(v, str) for v in headers.values())):
            raise UsageError(f"{prefix}headers: expected an object whose values are text")
        if url is not None:
            access[role.name] = Endpoint(url.strip(), headers)
        elif headers:
            raise UsageError(f"{prefix}headers: there is no endpoint to send them to")
    return access


def endpoint_keys(access: Access) -> dict[str, Any]:
    """The keys of a request that name these endpoints."""
    keys: dict[str, Any] = {}
    for role, endpoint in access.items():
        keys[f"{key_prefix(role)}endpoint"] = endpoint.url
        keys[f"{key_prefix(role)}headers"] = endpoint.headers
    return keys


def run_id_for(key: str, body: Mapping[str, Any]) -> str:
    """The request counts too: a key reused for another grader must not get this one's verdict."""
    return hashlib.sha256(msgspec.json.encode([key, body], order="sorted")).hexdigest()[:16]
