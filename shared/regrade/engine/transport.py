"""One attempt at one request, through aiohttp."""

import io
import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import aiohttp
from yarl import URL

from regrade.engine.network import proxy_for, tls_context
from regrade.errors import TargetError
from regrade.version import __version__

CONNECT_SECONDS = 10.0
# aiohttp sends a stream in pieces, so that other requests are not held up.
LARGE_BODY_BYTES = 1 << 19
# A login's cookie or a security policy often passes aiohttp's own limit of 8 kB.
MAX_HEADER_BYTES = 100_000


class Route(NamedTuple):
    """Worked out once for a URL. aiohttp's `trust_env` would do it each time, and read .netrc."""

    url: URL
    proxy: URL | None
    tls: ssl.SSLContext | bool

    @classmethod
    def to(cls, url: str) -> "Route":
        address, proxy = URL(url), proxy_for(url)
        through = URL(proxy) if proxy else None
        # Loading the authorities takes a while, which plain HTTP is spared.
        secure = "https" in (address.scheme, through and through.scheme)
        return cls(address, through, tls_context() if secure else True)


class Transport:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.route = lru_cache(maxsize=64)(Route.to)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"regrade/{__version__}"},
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        method: str,
        route: Route,
        body: bytes | None,
        headers: Mapping[str, str] | None,
        max_bytes: int,
        resend: bool,
    ) -> tuple[int, bytes, Mapping[str, str]]:
        """Status, body and headers; or a `ConnectionError` whose text is safe to store."""
        chunks, size = [], 0
        try:
            async with self._session.request(
                method,
                route.url,
                data=io.BytesIO(body) if body and len(body) > LARGE_BODY_BYTES else body,
                headers=headers,
                proxy=route.proxy,
                ssl=route.tls,
                allow_redirects=False,
                middlewares=None if resend else (_only_once,),
            ) as reply:
                while chunk := await reply.content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    if size > max_bytes:
                        reply.close()
                        message = f"The reply is over the limit of {max_bytes:,} bytes."
                        raise TargetError("Reply Too Large", message)
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionError(self._explain(error)) from None
        return reply.status, b"".join(chunks), reply.headers

    def _explain(self, error: Exception) -> str:
        # Only known-safe text: other aiohttp errors repeat the URL, which is a secret.
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return f"No connection within {CONNECT_SECONDS:g} s."
        if isinstance(error, TimeoutError):
            return f"No complete answer within {self._timeout:g} s."
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return f"The proxy answered with status {error.status}."
        if isinstance(error, aiohttp.ClientConnectorError):
            return str(error)
        return f"The connection failed ({type(error).__name__})."


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a GET, PUT or DELETE by itself when it sees one of these two errors."""
    try:
        return await send(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        raise aiohttp.ClientConnectionError from error
