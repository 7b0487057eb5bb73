"""Whether an endpoint can be reached at all: said at once, instead of retrying every record."""

import base64
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from regrade.engine.access import Endpoint, redact
from regrade.engine.network import default_port, proxy_for, tls_context
from regrade.errors import RegradeError

CONNECT_SECONDS = 5.0


def check_reachable(endpoint: Endpoint) -> None:
    """Open a connection and close it again, or raise a `RegradeError` that says why not."""
    proxy = proxy_for(endpoint.url)
    try:
        with closing(_connection(endpoint.url, proxy)) as connection:
            connection.connect()
    except (OSError, UnicodeError, HTTPException) as error:
        way = f" through the proxy {redact(proxy)}" if proxy else ""
        message = f"Cannot reach {redact(endpoint.url)}{way}: {error}."
        if isinstance(error, ssl.SSLCertVerificationError):
            message += " If a private authority signed it, name its certificate in SSL_CERT_FILE."
        raise RegradeError(message) from error


def _connection(url: str, proxy: str | None) -> HTTPConnection:
    target, first = urlsplit(url), urlsplit(proxy or url)
    if "https" not in (target.scheme, first.scheme):
        return HTTPConnection(*_address(first), timeout=CONNECT_SECONDS)
    connection = HTTPSConnection(*_address(first), timeout=CONNECT_SECONDS, context=tls_context())
    if first.scheme == "http":
        connection.set_tunnel(*_address(target), _login(first))
    return connection


def _address(parts: SplitResult) -> tuple[str, int]:
    host = (parts.hostname or "").encode("idna").decode()
    return host, parts.port or default_port(parts.scheme)


def _login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}
