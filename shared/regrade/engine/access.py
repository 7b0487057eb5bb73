"""How to reach a run's targets. These values are secrets: they travel, but are never stored."""

import hashlib
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from msgspec import Struct

from regrade.errors import UsageError

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Endpoint(Struct):
    url: str
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Endpoint({redact(self.url)!r})"


Access = dict[str, Endpoint]
"""Endpoints by role. The main one is called `target`."""


class EndpointNote(Struct):
    """What a run remembers of an endpoint."""

    url: str
    header_names: list[str]
    fingerprint: str


def check_endpoint(endpoint: Endpoint, name: str) -> None:
    """Refuse a URL or header that cannot be sent. Errors never repeat the value."""
    try:
        parts = urlsplit(endpoint.url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\\]", endpoint.url):
        raise UsageError(f"{name}: expected a URL that starts with http:// or https://")
    for header, value in endpoint.headers.items():
        if not _HEADER_NAME.fullmatch(header) or _CONTROL.search(value):
            raise UsageError("header: expected 'Name: value' on one line")


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Read `Name: value` or `Name=value`. A later header replaces an earlier one."""
    headers: dict[str, tuple[str, str]] = {}
    for line in filter(str.strip, lines):
        match = re.fullmatch(r"\s*([^:=\s]+)\s*[:=]\s*(.*?)\s*", line)
        if not match:
            raise UsageError("header: expected 'Name: value' on one line")
        headers[match[1].lower()] = (match[1], match[2])
    return dict(headers.values())


def redact(url: str) -> str:
    """The URL without its login, path and query."""
    parts = urlsplit(url)
    has_more = parts.path.strip("/") or parts.query
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" + ("/..." if has_more else "")


def note(endpoint: Endpoint, run_id: str) -> EndpointNote:
    """Enough to know the endpoint again, but not to call it."""
    # Slow and salted, because a path can be short enough to guess.
    digest = hashlib.scrypt(endpoint.url.encode(), salt=run_id.encode(), n=2048, r=8, p=1, dklen=8)
    return EndpointNote(redact(endpoint.url), sorted(endpoint.headers), digest.hex())
