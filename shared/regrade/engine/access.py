"""How to reach a run's targets. These values are secrets: they travel, but are never stored."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, get_origin
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Struct

from regrade.errors import UsageError

HIDDEN = "[redacted]"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# Shorter text would match by chance and mangle the replies that people have to read.
_SHORTEST_SECRET = 6
_SHORTEST_PATH_SEGMENT = 12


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
    """Errors name the setting and never repeat its value."""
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
    parts = urlsplit(url)
    has_more = parts.path.strip("/") or parts.query
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" + ("/..." if has_more else "")


def note(endpoint: Endpoint, run_id: str) -> EndpointNote:
    # Slow and salted, because a path can be short enough to guess.
    digest = hashlib.scrypt(endpoint.url.encode(), salt=run_id.encode(), n=2048, r=8, p=1, dklen=8)
    return EndpointNote(redact(endpoint.url), sorted(endpoint.headers), digest.hex())


class Scrubber:
    """Removes secrets that a target echoed, as in `Cannot POST /private/path`."""

    def __init__(self, access: Mapping[str, Endpoint]) -> None:
        secrets = {text for endpoint in access.values() for text in _secrets(endpoint)}
        usable = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        # Some JSON encoders escape slashes.
        usable |= {secret.replace("/", "\\/") for secret in usable}
        self._secrets = sorted(usable, key=len, reverse=True)
        self._signs = {msgspec.json.encode(s[:_SHORTEST_SECRET])[1:-1] for s in self._secrets}

    def finds(self, encoded_json: bytes) -> bool:
        """A quick check that may raise a false alarm, but misses nothing."""
        return any(sign in encoded_json for sign in self._signs)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._hidden(value)
        if isinstance(value, dict):
            return {self._without_whole(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        return value

    def within(self, typed: Any, plain: Any) -> Any:
        """Scrub `plain`, the JSON form of `typed`, but not a struct's own names and constants.

        An endpoint such as `/answer-checker?show=feedback` must not make a reply unreadable.
        """
        if not (isinstance(typed, Struct) and isinstance(plain, dict)):
            return self(plain)
        return plain | {
            key: self.within(getattr(typed, name), plain[key])
            for name, key in _open_fields(type(typed))
            if key in plain
        }

    def _without_whole(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def _hidden(self, text: str) -> str:
        text = self._without_whole(text)
        for secret in self._secrets:
            # An excerpt can end in the middle of a secret.
            cut = text.rfind(secret[:_SHORTEST_SECRET])
            if cut >= 0 and secret.startswith(text[cut:]):
                text = text[:cut] + HIDDEN
        return text


@cache
def _open_fields(kind: type[Struct]) -> list[tuple[str, str]]:
    fields = msgspec.structs.fields(kind)
    return [(f.name, f.encode_name) for f in fields if get_origin(f.type) is not Literal]


def _secrets(endpoint: Endpoint) -> Iterable[str]:
    parts = urlsplit(endpoint.url)
    for text in (parts.path.rstrip("/"), parts.query, parts.password or ""):
        yield from (text, unquote(text))
    yield from (part for part in parts.path.split("/") if len(part) >= _SHORTEST_PATH_SEGMENT)
    yield from (value for _, value in parse_qsl(parts.query))
    for value in endpoint.headers.values():
        yield from (value, value.rpartition(" ")[2])
