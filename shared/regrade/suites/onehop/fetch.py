"""Documents from other servers: the registry, test data, and releases that never change."""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from regrade.engine.access import Endpoint, check_endpoint
from regrade.engine.http import Http, Response
from regrade.errors import RegradeError, TargetError, UsageError
from regrade.inputs.text import read_text

T = TypeVar("T")

MAX_FILE_BYTES = 10_000_000
# A query may take ten minutes; a file or a sign of life may not.
PATIENCE_SECONDS = 120


async def get(
    http: Http, url: str, max_bytes: int = MAX_FILE_BYTES, retries: int | None = None
) -> Response:
    """A reply with status 200. Anything else is a `RegradeError`."""
    check_endpoint(Endpoint(url), "address")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            response = await http.request("GET", url, max_bytes=max_bytes, retries=retries)
    except TimeoutError:
        raise TargetError("ConnectionError", f"No answer within {PATIENCE_SECONDS} s.") from None
    if response.status != 200:
        raise TargetError("HTTP Error", f"It answered with status {response.status}.")
    return response


async def text(http: Http, url: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A server that fails is no fault of the user's, so this never raises a `UsageError`."""
    try:
        body = (await get(http, _raw(url), max_bytes)).body
    except RegradeError as error:
        raise RegradeError(f"Cannot fetch {url}: {error}") from None
    return body.decode(json.detect_encoding(body), errors="replace")


def _raw(url: str) -> str:
    page = r"^https?://(?:www\.)?github\.com/([^/]+/[^/]+)/(?:blob|raw)/"
    return re.sub(page, r"https://raw.githubusercontent.com/\1/", url)


async def release(http: Http, address: str, tag: str, read: Callable[[str, str], T]) -> T:
    """Fetched once for each machine. `read(text, name)` refuses what is not worth keeping."""
    url = address.replace("{tag}", tag)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "regrade"
    path = folder / f"{tag}-{hashlib.sha256(url.encode()).hexdigest()[:16]}.yaml"
    with suppress(UsageError):
        return read(read_text(path), url)
    content = await text(http, url)
    try:
        value = read(content, url)
    except UsageError as error:
        raise RegradeError(str(error)) from None
    # A home folder that cannot be written to costs only another download.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(content, encoding="utf-8")
        draft.replace(path)
    return value
