"""The one way that regrade calls a server: paced, retried and bounded."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Collection, Mapping
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple, Self

import aiohttp
from yarl import URL

from regrade import __version__
from regrade.engine.pace import Pace
from regrade.engine.settings import Settings
from regrade.errors import TargetError
from regrade.inputs import jsontext

RETRY_STATUSES = frozenset({424, 429, 502, 503, 504})
FIRST_BACKOFF_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0
CONNECT_SECONDS = 10.0
MAX_REPLY_BYTES = 10_000_000
PROBING_RETRIES = 10
JSON_HEADERS = {"Content-Type": "application/json"}

log = logging.getLogger("regrade")
_parse_url = lru_cache(maxsize=64)(URL)


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]
    ms: float

    def excerpt(self) -> str:
        return self.body[:800].decode(errors="replace")[:200]

    def http_error(self) -> TargetError:
        return TargetError(
            "HTTP Error",
            f"The target answered with status {self.status}.",
            status_code=self.status,
            response_text=self.excerpt(),
        )

    def json(self) -> Any:
        """The body of a 2xx reply; anything else is a `TargetError`."""
        if not 200 <= self.status < 300:
            raise self.http_error()
        try:
            return jsontext.parse(self.body)
        except ValueError as error:
            message = f"The reply is not JSON: {error}"
            raise TargetError("JSON Decode Error", message, response_text=self.excerpt()) from None


def standard_wait(response: Response) -> float | None:
    """None if the response is final. Otherwise the seconds to wait, or -1 for our own backoff."""
    if response.status not in RETRY_STATUSES:
        return None
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    try:
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    except ValueError:
        return -1


class Http:
    def __init__(
        self,
        settings: Settings,
        pace: Pace | None = None,
        allowed_hosts: Collection[str] | None = None,
    ) -> None:
        self._settings = settings
        self._pace = pace or Pace(settings.request_delay)
        self._allowed_hosts = allowed_hosts

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"regrade/{__version__}"},
            timeout=aiohttp.ClientTimeout(
                total=self._settings.timeout, sock_connect=CONNECT_SECONDS
            ),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        max_bytes: int = MAX_REPLY_BYTES,
        retries: int | None = None,
        wait_after: Callable[[Response], float | None] = standard_wait,
    ) -> Response:
        """The final response, whatever its status. Redirects are not followed."""
        address = _parse_url(url)
        if self._allowed_hosts is not None and address.host not in self._allowed_hosts:
            raise TargetError("Host Not Allowed", f"{address.host} is not on the allowlist.")
        retries = self._settings.max_retry_attempts if retries is None else retries
        used = probes = 0
        while True:
            try:
                response = await self._attempt(method, address, body, headers, max_bytes)
            except (aiohttp.ClientError, OSError) as error:
                if used >= retries:
                    message = self._explain(error)
                    raise TargetError("ConnectionError", message, retries_attempted=used) from None
                wait, used = self._backoff(used), used + 1
            else:
                asked = wait_after(response)
                if asked is None or asked > LONGEST_WAIT_SECONDS:
                    return response
                wait = self._backoff(used) if asked < 0 else _jitter(asked)
                if self._pace.take_blame(wait, response.status == 429) and probes < PROBING_RETRIES:
                    probes += 1
                elif used < retries:
                    used += 1
                else:
                    return response
            log.debug("Retrying a request to %s in %.1f s.", address.host, wait)
            await asyncio.sleep(wait)

    async def _attempt(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        headers: Mapping[str, str] | None,
        max_bytes: int,
    ) -> Response:
        await self._pace.enter()
        began, overloaded = time.perf_counter(), True
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                chunks, size = [], 0
                while chunk := await reply.content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    if size > max_bytes:
                        reply.close()
                        message = f"The reply is over the limit of {max_bytes:,} bytes."
                        raise TargetError("Reply Too Large", message)
            overloaded = reply.status in RETRY_STATUSES
            ms = (time.perf_counter() - began) * 1000
            return Response(reply.status, b"".join(chunks), reply.headers, ms)
        finally:
            self._pace.leave(time.perf_counter() - began, overloaded)

    def _backoff(self, used: int) -> float:
        first = max(FIRST_BACKOFF_SECONDS, self._settings.request_delay)
        return _jitter(min(first * (1 << used), LONGEST_WAIT_SECONDS))

    def _explain(self, error: Exception) -> str:
        # Only known-safe text: other aiohttp errors repeat the URL, which is a secret.
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return f"No connection within {CONNECT_SECONDS:g} s."
        if isinstance(error, TimeoutError):
            return f"No complete answer within {self._settings.timeout:g} s."
        if isinstance(error, aiohttp.ClientConnectorError):
            return str(error)
        return f"The connection failed ({type(error).__name__})."


def _jitter(seconds: float) -> float:
    return seconds * random.uniform(1, 1.25)
