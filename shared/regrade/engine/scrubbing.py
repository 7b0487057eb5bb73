"""Removes secrets that a target echoed, as in `Cannot POST /private/path`, in any encoding."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from html.entities import html5
from typing import Any, Literal, get_origin
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Struct

from regrade.engine.access import Endpoint
from regrade.engine.network import proxies_for

HIDDEN = "[redacted]"
# Shorter text would match by chance and mangle the replies that people have to read.
_SHORTEST_SECRET = 6
_SHORTEST_PATH_SEGMENT = 12
# It opens an HTML escape, and may itself be escaped, as HTML or JSON.
_AMPERSAND = r"(?:&|\\{1,4}u0026)(?:amp;)?"
_ESCAPES_OPEN_WITH = "%&+\\"
# What may be left of an escape where an excerpt was cut.
_CUT_ESCAPE = re.compile(r"(?:%\w{0,3}|\\+\w{0,4}|&#?\w{0,8})?\Z")


class Scrubber:
    def __init__(self, access: Mapping[str, Endpoint]) -> None:
        # A proxy's error page may echo its own login.
        proxies = proxies_for(endpoint.url for endpoint in access.values())
        endpoints = [*access.values(), *map(Endpoint, proxies)]
        secrets = {text for endpoint in endpoints for text in _secrets(endpoint)}
        long_enough = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        self._secrets = sorted(long_enough, key=len, reverse=True)
        self._start = _start_of_any(self._secrets) if self._secrets else None

    def finds(self, encoded_json: bytes) -> bool:
        """Check quickly whether there is anything to hide. It may raise a false alarm."""
        return bool(self._start and self._start.search(encoded_json.decode()))

    def __call__(self, value: Any) -> Any:
        """A copy of a JSON value, with no secret in it."""
        if isinstance(value, str):
            return self._hidden(value, may_be_cut=True)
        if isinstance(value, dict):
            return {self._hidden(key, may_be_cut=False): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        return value

    def within(self, typed: Any, plain: Any) -> Any:
        """Scrub `plain`, the JSON form of `typed`, but not a struct's own names and constants.

        An endpoint such as `/answer-checker?show=feedback` must not make a reply unreadable.
        """
        if isinstance(typed, list | tuple) and isinstance(plain, list):
            return [self.within(*pair) for pair in zip(typed, plain, strict=True)]
        if not (isinstance(typed, Struct) and isinstance(plain, dict)):
            return self(plain)
        return plain | {
            key: self.within(getattr(typed, name), plain[key])
            for name, key in _open_fields(type(typed))
            if key in plain
        }

    def _hidden(self, text: str, may_be_cut: bool) -> str:
        pieces, kept_from = [], 0
        search_from = 0
        while self._start and (found := self._start.search(text, search_from)):
            end = max(_end_of(secret, text, found.start(), may_be_cut) for secret in self._secrets)
            if end:
                pieces += [text[kept_from : found.start()], HIDDEN]
                kept_from = end
            search_from = end or found.start() + 1
        return "".join([*pieces, text[kept_from:]])


def _end_of(secret: str, text: str, start: int, may_be_cut: bool) -> int:
    """Where the secret ends, if it stands at `start`; else 0."""
    ends = {start}
    for number, character in enumerate(secret):
        # `%25` may be an escaped `%`, or the plain start of an escape; so each reading is followed.
        matches = (pattern.match(text, end) for end in ends for pattern in _patterns(character))
        further = {match.end() for match in matches if match}
        if not further:
            cut_short = may_be_cut and number >= _SHORTEST_SECRET
            return len(text) if cut_short and _CUT_ESCAPE.match(text, max(ends)) else 0
        ends = further
    return max(ends)


def _start_of_any(secrets: list[str]) -> re.Pattern[str]:
    """Matches one character, at which one of the secrets may start."""
    starts = "|".join({_any_spelling(secret[:_SHORTEST_SECRET]) for secret in secrets})
    firsts = re.escape(_ESCAPES_OPEN_WITH + "".join(secret[0] for secret in secrets))
    # `re` skips quickly to a character of a set, but would try the spellings at every place.
    return re.compile(f"[{firsts}](?<=(?={starts}).)", re.DOTALL)


def _any_spelling(text: str) -> str:
    return "".join(f"(?:{'|'.join(_spellings(character))})" for character in text)


@cache
def _patterns(character: str) -> list[re.Pattern[str]]:
    return [re.compile(spelling) for spelling in _spellings(character)]


@cache
def _spellings(character: str) -> list[str]:
    """Patterns for a character as URLs, JSON and HTML write it, even when encoded twice."""
    utf8 = character.encode(errors="surrogatepass")
    utf16 = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    spellings = [
        re.escape(character),
        "".join(f"%(?:25)?(?i:{byte:02x})" for byte in utf8),
        "".join(rf"\\{{1,4}}u(?i:{unit})" for unit in utf16),
        f"{_AMPERSAND}#(?:0*{ord(character)}|(?i:x0*{ord(character):x}));",
    ]
    if not character.isalnum():
        spellings.append(rf"\\{{1,8}}{re.escape(character)}")
        spellings += [_AMPERSAND + name for name, text in html5.items() if text == character]
    if character == " ":
        spellings.append(r"\+")
    return spellings


@cache
def _open_fields(kind: type[Struct]) -> list[tuple[str, str]]:
    fields = msgspec.structs.fields(kind)
    return [(f.name, f.encode_name) for f in fields if get_origin(f.type) is not Literal]


def _secrets(endpoint: Endpoint) -> Iterator[str]:
    parts = urlsplit(endpoint.url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    for text in (parts.path.rstrip("/"), parts.query):
        yield from (text, unquote(text))
    for segment in parts.path.split("/"):
        if len(segment) >= _SHORTEST_PATH_SEGMENT:
            yield unquote(segment)
    yield from (value for _, value in parse_qsl(parts.query))
    # In a URL, `+` may stand for itself as well as for a space.
    yield from (unquote(pair.partition("=")[2]) for pair in parts.query.split("&"))
    if user or password:
        # A login without a password is a token.
        yield password or user
        # It is sent as a Basic header, which aiohttp encodes as Latin-1.
        for encoding in ("utf-8", "latin-1"):
            login = f"{user}:{password}".encode(encoding, errors="replace")
            yield base64.b64encode(login).decode().rstrip("=")
    for name, value in endpoint.headers.items():
        if name.lower() == "cookie":
            yield from (pair.partition("=")[2].strip('" ') for pair in value.split(";"))
        scheme, _, token = value.rpartition(" ")
        yield from (value, token)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(token).decode().partition(":")[2]
