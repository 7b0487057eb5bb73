"""Documents from other servers: the registry, test data, and releases that never change."""

import asyncio
import io
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from regrade.engine.access import Endpoint, check_endpoint
from regrade.engine.download import DownloadCache, download
from regrade.engine.http import Http
from regrade.errors import RegradeError, StorageError, TargetError, UsageError
from regrade.inputs.text import read_text

T = TypeVar("T")

MAX_FILE_BYTES = 10_000_000
# A query may take ten minutes; a file or a sign of life may not.
PATIENCE_SECONDS = 120
# Some meta knowledge graphs are huge, and no error page is this long.
_ENOUGH_BYTES = 1_000_000


async def _in_time(request: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(request, PATIENCE_SECONDS)
    except TimeoutError:
        raise TargetError("ConnectionError", f"No answer within {PATIENCE_SECONDS} s.") from None


async def why_down(http: Http, url: str) -> str:
    """Say why a server is down, or nothing if it answers with 200.

    A redirect does not count, as no query would follow it.
    """
    try:
        check_endpoint(Endpoint(url), "address")
        response = await _in_time(http.request("GET", url, max_bytes=_ENOUGH_BYTES, retries=1))
    except RegradeError as error:
        if isinstance(error, TargetError) and error.kind == "Reply Too Large":
            return ""
        return str(error)
    if response.status != 200:
        return f"It answered with status {response.status}."
    return ""


async def text(http: Http, url: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Fetch a text file. A server that fails is not the user's fault, so no `UsageError` comes."""
    try:
        body = await _in_time(download(http, _raw(url), max_bytes))
    except RegradeError as error:
        raise RegradeError(f"Cannot fetch {url}: {error}") from None
    return body.decode(json.detect_encoding(body), errors="replace")


def _raw(url: str) -> str:
    page = r"^https?://(?:www\.)?github\.com/([^/]+/[^/]+)/(?:blob|raw)/"
    return re.sub(page, r"https://raw.githubusercontent.com/\1/", url)


async def release(http: Http, url: str, read: Callable[[str, str], T]) -> T:
    """Fetch a release, once for each machine.

    `read(text, name)` refuses what is not worth keeping.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "regrade"
    cache = DownloadCache(folder)
    kept = cache.find(url)
    if kept:
        with suppress(UsageError):
            return read(read_text(kept), url)
    content = await text(http, url)
    try:
        value = read(content, url)
    except UsageError as error:
        raise RegradeError(str(error)) from None
    # A home folder that cannot be written to costs only another download.
    with suppress(StorageError):
        cache.keep(io.BytesIO(content.encode()), url)
    return value
