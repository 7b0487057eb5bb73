"""A file from a host that may redirect, as GitHub's raw links do."""

from urllib.parse import urljoin

from regrade.engine.access import Endpoint, check_endpoint
from regrade.engine.http import Http
from regrade.errors import TargetError, UsageError

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


async def download(http: Http, url: str, max_bytes: int) -> bytes:
    """No header is sent, so none can leak to another host."""
    check_endpoint(Endpoint(url), "address")
    for _ in range(MAX_REDIRECTS + 1):
        response = await http.request("GET", url, max_bytes=max_bytes)
        if response.status == 200:
            return response.body
        if response.status not in _REDIRECTS:
            raise TargetError("HTTP Error", f"It answered with status {response.status}.")
        url = _next(url, response.headers.get("Location", ""))
    raise TargetError("Redirect", f"It redirects more than {MAX_REDIRECTS} times.")


def _next(url: str, location: str) -> str:
    try:
        following = urljoin(url, location)
        check_endpoint(Endpoint(following), "address")
    except (UsageError, ValueError):
        raise TargetError("Redirect", "It redirects to something that is not a URL.") from None
    if url.lower().startswith("https:") and not following.lower().startswith("https:"):
        raise TargetError("Redirect", "It redirects to an unencrypted address.")
    return following
