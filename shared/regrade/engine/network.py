"""The way to a server, as the environment sets it: a proxy, and whose certificates are trusted."""

import os
import ssl
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from regrade.errors import UsageError


def proxy_for(url: str) -> str | None:
    """The URL of the proxy that requests for this URL go through. It may hold a password."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    # A proxy's loopback is not ours, and a grader on this machine must not be reached from there.
    if is_loopback(host):
        return None
    from urllib import request

    proxies = request.getproxies_environment()
    if parts.scheme not in proxies or _in_a_range(host, proxies.get("no", "")):
        return None
    address = f"{host}:{parts.port or default_port(parts.scheme)}"
    if request.proxy_bypass_environment(address, proxies):  # type: ignore[attr-defined]
        return None
    return _checked(proxies[parts.scheme], f"{parts.scheme.upper()}_PROXY")


def proxies_for(urls: Iterable[str]) -> Iterator[str]:
    """The proxies that these URLs go through. One that is set wrongly is never used."""
    for url in urls:
        with suppress(UsageError):
            proxy = proxy_for(url)
            if proxy:
                yield proxy


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
    return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def default_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80


@cache
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """OpenSSL reads the two variables itself. They are here so that a change is noticed."""
    context = ssl.create_default_context()
    # Python 3.13 would refuse private authorities that lack key identifiers; curl takes them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


def _in_a_range(host: str, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return False


def _checked(proxy: str, variable: str) -> str:
    proxy = proxy.strip()
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    with suppress(ValueError):
        parts = urlsplit(proxy)
        # With an unescaped / ? or # in the password, its start would pass for the host.
        only_address = not (parts.path.strip("/") or parts.query or parts.fragment)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and only_address
        ):
            return proxy
    raise UsageError(
        f"{variable}: expected http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with special"
        " characters percent-encoded"
    )
